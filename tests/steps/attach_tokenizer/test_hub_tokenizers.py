"""Real tokenizers against the `tokenizers` library on the same tokenizer.json."""

from functools import cache

import pytest
from tokenizers import Truncation

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from tests.steps.attach_tokenizer.random_texts import composing_texts, random_texts
from tests.tokenizing import (
    HARD_TEXTS,
    assert_same_tokens,
    attach,
    echo_model,
    hub_tokenizer,
    library_tokenizer,
    open_text_model,
    token_input,
)

QUICK = [
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
]
OTHERS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-t5/t5-small",
    "google/flan-t5-small",
    "albert/albert-base-v2",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
ALL = [*QUICK, *(pytest.param(name, marks=pytest.mark.models) for name in OTHERS)]


@cache
def library_of(repository):
    return library_tokenizer(hub_tokenizer(repository) / "tokenizer.json")


@pytest.fixture(scope="module", params=ALL)
def built(request, tmp_path_factory):
    work = tmp_path_factory.mktemp("hub")
    model = echo_model(work, hub_tokenizer(request.param))
    # sentence-transformers strips each text first, which the library alone does not.
    (model.tokenizer_folder / "sentence_bert_config.json").unlink(missing_ok=True)
    model = run_step(attach_tokenizer, work, model).artifact
    return model, open_text_model(model.path), library_of(request.param)


def expect_a_tie_in_t5(request):
    """Between "000 0000" and "0000 000" the library chooses by float64's rounding, which the graph lacks."""
    is_t5 = "t5" in request.node.callspec.params["built"]
    request.applymarker(pytest.mark.xfail(is_t5, reason="two splits have the same score", strict=True))


def test_hard_texts_singly_and_in_batches(built):
    _, run, library = built
    for size in (1, 2, 32, len(HARD_TEXTS)):
        for start in range(0, len(HARD_TEXTS), size):
            assert_same_tokens(run, library, HARD_TEXTS[start : start + size])
    assert run([])["fed_input_ids"].shape[0] == 0


@pytest.mark.parametrize("arena", [True, False])
def test_random_unicode(built, arena, request):
    if arena:
        expect_a_tie_in_t5(request)
    model, run, library = built
    run = run if arena else open_text_model(model.path, arena=False)
    texts = random_texts(int(arena), 3000, [token.content for token in library.added_tokens.values()])
    for start in range(0, len(texts), 100):
        assert_same_tokens(run, library, texts[start : start + 100])


def test_accents_in_any_order_jamo_and_runs_of_white_space(built):
    _, run, library = built
    texts = composing_texts(0, 2000, [token.content for token in library.added_tokens.values()])
    for start in range(0, len(texts), 100):
        assert_same_tokens(run, library, texts[start : start + 100])


def test_long_texts_are_cut_where_the_library_cuts_them(built):
    _, run, library = built
    assert_same_tokens(run, library, [" ".join(HARD_TEXTS), "\0 " * 20_000, "short"])


def test_a_long_word_is_cut_where_the_library_cuts_it(built, request):
    expect_a_tie_in_t5(request)
    _, run, library = built
    assert_same_tokens(run, library, ["ab" * 20_000, "short"])


def test_rows_of_8192_tokens_for_a_core_without_type_ids(tmp_path):
    repository = "answerdotai/ModernBERT-base"
    inputs = [token_input("input_ids"), token_input("attention_mask")]
    core = echo_model(tmp_path, hub_tokenizer(repository), inputs, max_length=None)
    run = open_text_model(run_step(attach_tokenizer, tmp_path, core).artifact.path)
    text = " ".join(HARD_TEXTS * 2)
    (wanted,) = library_of(repository).encode_batch([text], truncation=Truncation(8192))
    assert len(wanted) == 8192
    assert run([text])["fed_input_ids"].tolist() == [wanted.ids]


@pytest.mark.models
def test_every_code_point_alone_and_inside_a_word(built):
    _, run, library = built
    chars = [chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000]
    texts = [" ".join(f"{c} a{c}b" for c in chars[start : start + 16]) for start in range(0, len(chars), 16)]
    for start in range(0, len(texts), 500):
        assert_same_tokens(run, library, texts[start : start + 500])


@pytest.mark.models
def test_unigram_near_ties_and_the_difference_that_the_docs_list(tmp_path):
    repository = "FacebookAI/xlm-roberta-base"
    run, library = open_text_model(attach(tmp_path, hub_tokenizer(repository)).path), library_of(repository)
    assert_same_tokens(run, library, ["Dati", "sitthi", "tipovou"])
    assert library.decode_tokens(run(["रुपये-----"])["fed_input_ids"][0])[2:4] == ["-", "----"]
    assert library.tokenize("रुपये-----")[2:4] == ["----", "-"]


@pytest.mark.models
@pytest.mark.parametrize("max_length", [16, 33, 512])
@pytest.mark.parametrize("repository", [*QUICK, *OTHERS])
def test_hard_texts_as_truncated_pairs(tmp_path, repository, max_length):
    run = open_text_model(attach(tmp_path, hub_tokenizer(repository), pairs=True, max_length=max_length).path)
    has_types = "SmolLM2" not in repository  # Its class in transformers gives the model none.
    for pairs in (HARD_TEXTS[::-1], HARD_TEXTS[1:] + HARD_TEXTS[:1], HARD_TEXTS):
        assert_same_tokens(
            run, library_of(repository), HARD_TEXTS, pairs, max_length=max_length, has_types=has_types
        )
