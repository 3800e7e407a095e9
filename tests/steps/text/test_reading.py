import codecs
import json
import shutil

import numpy as np
import pytest
from tokenizers import Padding, Truncation

from engine import StepError
from steps.text import load_tokenizer
from tests.steps.odd_json import odd_documents
from tests.steps.text.support import ernie_m_files, ids_of, sentencepiece_file
from tests.tokenizing import FIXTURES, HARD_TEXTS, hub_tokenizer, library_tokenizer, write_files

ERNIE = FIXTURES / "ernie2_fluid" / "vocab.txt"
SPECIAL = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n"


def tokens_of(folder, text, pair=None, **special_tokens):
    source = load_tokenizer(folder, special_tokens)
    return source.compiled.decode_tokens(source.encode([text], pair and [pair], max_length=64).ids[0])


@pytest.mark.parametrize(
    "repository",
    [
        "sentence-transformers/all-mpnet-base-v2",
        "google-bert/bert-base-cased",
        "FacebookAI/roberta-base",
        pytest.param("FacebookAI/xlm-roberta-base", marks=pytest.mark.models),
    ],
)
def test_the_other_files_give_what_tokenizer_json_gives(tmp_path, repository):
    source = hub_tokenizer(repository)
    shutil.copytree(source, tmp_path / "old", ignore=shutil.ignore_patterns("tokenizer.json"))
    library = library_tokenizer(source / "tokenizer.json")
    # Of MPNet's files, only tokenizer.json makes <unk> a special token.
    texts = [text for text in HARD_TEXTS if "mpnet" not in repository or "<unk>" not in text.lower()]
    tokenizer = load_tokenizer(tmp_path / "old")
    if "xlm" in repository:
        # An older transformers wrote that tokenizer.json. From the other files, 4.57 keeps U+0085.
        assert ids_of(tmp_path / "old", "next\x85line") == [11737, 97636, 2256]
        texts = [text for text in texts if "\x85" not in text]
    made = tokenizer.encode(texts, texts[::-1], max_length=99)
    padding = Padding(pad_id=library.token_to_id("<pad>") or 0)
    rows = library.encode_batch(
        list(zip(texts, texts[::-1], strict=True)), padding=padding, truncation=Truncation(99)
    )
    assert made.ids.tolist() == [row.ids for row in rows]
    assert made.type_ids.tolist() == [row.type_ids for row in rows]
    assert made.mask.tolist() == [row.attention_mask for row in rows]
    assert tokenizer.vocab_size == library.get_vocab_size()


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("*ernie*")), ids=lambda folder: folder.name)
def test_the_ids_are_those_of_ernies_own_tokenizers(folder):
    expected, tokenizer = np.load(folder / "expected.npz"), load_tokenizer(folder)
    rows = expected["src_ids" if "src_ids" in expected else "input_ids"].reshape(3, -1)
    for text, pair, row in zip(expected["text"].tolist(), expected["text_pair"].tolist(), rows, strict=True):
        made = tokenizer.encode([text], [pair] if pair else None, max_length=64)
        assert made.ids[0].tolist() == row[row != 0].tolist()


def test_ernie_m_cuts_pieces_around_chinese_punctuation_and_numbers(tmp_path):
    assert tokens_of(ernie_m_files(tmp_path), "你好 12km, the 丂丄 [MASK]", "3rd") == [
        *["[CLS]", "你", "好", "12", "km", ",", "▁the", "[UNK]", "[UNK]", "[MASK]", "[SEP]"],
        *["[SEP]", "3", "[UNK]", "[SEP]"],
    ]
    assert load_tokenizer(ernie_m_files(tmp_path)).vocab_size == 21


@pytest.mark.parametrize("with_ids", [False, True])
@pytest.mark.parametrize(
    ("mark", "newline", "encoding"),
    [(b"", "\n", "utf-8"), (codecs.BOM_UTF8, "\r\n", "utf-8"), (codecs.BOM_UTF16_LE, "\r\n", "utf-16-le")],
)
def test_odd_lines_and_encodings_shift_no_ids(tmp_path, mark, newline, encoding, with_ids):
    tokens = [*SPECIAL.split(), "\u2028", "##\u2028", "\x85", " ", "", "\x0c", "a\x1cb", "word"]
    lines = [f"{token}\t{index}" if with_ids else token for index, token in enumerate(tokens)]
    (tmp_path / "vocab.txt").write_bytes(mark + newline.join([*lines, "  ", ""]).encode(encoding))
    tokenizer = load_tokenizer(tmp_path)
    assert (tokenizer.pad_id, tokenizer.vocab_size, ids_of(tmp_path, "word")) == (0, 12, [11])


