"""From raw text to outputs, against the libraries that saved the folders."""

import json
import shutil

import numpy as np
import pytest

from engine import StepError
from engine.testing import run_step
from steps.artifacts import ModelInfo
from steps.attach_tokenizer import attach_tokenizer
from steps.export import export
from steps.load import load
from steps.text import load_tokenizer
from steps.text.check import first_difference
from steps.text.feeds import token_feeds
from tests.checkpoints import TOLERANCE, exported, loaded
from tests.tokenizing import (
    FIXTURES,
    FROZEN,
    HARD_TEXTS,
    TOKEN_ROLES,
    frozen_files,
    open_text_model,
    token_input,
)

FAULTS = FIXTURES / "faults"


def rows_of(ids, mask, types):
    return [[row[real == 1].tolist() for row in (a, b)] for a, real, b in zip(ids, mask, types, strict=True)]


@pytest.mark.parametrize("name", FROZEN)
def test_the_reference_feeds_what_the_library_feeds(tmp_path, name):
    case, folder = FROZEN[name], frozen_files(name, tmp_path)
    if name.startswith("paddlenlp"):
        folder = loaded(tmp_path, folder).folder / "tokenizer"
    tokens = load_tokenizer(folder).encode(*zip(*case["rows"], strict=True), max_length=case["max_length"])
    info = ModelInfo(step="export", inputs=list(map(token_input, TOKEN_ROLES)), outputs=[])
    assert rows_of(*token_feeds(info, tokens).values()) == case["fed"]


@pytest.mark.parametrize("given_later", [False, True])
def test_a_paddlenlp_model_and_its_released_files_split_at_symbols(tmp_path, given_later):
    """Nothing but the weights' format tells this BertTokenizer from transformers'."""
    case, folder = FROZEN["paddlenlp-2-bert"], frozen_files("paddlenlp-2-bert", tmp_path)
    options = {"pairs": True, "expose_tokens": True, "max_length": case["max_length"]}
    if given_later:
        options["tokenizer"] = (folder / "vocab.txt").rename(tmp_path / "vocab.txt")
    model = run_step(attach_tokenizer, tmp_path, exported(tmp_path, folder), **options).artifact
    texts, pairs = zip(*case["rows"], strict=True)
    made = open_text_model(model.path)(texts, pairs)
    assert rows_of(*(made[role] for role in TOKEN_ROLES)) == case["fed"]
    assert first_difference(model, HARD_TEXTS, HARD_TEXTS[::-1]) is None

    released = tmp_path / "model.tokenizer"
    released.mkdir()
    for name, path in model.deliverable().files.items():
        if ".tokenizer/" in name:
            shutil.copy(model.folder / path, released)
    tokens = load_tokenizer(released).encode(texts, pairs, max_length=case["max_length"])
    assert rows_of(tokens.ids, tokens.mask, tokens.type_ids) == case["fed"]


@pytest.mark.parametrize(
    "name", ["no-type-ids", "mask-space", "raised-length", "stripped-text", "processing-kwargs"]
)
def test_the_outputs_are_the_librarys(tmp_path, name):
    expected = json.loads((FAULTS / name / "expected.json").read_bytes())
    texts, pairs = expected["feed"]["text"], expected["feed"].get("text_pair")
    model = exported(tmp_path, FAULTS / name / "model")
    model = run_step(attach_tokenizer, tmp_path, model, pairs=bool(pairs)).artifact
    made = open_text_model(model.path)(texts, pairs)[model.info.outputs[0].name]
    for row, wanted in zip(made, expected["output"], strict=True):
        np.testing.assert_allclose(row[: len(wanted)], wanted, atol=TOLERANCE)
    spaced = [f"\x1c\u3000{text}\x85 " for text in HARD_TEXTS]
    assert first_difference(model, spaced, pairs and HARD_TEXTS) is None


@pytest.mark.parametrize("original", [False, True])
def test_a_repeated_line_that_gave_two_tokens_one_id_is_named(tmp_path, original):
    folder = shutil.copytree(FAULTS / "repeated-token/model", tmp_path / "model")
    if original:
        (folder / "tokenizer.json").unlink()
        (folder / "vocab.txt").write_bytes((folder / "vocab.txt").read_bytes().replace(b"?\n", b"?\n$\n"))
    token = r' \("\$"\)' * original
    message = (
        f'line 10{token} of the original vocab.txt is repeated .* "newword" has the id 107, which "tail"'
    )
    with pytest.raises(StepError, match=message):
        run_step(attach_tokenizer, tmp_path, exported(tmp_path, folder))


@pytest.mark.parametrize("name", ["processing-kwargs", "no-type-ids"])
@pytest.mark.parametrize("offered", [None, 32])
def test_another_tokenizer_leaves_the_model_its_length(tmp_path, name, offered):
    own, other = tmp_path / "model", tmp_path / "other"
    shutil.copytree(FAULTS / name / "model", own)
    (own / "tokenizer_config.json").write_text('{"model_max_length": 20}')
    if name == "processing-kwargs":  # As version 6 saves a model: its length is the tokenizer's.
        (own / "sentence_bert_config.json").write_text('{"modality_config": {}}')
    other.mkdir()
    shutil.copy(own / "tokenizer.json", other)
    if offered:
        (other / "tokenizer_config.json").write_text(json.dumps({"model_max_length": offered}))
    checkpoint = run_step(load, tmp_path, source=own, tokenizer=other).artifact
    model = run_step(export, tmp_path, checkpoint).artifact
    assert load_tokenizer(model.tokenizer_folder).model_max_length == 20
    if offered:
        assert (
            run_step(attach_tokenizer, tmp_path, model, tokenizer=other).artifact.info.text.max_length == 20
        )
