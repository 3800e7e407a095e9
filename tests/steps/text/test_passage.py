from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from steps.text import load_tokenizer
from steps.text.passage import Passage, PassageFinder
from tests.checkpoints import FIXTURES
from tests.steps.text.support import ernie_m_files
from tests.tokenizing import HARD_TEXTS, hub_tokenizer

WORDPIECE, BPE, UNIGRAM = (
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
)
each_kind = pytest.mark.parametrize("kind", [WORDPIECE, BPE, UNIGRAM], ids=["wordpiece", "bpe", "unigram"])


@cache
def finder(kind):
    return PassageFinder(load_tokenizer(hub_tokenizer(kind)))


def words(passage):
    """Each as its text and its start."""
    spans = (passage.span(word[0], word[-1]) for word in passage.words())
    return [(span["text"], span["start"]) for span in spans if span["text"]]


@each_kind
@pytest.mark.parametrize(
    "typed",
    [
        ["Zoë", "MÜLLER", "Reykjavíkness", "Renée", "Nguyễn", "ﬁnal", "Rene\u0301e", "Ελλάδα", "서울특별시"],
        ["🦩", "🦩", "🦩", "cat", "cat", "뷁", "cat"],
    ],
    ids=["accents", "unknown"],
)
def test_words_are_found_as_they_were_typed(kind, typed):
    starts = [sum(len(word) + 2 for word in typed[:count]) for count in range(len(typed))]
    assert words(finder(kind).find("  ".join(typed), None, 512)) == list(zip(typed, starts, strict=True))


@each_kind
def test_punctuation_is_no_part_of_a_word(kind):
    assert words(finder(kind).find("in Oslo, Norway", None, 512))[1:3] == [("Oslo", 3), (",", 7)]


def test_each_unknown_chinese_character_has_its_own_place():
    assert words(finder(WORDPIECE).find("東犇淼京", None, 512)) == list(
        zip("東犇淼京", range(4), strict=True)
    )


@each_kind
def test_every_hard_text_is_covered_in_order(kind):
    for text in HARD_TEXTS:
        offsets = list(filter(None, finder(kind).find(text, None, 10**6).offsets))
        assert [offset.start for offset in offsets] == sorted(offset.start for offset in offsets), ascii(text)
        missed = set(range(len(text))).difference(*offsets)
        # SentencePiece's normaliser and Python's disagree about what follows a NUL.
        assert "\0" in text or not any(text[index].isalnum() for index in missed), ascii(text)


@each_kind
@pytest.mark.parametrize("length", [12, 13, 200])
def test_the_second_text_is_found_in_a_row_whose_texts_hold_separators(kind, length):
    tokenizer, pair = finder(kind).tokenizer, "one [SEP] two </s> three four five six"
    ids = tokenizer.encode(["a [SEP] b </s> c d e f g h"], [pair], max_length=length).ids[0]
    passage = finder(kind).find("a [SEP] b </s> c d e f g h", pair, len(ids))
    alone = tokenizer.compiled.encode(pair, add_special_tokens=False).ids
    assert ids[passage.positions].tolist() == alone[: len(passage.positions)]
    assert passage.positions[-1] == len(ids) - 2
    assert passage.is_cut == (length < 200)


@pytest.mark.parametrize("name", ["roberta-base", "ModernBERT-base", "xlm-roberta-base"])
def test_the_fast_tokenizers_offsets_give_words_in_order_and_without_spaces(name):
    for text, row in zip(HARD_TEXTS, np.load(FIXTURES / "offsets" / f"{name}.npz")["offsets"], strict=True):
        offsets = [range(*each) for each in row.tolist() if each[1]]
        passage = Passage.placed(text, list(range(len(offsets))), offsets, None, False)
        found = [passage.span(word[0], word[-1])["text"] for word in passage.words()]
        assert found == [word.strip() for word in found], ascii(text)
        if text.isascii() and text.isprintable() and len(offsets) < 500:
            assert set(filter(str.isalpha, text.split())) <= set(found), ascii(text)


def test_a_prompt_is_no_part_of_a_passage():
    prompted = PassageFinder(replace(finder(WORDPIECE).tokenizer, prompt="the cat: "))
    passage = prompted.find("the cat", None, 20)
    assert (words(passage), passage.positions) == ([("the", 0), ("cat", 4)], [4, 5])


def test_a_thai_vowel_that_begins_with_a_mark_is_no_accent():
    assert words(finder(BPE).find("ทำ", None, 512)) == [("ท", 0), ("ำ", 1)]


def test_ernie_m_pieces_that_are_cut_again_are_found(tmp_path):
    ernie_m = PassageFinder(load_tokenizer(ernie_m_files(tmp_path)))
    found = words(ernie_m.find("the", "你好猫 the 12km, the", 50))
    assert found == [("你", 0), ("好", 1), ("猫", 2), ("the", 4), ("12km", 8), (",", 12), ("the", 14)]


def test_a_text_cut_from_the_left_keeps_its_later_places():
    cutting = PassageFinder(replace(finder(WORDPIECE).tokenizer, truncation_side="left"))
    assert words(cutting.find("cat cat cat cat", None, 4)) == [("cat", 8), ("cat", 12)]


def test_an_empty_second_text_that_ernie_skips_has_no_tokens():
    ernie = PassageFinder(load_tokenizer(FIXTURES / "ernie2_fluid"))
    assert ernie.find("hello", " ", 20).positions == []


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ("paddlenlp_ernie3_cls", [("😀", 0), ("the", 1), ("film", 5)]),
        ("paddlenlp_ernie3_cls_pdmodel", [("😀the", 0), ("film", 5)]),
    ],
    ids=["now", "an older release"],
)
def test_words_are_those_of_the_ids_that_a_paddlenlp_models_graph_gave(files, found):
    """The second folder has the same vocabulary, and nothing to say that it splits at symbols."""
    text = "😀the film"
    ids = load_tokenizer(FIXTURES / files).encode([text], max_length=16).ids[0].tolist()
    ernie = PassageFinder(load_tokenizer(FIXTURES / "paddlenlp_ernie3_cls"))
    assert words(ernie.that_gave(ids, text, None).find(text, None, len(ids))) == found