def test_a_repeated_line_keeps_its_last_id_and_added_words_keep_theirs(tmp_path):
    folder = write_files(tmp_path, added_tokens={"covid": 7})
    (folder / "vocab.txt").write_text(SPECIAL + "a\nb \na\n")
    assert ids_of(folder, "a b COVID") == [6, 5, 7]


@pytest.mark.parametrize(
    ("extra", "config", "ids"),
    [
        ("", {}, [4, 4]),
        ("Cafe\n", {}, [6, 5]),
        ("Cafe\n", {"do_lower_case": True}, [4, 4]),
        ("", {"do_lower_case": True, "strip_accents": False}, [4, 5]),
        ("", {"do_lower_case": False, "strip_accents": True}, [1, 4]),
    ],
)
def test_casing_comes_from_the_config_or_else_from_the_vocabulary(tmp_path, extra, config, ids):
    folder = write_files(tmp_path, tokenizer_config=config)
    (folder / "vocab.txt").write_text(f"{SPECIAL}cafe\ncafé\n{extra}", encoding="utf-8")
    assert ids_of(folder, "Cafe café") == ids
    assert any("do_lower_case" in note for note in load_tokenizer(folder).notes) == (not config)


@pytest.mark.parametrize("tokenizer_class", ["BertTokenizer", None])
def test_the_other_files_amend_tokenizer_json_as_in_transformers(tmp_path, tokenizer_class):
    config = {
        "tokenizer_class": tokenizer_class,
        "do_lower_case": False,
        "model_max_length": 1e30,
        "added_tokens_decoder": {"141": {"content": "<e1>"}},
    }
    folder = write_files(tmp_path, tokenizer=load_tokenizer(ERNIE.parent).spec, tokenizer_config=config)
    assert tokens_of(folder, "The<e1>the") == ["[CLS]", "[UNK]", "<e1>", "the", "[SEP]"]
    assert load_tokenizer(folder).model_max_length is None


@pytest.mark.parametrize("as_json", [False, True])
def test_special_tokens_override_the_files(tmp_path, as_json):
    spec = load_tokenizer(ERNIE.parent).spec
    folder = write_files(tmp_path, tokenizer=spec) if as_json else write_files(tmp_path, vocab=ERNIE)
    made = tokens_of(folder, "☃", "a", bos_token="[unused0]", sep_token="[unused1]", unk_token="[unused2]")
    assert made == ["[unused0]", "[unused2]", "[unused1]", "a", "[unused1]"]


