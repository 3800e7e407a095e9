"""Small tokenizers with other settings and with added words, against the `tokenizers` library."""

import json
from functools import cache

import onnx_ir as ir
import pytest
from tokenizers import AddedToken, Regex, Tokenizer, Truncation, models
from tokenizers import normalizers as n
from tokenizers import piece_normalizers as pieces
from tokenizers import pre_tokenizers as pre
from tokenizers.processors import TemplateProcessing

from engine import StepError
from steps.text.check import first_difference
from tests.steps.attach_tokenizer.random_texts import random_texts
from tests.steps.text.support import ernie_m_files
from tests.tokenizing import HARD_TEXTS, assert_same_tokens, attach, hub_tokenizer, open_text_model

WORDS = [
    "covid",
    "COVID",
    "covid-19",
    "New York",
    "Zoë",
    "口罩",
    "a.b*\\c",
    "n\0l",
    AddedToken("RNA", normalized=False),
    AddedToken("<left>", lstrip=True),
    AddedToken("<right>", rstrip=True, normalized=False),
]
TAGS = [
    *(
        AddedToken(text, normalized=False)
        for text in ("<e>", "<e>>", "<E", "#", "##s", "@user", "RNA", "est", "a")
    ),
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("<right>", rstrip=True, normalized=False),
]


@cache
def shrunk(repository):
    """A real tokenizer with only its commonest tokens."""
    spec = json.loads((hub_tokenizer(repository) / "tokenizer.json").read_bytes())
    model = spec["model"]
    if "merges" in model:
        model["merges"] = model["merges"][:2000]
        made = {merge.replace(" ", "") for merge in model["merges"]}
        kept = [
            token for token, index in model["vocab"].items() if index < 4 or len(token) == 1 or token in made
        ]
        model["vocab"] = {token: index for index, token in enumerate(kept)}
    elif "unk_id" in model:
        model["vocab"] = model["vocab"][:4000]
    else:
        kept = [
            token for token, index in model["vocab"].items() if index < 3000 or len(token.lstrip("#")) < 2
        ]
        model["vocab"] = {token: index for index, token in enumerate(kept)}
    spec["added_tokens"] = [token for token in spec["added_tokens"] if token["id"] < 200]
    return json.dumps(spec)


def variant(repository, words=(), **components):
    tokenizer = Tokenizer.from_str(shrunk(repository))
    tokenizer.add_tokens(list(words))
    for name, component in components.items():
        setattr(tokenizer, name, component)
    return tokenizer


def wordpiece(**changes):
    return variant("google-bert/bert-base-uncased", **changes)


def bpe(**changes):
    return variant("FacebookAI/roberta-base", **changes)


def unigram(*after_charsmap, **changes):
    tokenizer = variant("FacebookAI/xlm-roberta-base", **changes)
    if after_charsmap:
        tokenizer.normalizer = n.Sequence([tokenizer.normalizer, *after_charsmap])
    return tokenizer


def with_model(tokenizer, **settings):
    spec = json.loads(tokenizer.to_str())
    return Tokenizer.from_str(json.dumps(spec | {"model": spec["model"] | settings}))


def with_reserved_characters(**changes):
    """A vocabulary that holds what the graph spells its own signs with."""
    vocab = json.loads(shrunk("google-bert/bert-base-uncased"))["model"]["vocab"]
    odd = [
        "▁",
        "▁a",
        "A",
        "aA",
        "\x01",
        "a\0a",
        *map(chr, range(0xFDD0, 0xFDF0)),
        "\ufdd0\ufde1",
        "\ufdd70",
        "\ufdd3a",
    ]
    tokens = [*vocab, *odd, *(f"##{token}" for token in odd)]
    return with_model(wordpiece(**changes), vocab={token: index for index, token in enumerate(tokens)})


def saved(tokenizer, folder):
    tokenizer.save(folder / "tokenizer.json")
    return folder


