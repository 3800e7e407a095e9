"""The offsets of BPE and unigram tokenizers. fixtures/offsets/make.py froze those of transformers 4."""

import json
import shutil

import numpy as np
import pytest

from engine import StepError
from tests.steps.attach_tokenizer.random_texts import composing_texts, random_texts, splitting_texts
from tests.steps.text.support import ernie_m_files
from tests.tokenizing import FIXTURES, HARD_TEXTS, attach, open_text_model

ROBERTA = "faults/stripped-text/model"
TINY = {
    **{name: (f"tokenizer-classes/{name}", {}) for name in ("albert", "deberta", "gemma", "llama", "qwen")},
    "llama-not-legacy": ("tokenizer-classes/llama", {"legacy": False, "add_prefix_space": True}),
    "prefix-space": (ROBERTA, {"add_prefix_space": True}),
    "untrimmed": (ROBERTA, {"trim_offsets": False}),
}
TOKENS = ["</s>", "<mask>", "[MASK]", "[UNK]", "<|endoftext|>"]


def files(work, name):
    source, settings = TINY[name]
    folder = shutil.copytree(FIXTURES / source, work / "files", ignore=shutil.ignore_patterns("sentence_*"))
    config = folder / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | settings))
    return folder


@pytest.mark.parametrize("name", TINY)
def test_offsets_are_the_fast_tokenizers_and_stay_inside_any_text(tmp_path, name):
    run = open_text_model(attach(tmp_path, files(tmp_path, name), offsets=True, max_length=48).path, False)
    wanted = np.load(FIXTURES / "offsets" / f"tiny-{name}.npz")["offsets"]
    for text, found, expected in zip(HARD_TEXTS, run(HARD_TEXTS)["offsets"], wanted, strict=True):
        assert found.tolist() == expected.tolist(), ascii(text)

    texts = [
        *random_texts(4, 300, TOKENS),
        *composing_texts(4, 100, TOKENS),
        *splitting_texts(4, 500, TOKENS),
    ]
    starts, ends = np.moveaxis(run(texts)["offsets"], 2, 0)
    assert (starts <= ends).all()
    assert (ends.max(axis=1) <= list(map(len, texts))).all()
    assert (len(run([])["offsets"]), run([""])["offsets"].any()) == (0, False)


def test_offsets_are_in_the_callers_text_before_it_is_stripped_and_prompted(tmp_path):
    model = attach(tmp_path, FIXTURES / ROBERTA, offsets=True, pairs=True, prompt="the ")
    (offsets,) = open_text_model(model.path)(["a  "], ["  \0a"])["offsets"].tolist()
    assert [span for span in offsets if span[0] < span[1]] == [[0, 1], [2, 3], [3, 4]]


def test_a_character_that_is_dropped_at_the_start_moves_no_offset(tmp_path):
    """The library's are one too low from there on."""
    run = open_text_model(attach(tmp_path, files(tmp_path, "deberta"), offsets=True).path)
    assert run(["\u200bthe"])["offsets"].tolist() == [[[0, 0], [1, 4], [0, 0]]]


def test_ernie_m_has_no_offsets(tmp_path):
    with pytest.raises(StepError, match="cannot give offsets with ERNIE-M"):
        attach(tmp_path, ernie_m_files(tmp_path), offsets=True)
