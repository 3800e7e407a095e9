"""Offsets, windows and the flag for cut texts, against what transformers 4 gave: see fixtures/offsets."""

import json

import numpy as np
import pytest
from tokenizers import AddedToken

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.text.check import first_difference
from tests.steps.attach_tokenizer.random_texts import random_texts
from tests.steps.attach_tokenizer.test_variants import VARIANTS, saved, wordpiece
from tests.tokenizing import (
    FIXTURES,
    HARD_TEXTS,
    attach,
    echo_model,
    hub_tokenizer,
    library_tokenizer,
    open_text_model,
    write_files,
)

CASED = "google-bert/bert-base-cased"
QUESTIONS = ["", "Who?", "Où est-il ?", "When did the night train leave?"]
QUICK = ["sentence-transformers/all-mpnet-base-v2", "FacebookAI/roberta-base"]
OTHERS = [
    *(CASED, "google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"),
    *("answerdotai/ModernBERT-base", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    *("FacebookAI/xlm-roberta-base", "google-t5/t5-small", "albert/albert-base-v2"),
]


def frozen(name):
    return dict(np.load(FIXTURES / "offsets" / f"{name}.npz"))


def cased(folder, **settings):
    spec = json.loads((hub_tokenizer(CASED) / "tokenizer.json").read_bytes())
    return write_files(folder, tokenizer=spec, tokenizer_config={"do_lower_case": False, **settings})


@pytest.mark.parametrize("repository", [*QUICK, *(pytest.param(x, marks=pytest.mark.models) for x in OTHERS)])
def test_offsets_are_the_fast_tokenizers(tmp_path, repository):
    model = echo_model(tmp_path, hub_tokenizer(repository))
    # sentence-transformers strips each text first, which the fast tokenizer alone does not.
    (model.tokenizer_folder / "sentence_bert_config.json").unlink(missing_ok=True)
    run = open_text_model(run_step(attach_tokenizer, tmp_path, model, offsets=True).artifact.path)
    made, wanted = run(HARD_TEXTS)["offsets"], frozen(repository.split("/")[1])["offsets"]
    for text, found, expected in zip(HARD_TEXTS, made, wanted, strict=True):
        assert found.tolist() == expected.tolist(), ascii(text)
    assert (made.dtype, run([])["offsets"].shape[0]) == (np.int64, 0)


@pytest.mark.parametrize(
    ("side", "pairs"),
    [("right", False), ("right", True), pytest.param("left", True, marks=pytest.mark.models)],
)
def test_windows_are_those_of_transformers(tmp_path, side, pairs):
    options = {"offsets": True, "expose_tokens": True, "expose_truncated": True}
    model = attach(
        tmp_path, cased(tmp_path, truncation_side=side), pairs=pairs, max_length=24, stride=5, **options
    )
    run, texts = open_text_model(model.path), HARD_TEXTS[::4]
    made = run((QUESTIONS * len(texts))[: len(texts)], texts) if pairs else run(texts)
    for role, wanted in frozen(f"windows-{side}{'-pairs' * pairs}").items():
        np.testing.assert_array_equal(made[role], wanted, role)
    np.testing.assert_array_equal(made["fed_input_ids"], made["input_ids"])
    assert made["truncated"].tolist() == [False] * len(texts)
    assert {len(each) for each in run([], [] if pairs else None).values()} == {0}
    assert [spec.shape[0] for spec in model.info.released_outputs] == [*["rows"] * 8, "batch"]


@pytest.mark.parametrize("pairs", [False, True])
def test_offsets_are_in_the_callers_text_and_not_in_the_prompt(tmp_path, pairs):
    model = attach(tmp_path, saved(wordpiece(), tmp_path), pairs=pairs, offsets=True, prompt="thé: ")
    made = open_text_model(model.path)([" a b", "c"], ["the e", "f"] if pairs else None)["offsets"]
    second = [[0, 3], [4, 5], [0, 0]] * pairs
    assert made[0].tolist() == [[0, 0], [0, 0], [0, 0], [1, 2], [3, 4], [0, 0], *second]
    assert made[1, 3].tolist() == [0, 1]


def test_a_first_text_that_leaves_no_room_is_cut_and_flagged(tmp_path):
    files = saved(wordpiece(normalizer=None), tmp_path)
    model = attach(tmp_path, files, pairs=True, max_length=13, stride=2, expose_truncated=True)
    rows = [
        (" ".join("abcdefghijklm"[:a]), " ".join("nopqrstuvwxyz"[:b])) for a in range(14) for b in range(14)
    ]
    firsts, seconds = zip(*rows, strict=True)
    assert first_difference(model, firsts, seconds) is None
    made = open_text_model(model.path)(firsts, seconds)
    library = library_tokenizer(files / "tokenizer.json")
    for index, row in enumerate(rows):
        seen = set(made["fed_input_ids"][made["text_index"] == index].ravel().tolist())
        first, second = (set(library.encode(text).ids) for text in row)
        assert second <= seen
        assert made["truncated"][index] == (not first <= seen)
    assert 0 < made["truncated"].sum() < len(rows)


@pytest.mark.parametrize("pairs", [False, True])
def test_the_flag_is_set_for_each_text_that_was_cut(tmp_path, pairs):
    files = saved(wordpiece(normalizer=None), tmp_path)
    model = attach(tmp_path, files, pairs=pairs, max_length=6 + 2 * pairs, expose_truncated=True)
    texts = ["", "a b c d", "a b c d e", "a"]
    made = open_text_model(model.path)(texts, ["a " * 6, "a", "a", "a"] if pairs else None)
    assert made["truncated"].dtype == bool
    assert made["truncated"].tolist() == [pairs, False, True, False]


@pytest.mark.parametrize(
    "name",
    [
        "wordpiece with added words",
        pytest.param("wordpiece whose normaliser changes its own results", marks=pytest.mark.models),
        "wordpiece with reserved characters",
        pytest.param("wordpiece that keeps control characters", marks=pytest.mark.models),
    ],
)
def test_each_word_of_a_random_text_is_where_its_offsets_say(tmp_path, name):
    tokenizer = VARIANTS[name]()
    run = open_text_model(attach(tmp_path, saved(tokenizer, tmp_path), offsets=True).path, arena=False)
    library = tokenizer.compile()
    texts = random_texts(3, 1000, [token.content for token in library.added_tokens.values()])
    # Whatever comes before it, a last word must be found.
    made = run([f"{text} | the" for text in texts])
    for text, mask, offsets in zip(texts, made["fed_attention_mask"], made["offsets"], strict=True):
        spans = offsets[1 : mask.sum() - 1]
        assert spans[-1].tolist() == [len(text) + 3, len(text) + 6], ascii(text)
        assert (spans[:, 0] < spans[:, 1]).all()
        assert (np.diff(spans, axis=0) >= 0).all()


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (VARIANTS["wordpiece with NFKC"], {"offsets": True}, "cannot give offsets with WordPiece after"),
        (lambda: wordpiece(words=[AddedToken("x\n", normalized=False)]), {"offsets": True}, "last character"),
        (wordpiece, {"prompt": "query: ", "stride": 8}, "only the first window"),
        (wordpiece, {"max_length": 10, "stride": 8}, "would hold nothing new"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, make, options, message):
    with pytest.raises(StepError, match=message):
        attach(tmp_path, saved(make(), tmp_path), **options)
