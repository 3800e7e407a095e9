"""The tokenizers of T5, ALBERT, DeBERTa and the decoders, as tokenizer-classes/make.py saved them."""

import shutil
from contextlib import nullcontext

import pytest

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.text import load_tokenizer
from steps.text.check import first_difference
from tests.steps.attach_tokenizer.random_texts import composing_texts, random_texts, splitting_texts
from tests.tokenizing import (
    FIXTURES,
    HARD_TEXTS,
    assert_same_tokens,
    attach,
    echo_model,
    frozen_files,
    hub_tokenizer,
    library_tokenizer,
    open_text_model,
    write_files,
)

CLASSES = FIXTURES / "tokenizer-classes"
PADS = {"llama": "</s>", "llama3": "<|end_of_text|>", "qwen": "<|endoftext|>"}


def texts_for(tokens):
    return [
        *HARD_TEXTS,
        *random_texts(3, 600, tokens),
        *composing_texts(3, 200, tokens),
        *splitting_texts(3, 3000, tokens),
    ]


@pytest.mark.parametrize("name", ["albert", "deberta", "gemma", "llama", "llama3", "qwen", "t5"])
def test_the_graph_gives_the_librarys_ids(tmp_path, name):
    library = library_tokenizer(CLASSES / name / "tokenizer.json")
    run = open_text_model(attach(tmp_path, CLASSES / name, max_length=128).path, arena=False)
    texts = texts_for([token.content for token in library.added_tokens.values()])
    for batch in (texts, [""], ["zqxj film zqxj"], []):
        assert_same_tokens(run, library, batch, max_length=128, pad=PADS.get(name))


@pytest.mark.parametrize("name", ["4-llama-not-legacy-bare", "4-t5-no-prefix", "5-deberta-no-prefix"])
def test_other_ways_to_start_a_text_in_pairs(tmp_path, name):
    model = attach(tmp_path, frozen_files(f"transformers-{name}", tmp_path), pairs=True, max_length=65)
    texts = texts_for(["</s>", "[SEP]"])
    assert first_difference(model, texts, texts[::-1]) is None


def test_left_padding_changes_no_row(tmp_path):
    folder = frozen_files("transformers-4-gemma", tmp_path)
    (folder / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "GemmaTokenizer", "padding_side": "left"}'
    )
    assert load_tokenizer(folder).encode(["", "a"], max_length=9).mask.tolist() == [[1, 0], [1, 1]]


@pytest.mark.models
@pytest.mark.parametrize("repository", ["albert/albert-base-v2", "google-t5/t5-small"])
def test_a_real_sentencepiece_file_has_the_pieces_of_its_tokenizer_json(tmp_path, repository):
    """Their tokenizer.json is of an older conversion, which differs on white space and on "(" in a text."""
    shutil.copyfile(hub_tokenizer(repository) / "spiece.model", tmp_path / "spiece.model")
    bare, saved = load_tokenizer(tmp_path), load_tokenizer(hub_tokenizer(repository))
    assert bare.ids == saved.ids
    texts = [text for text in HARD_TEXTS if text.replace(" ", "").isalpha() and text == text.strip()]
    assert bare.encode(texts, max_length=99).ids.tolist() == saved.encode(texts, max_length=99).ids.tolist()


@pytest.mark.parametrize(
    ("config", "family"), [({"tokenizer_class": "RoFormerTokenizer"}, None), ({}, "roformer")]
)
def test_jieba_is_refused_by_name(tmp_path, config, family):
    folder = write_files(tmp_path, FIXTURES / "ernie2_fluid/vocab.txt", tokenizer_config=config)
    with pytest.raises(StepError, match="RoFormerTokenizer, which finds Chinese words with jieba"):
        run_step(attach_tokenizer, tmp_path, echo_model(tmp_path, folder, family=family))


@pytest.mark.parametrize(
    ("config", "family", "is_refused"),
    [
        ({}, "xlm-roberta", True),
        ({}, "bert", False),
        ({"tokenizer_class": "BertTokenizer"}, "xlm-roberta", False),
    ],
)
def test_another_familys_tokenizer_needs_its_class(tmp_path, config, family, is_refused):
    config = config | {"backend": "tokenizers"}
    folder = write_files(tmp_path, FIXTURES / "ernie2_fluid/vocab.txt", tokenizer_config=config)
    with (
        pytest.raises(StepError, match=r"names no class.*WordPiece to Unigram")
        if is_refused
        else nullcontext()
    ):
        run_step(attach_tokenizer, tmp_path, echo_model(tmp_path, folder, family=family))


@pytest.mark.parametrize(
    ("file", "config", "message"),
    [
        ("deberta/spm.model", {"split_by_punct": True}, 'sets "split_by_punct"'),
        ("llama/tokenizer.model", {"tokenizer_class": "T5Tokenizer"}, "a model type other than unigram"),
        (
            "llama/tokenizer.json",
            {"tokenizer_class": "LlamaTokenizer", "bos_token": None},
            "adds its bos_token",
        ),
        ("t5/spiece.model", {"backend": "tokenizers"}, "tokenizer.json is missing"),
        ("t5/spiece.model", {"extra_ids": 10**9}, 'wrong "extra_ids"'),
        (
            "qwen/tokenizer.json",
            {"tokenizer_class": "Qwen2Tokenizer", "add_prefix_space": True, "backend": "tokenizers"},
            'sets "add_prefix_space"',
        ),
    ],
)
def test_settings_that_cannot_be_followed_are_named(tmp_path, file, config, message):
    with pytest.raises(StepError, match=message):
        load_tokenizer(write_files(tmp_path, CLASSES / file, tokenizer_config=config))
