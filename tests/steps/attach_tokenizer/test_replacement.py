"""Another tokenizer than the model's own, which `validate` would give to the source too."""

import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.export import export
from steps.load import load
from steps.samples.builtin import validation_texts
from tests.checkpoints import exported
from tests.tokenizing import FIXTURES, echo_model, open_text_model, write_files

SOURCE = FIXTURES / "faults/raised-length/model"
LINES = (SOURCE / "vocab.txt").read_bytes().splitlines(keepends=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("model"), SOURCE)


def differences(outcome):
    return [note for note in outcome.findings.notes if "not the model's own" in note]


def test_other_ids_fail_unless_load_is_given_them(tmp_path, model):
    (vocab := tmp_path / "vocab.txt").write_bytes(b"".join(LINES[:20] + LINES[21:]))
    with pytest.raises(StepError, match=f'"{LINES[21].decode().strip()}" is 20, not 21'):
        run_step(attach_tokenizer, tmp_path, model, tokenizer=vocab)
    told = run_step(export, tmp_path, run_step(load, tmp_path, source=SOURCE, tokenizer=vocab).artifact)
    assert not differences(run_step(attach_tokenizer, tmp_path, told.artifact, tokenizer=vocab))


def test_another_casing_is_noted_with_what_it_does_to_the_embeddings(tmp_path, model):
    cased = write_files(tmp_path, SOURCE / "vocab.txt", tokenizer_config={"do_lower_case": False})
    right, wrong = (
        run_step(attach_tokenizer, tmp_path, model, tokenizer=files, expose_tokens=True)
        for files in (SOURCE / "vocab.txt", cased)
    )
    assert not differences(right)
    a, b = (
        [run([text]) for text in validation_texts()]
        for run in (open_text_model(each.artifact.path) for each in (right, wrong))
    )
    changed = [
        (x["embedding"][0], y["embedding"][0])
        for x, y in zip(a, b, strict=True)
        if x["input_ids"].tolist() != y["input_ids"].tolist()
    ]
    cosines = [x @ y / np.linalg.norm(x) / np.linalg.norm(y) for x, y in changed[:32]]
    [note] = differences(wrong)
    assert f"{len(changed)} of {len(a)} ordinary" in note
    stated = re.search(r"cosine of (\S+) to its own, and (\S+) at worst", note).groups()
    assert list(map(float, stated)) == pytest.approx([np.mean(cosines), min(cosines)], abs=1e-3)


def test_other_special_tokens_are_noted_in_a_classifiers_terms(tmp_path):
    classifier = exported(tmp_path, FIXTURES / "hf/bert-sequence")
    outcome = run_step(attach_tokenizer, tmp_path, classifier, special_tokens={"cls": "[MASK]"})
    assert re.search(r"logits moves by up to \S+, and \d+ get another top label", differences(outcome)[0])


@pytest.mark.parametrize(
    ("tokens", "rows", "fails"), [(4360, 30522, True), (17964, 18000, False), (2500, 3072, False)]
)
def test_a_vocabulary_that_is_cut_short_fails_and_a_padded_table_does_not(tmp_path, tokens, rows, fails):
    folder = write_files(tmp_path)
    shutil.copy(SOURCE / "vocab.txt", folder)
    with (folder / "vocab.txt").open("a") as file:
        file.writelines(f"w{number}\n" for number in range(len(LINES), tokens))
    model = echo_model(tmp_path, folder, vocab_size=rows)
    if fails:
        with pytest.raises(StepError, match=f"vocab.txt has {tokens} tokens, but .* has {rows} rows"):
            run_step(attach_tokenizer, tmp_path, model)
    else:
        assert run_step(attach_tokenizer, tmp_path, model).findings.details["vocab_size"] == tokens


@pytest.mark.parametrize("trained", [False, True])
def test_a_small_vocabulary_is_taken_if_no_text_reached_the_other_rows(tmp_path, trained):
    source = shutil.copytree(SOURCE, tmp_path / "source", ignore=shutil.ignore_patterns("tokenizer.json"))
    weights = load_file(source / "model.safetensors")
    words, random = weights["embeddings.word_embeddings.weight"], np.random.default_rng(0)
    spare = random.normal(size=(1000, words.shape[1]))
    if trained:
        spare += 2 * spare[random.integers(4, size=1000)]
    weights["embeddings.word_embeddings.weight"] = np.concatenate([words, spare], dtype=np.float32)
    save_file(weights, source / "model.safetensors")
    config = json.loads((source / "config.json").read_text()) | {"vocab_size": len(words) + 1000}
    (source / "config.json").write_text(json.dumps(config))
    model = exported(tmp_path, source)
    if trained:
        with pytest.raises(StepError, match="tokens, but the model"):
            run_step(attach_tokenizer, tmp_path, model)
    else:
        notes = run_step(attach_tokenizer, tmp_path, model).findings.notes
        assert any("that its file is whole" in note for note in notes)