def test_add_prefix_space_is_followed(tmp_path):
    shutil.copytree(
        hub_tokenizer("FacebookAI/roberta-base"), tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    (tmp_path / "tokenizer_config.json").write_text('{"add_prefix_space": true}')
    assert tokens_of(tmp_path, "Hello") == ["<s>", "ĠHello", "</s>"]


@pytest.mark.parametrize("kept", [0, 0.9])
def test_merges_that_are_cut_short_are_refused(tmp_path, kept):
    source = hub_tokenizer("FacebookAI/roberta-base")
    shutil.copyfile(source / "vocab.json", tmp_path / "vocab.json")
    lines = (source / "merges.txt").read_bytes().split(b"\n")
    (tmp_path / "merges.txt").write_bytes(b"\n".join(lines[: int(len(lines) * kept)]))
    with pytest.raises(StepError, match=r"merges.txt has no merge for \d+ tokens"):
        load_tokenizer(tmp_path)


@pytest.mark.parametrize(
    ("config", "length"),
    [({"model_max_length": "128"}, 128), ({"model_max_length": "1e+30"}, None), ({"max_len": 64}, 64)],
)
def test_the_length_is_read_however_it_is_written(tmp_path, config, length):
    assert (
        load_tokenizer(write_files(tmp_path, vocab=ERNIE, tokenizer_config=config)).model_max_length == length
    )


def config(**values):
    return {"vocab.txt": SPECIAL, "tokenizer_config.json": json.dumps(values)}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no tokenizer files"),
        ({"vocab.txt": ""}, "is empty"),
        ({"vocab.txt": "[PAD]\t0\n[UNK]\n"}, "vocab.txt:2 is not a token, a tab and an id"),
        ({"vocab.txt": "a\nb\n"}, "neither .CLS. nor <s>"),
        ({"vocab.txt": SPECIAL + "<s>\n"}, "both .CLS. and <s>"),
        ({"vocab.txt": SPECIAL, "added_tokens.json": '{"covid": 9, "sars": 12}'}, '"sars" has the id 12'),
        ({"vocab.txt": SPECIAL, "added_tokens.json": '{"covid": "x"}'}, "added_tokens.json has a wrong"),
        (config(do_lower_case="maybe"), 'tokenizer_config.json has a wrong "do_lower_case"'),
        (config(cls_token="<s>"), '"<s>", which has no id'),
        (config(tokenizer_class="BertJapaneseTokenizer"), "BertJapaneseTokenizer cannot be rebuilt"),
        (config(never_split=["x"]), "never_split"),
        (config(split_special_tokens=True), "split_special_tokens"),
        ({"tokenizer.json": '{"model": '}, "not valid JSON"),
        ({"tokenizer.json": '{"a": 1}'}, "not a tokenizer"),
        ({"vocab.json": '{"a": 0}'}, "no merges.txt"),
        ({"vocab.json": '{"a": "b"}'}, 'vocab.json has a wrong "a"'),
        ({"vocab.json": '{"a": 0, "b": 1}', "merges.txt": "a b\n"}, "merges.txt:1"),
        ({"vocab.txt": "token\tid\n[PAD]\t0\n"}, "vocab.txt:2 is a token, a tab and an id, but"),
        ({"vocab.txt": "\n" + SPECIAL}, "starts with an empty line"),
        ({"vocab.txt": SPECIAL + "▁the\n▁a\ns\n"}, "is not WordPiece's"),
        ({"vocab.txt": SPECIAL + "?\n?\n?\n"}, "saved in a code page"),
        ({"vocab.txt": SPECIAL + '""""\n","\n'}, "a spreadsheet has rewritten it"),
        ({"vocab.txt": SPECIAL, "added_tokens.json": '{"covid": 99999999999}'}, 'wrong "covid"'),
        (
            {"vocab.txt": SPECIAL, "sentence_bert_config.json": '{"do_lower_case": 3}'},
            'wrong "do_lower_case"',
        ),
        ({"vocab.txt": SPECIAL, "tokenizer_config.json": "{"}, "^tokenizer_config.json:1:2 "),
        ({"vocab.json": '{"a": 0}', "merges.txt": "#version: 0.2\na b c\n"}, "merges.txt:2"),
        ({"spiece.model": "version https://git-lfs"}, "not a SentencePiece model"),
    ],
)
def test_faulty_files_are_named(tmp_path, files, message):
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    with pytest.raises(StepError, match=message):
        ids_of(tmp_path, "a")


def test_a_sentencepiece_model_of_unknown_layout_is_not_guessed(tmp_path):
    sentencepiece_file(tmp_path, ["▁", "a"])
    with pytest.raises(StepError, match="tokenizer_class"):
        load_tokenizer(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "XLMRobertaTokenizerFast"}')
    assert ids_of(tmp_path, "a b<mask>") == [4, 5, 4, 3, 6]
    assert tokens_of(tmp_path, "b", unk_token="<pad>") == ["<s>", "▁", "<pad>", "</s>"]


@pytest.mark.parametrize("fixture", ["bert-model", "roberta-model", "xlm-roberta-model"])
def test_only_our_errors_come_out_of_odd_values_in_tokenizer_json(tmp_path, fixture):
    original, refused = (FIXTURES / "hf" / fixture / "tokenizer.json").read_text("utf-8"), 0
    for text in odd_documents(original, 300):
        (tmp_path / "tokenizer.json").write_text(text)
        try:
            assert load_tokenizer(tmp_path).vocab_size > 0
            ids_of(tmp_path, "a café")
        except StepError:
            refused += 1
    assert refused > 100