VARIANTS = {
    "wordpiece": wordpiece,
    "wordpiece with added words": lambda: wordpiece(words=WORDS),
    "wordpiece with tags": lambda: wordpiece(words=TAGS),
    "wordpiece whose normaliser changes its own results": lambda: wordpiece(
        words=TAGS, normalizer=n.Sequence([n.BertNormalizer(), n.NFKD(), n.StripAccents()])
    ),
    "wordpiece with reserved characters": with_reserved_characters,
    "wordpiece with reserved characters and a word": lambda: with_reserved_characters(
        words=[AddedToken("Zoë", normalized=False)]
    ),
    "wordpiece that keeps control characters": lambda: with_reserved_characters(
        normalizer=n.BertNormalizer(clean_text=False)
    ),
    "wordpiece with other components": lambda: wordpiece(
        normalizer=n.Sequence([n.NFD(), n.Lowercase(), n.StripAccents()]),
        pre_tokenizer=pre.Sequence([pre.WhitespaceSplit(), pre.Digits(individual_digits=True)]),
    ),
    "wordpiece with replacements": lambda: wordpiece(
        normalizer=n.Sequence([n.Replace("o", "\\1"), n.Strip(), n.Replace(Regex(r"\s+"), "-")])
    ),
    "wordpiece with NFKC": lambda: wordpiece(words=WORDS, normalizer=n.Sequence([n.NFKC(), n.Lowercase()])),
    "bpe with added words": lambda: bpe(words=WORDS),
    "bpe with a prefix space": lambda: bpe(
        words=WORDS, piece_normalizer=pieces.PrefixSpace(), normalizer=n.Lowercase()
    ),
    "bpe with merges that never apply, or apply late": lambda: with_model(
        bpe(), merges=[["in", "g"], ["h", "e"], ["t", "h"], ["th", "e"], ["i", "n"], ["Ġ", "t"], ["Ġt", "he"]]
    ),
    "unigram with added words": lambda: unigram(words=WORDS),
    "unigram as multilingual-e5 has it": lambda: unigram(
        n.Replace(Regex(" {2,}"), " "), piece_normalizer=pieces.Metaspace(), words=WORDS
    ),
    "unigram as transformers 4 saves it": lambda: unigram(
        n.Strip(strip_left=False), n.Replace(Regex(" {2,}"), "▁"), piece_normalizer=pieces.Metaspace()
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_pairs_of_random_texts_with_the_arena_off(tmp_path, name):
    tokenizer = VARIANTS[name]()
    run = open_text_model(
        attach(tmp_path, saved(tokenizer, tmp_path), pairs=True, max_length=65).path, arena=False
    )
    library = tokenizer.compile()
    texts = HARD_TEXTS + random_texts(2, 1500, [token.content for token in library.added_tokens.values()])
    assert_same_tokens(run, library, texts, texts[1:] + texts[:1], max_length=65)


@pytest.mark.parametrize("name", ["wordpiece", "wordpiece with tags", "wordpiece with reserved characters"])
def test_berts_usual_settings_compile_no_pattern_in_a_call(tmp_path, name):
    model = attach(tmp_path, saved(VARIANTS[name](), tmp_path))
    assert not [node for node in ir.load(model.path).graph if node.op_type.startswith("StringRegex")]


@pytest.mark.parametrize(("max_length", "side"), [(8, "right"), (9, "right"), (9, "left")])
def test_pairs_of_all_lengths_are_cut_longest_first(tmp_path, max_length, side):
    tokenizer = wordpiece(normalizer=None, truncation=Truncation(128, direction=side))
    run = open_text_model(
        attach(tmp_path, saved(tokenizer, tmp_path), pairs=True, max_length=max_length).path
    )
    rows = [(" ".join("abcdefghijk"[:a]), " ".join("lmnopqrstuv"[:b])) for a in range(12) for b in range(12)]
    assert_same_tokens(
        run, tokenizer.compile(), *zip(*rows, strict=True), max_length=max_length, direction=side
    )


A, B, CLS, SEP = {"seq": "A"}, {"seq": "B"}, {"ids": [101]}, {"ids": [102]}
ONE, TWO = {"type_id": 1}, {"type_id": 2}


@pytest.mark.parametrize(
    ("single", "pair"),
    [
        ([A], [A, B | ONE]),
        ([A, SEP, CLS | TWO], [A, SEP, B | ONE, SEP | ONE, CLS | TWO]),
        ([CLS | ONE, A], [CLS | ONE, A, {"ids": [102, 103]}, SEP | ONE, B]),
    ],
)
def test_other_templates(tmp_path, single, pair):
    tokenizer = wordpiece(normalizer=None, post_processor=TemplateProcessing(single, pair))
    texts = ["a b c", "", "d " * 20, "e"]
    for pairs in (None, texts[::-1]):
        model = attach(tmp_path, saved(tokenizer, tmp_path), pairs=bool(pairs), max_length=12)
        assert_same_tokens(open_text_model(model.path), tokenizer.compile(), texts, pairs, max_length=12)


def test_ernie_m_cuts_pieces_again(tmp_path):
    model = attach(tmp_path, ernie_m_files(tmp_path), pairs=True, max_length=33)
    texts = ["你好 12km, the丂丄 [MASK] 12", *HARD_TEXTS]
    assert first_difference(model, texts, texts[::-1]) is None


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: wordpiece(normalizer=n.ByteLevel()), "normaliser ByteLevel"),
        (lambda: wordpiece(normalizer=n.NFD()), "NFD without StripAccents"),
        (lambda: unigram(normalizer=n.Replace(Regex("a|b"), "")), r"Replace.*a\|b"),
        (lambda: wordpiece(pre_tokenizer=pre.Whitespace()), "pre-tokenizer Whitespace"),
        (lambda: wordpiece(pre_tokenizer=pre.Digits()), 'Digits {"individual_digits": false}'),
        (lambda: wordpiece(pre_tokenizer=None), "splits at spaces"),
        (lambda: wordpiece(words=[AddedToken("x", single_word=True)]), 'single_word on the added token "x"'),
        (lambda: wordpiece(model=models.WordLevel({"[PAD]": 0}, "[PAD]")), "model WordLevel"),
        (lambda: with_model(wordpiece(normalizer=None), unk_token="?!"), "lacks its unknown token"),
        (lambda: wordpiece(words=[AddedToken("x", rstrip=True), " #"]), "' #', whose white space"),
        (
            lambda: with_model(
                wordpiece(), vocab={"[PAD]": 0, "[UNK]": 1, **{"a" * n: n for n in range(2, 70)}}
            ),
            "each start the next",
        ),
        (lambda: bpe(pre_tokenizer=pre.WhitespaceSplit()), "pre-tokenizer WhitespaceSplit"),
        (lambda: bpe(pre_tokenizer=pre.Split(Regex(r"\w+"), "isolated")), r"pre-tokenizer Split.*w\+"),
        (lambda: with_model(bpe(), byte_level=False), "not byte-level"),
        (lambda: with_model(unigram(normalizer=None), byte_fallback=True), "byte_fallback"),
        (lambda: unigram(normalizer=None, piece_normalizer=pieces.Metaspace("_")), 'Metaspace.*"_"'),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, make, named):
    with pytest.raises(StepError, match=f"cannot reproduce .*{named}"):
        attach(tmp_path, saved(make(), tmp_path))
