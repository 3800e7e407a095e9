import csv
import io
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from engine import StepError
from engine.errors import UsageError
from steps.commands.texts import from_file
from steps.files.data_file import DataFile
from steps.samples import read_data
from tests.steps.samples.support import model_info

CLASSIFIER = model_info(pairs=False)
TEXTS, LABELS = ["Très bien, merci", 'a "fine" mess; really', "so so"], ["1", "0", "1"]
CLEAN = 'text,label\n"Très bien, merci",1\n"a ""fine"" mess; really",0\nso so,1\n'
SEMICOLONS = 'text;label\nTrès bien, merci;1\n"a ""fine"" mess; really";0\nso so;1\n'
TABS = 'Très bien, merci\t1\na "fine" mess; really\t0\nso so\t1\n'
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def read(tmp_path):
    def read(name, content, info=CLASSIFIER, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(DataFile(path=tmp_path / name, **options), info, option="data")

    return read


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


ORDINARY = {
    "clean.csv": CLEAN,
    "bom and crlf.CSV": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16.tsv": TABS.encode("utf-16"),
    "no header.csv": CLEAN.split("\n", 1)[1],
    "tabs.csv": TABS,
    "semicolons.csv": SEMICOLONS,
    "declared.csv": "sep=;\n" + SEMICOLONS,
    "title.csv": "Reviews for May\n\n" + CLEAN,
    "padded title.csv": "Reviews for May;\n;\n" + SEMICOLONS,
    "title with a comma.csv": "Reviews, May\n" + CLEAN,
    "empty rows.csv": CLEAN.replace("1\n", "1\n,\n\n"),
    "header case.csv": CLEAN.replace("text,label", " Text , LABEL"),
    "other names.tsv": "review\tlabel\n" + TABS,
    "quoted numbers.csv": CLEAN.replace(",1", ',"1"'),
    "empty column.csv": CLEAN.replace("\n", ",\n"),
    "label first.tsv": "".join(f"{label}\t{text}\n" for text, label in zip(TEXTS, LABELS, strict=True)),
    "index.tsv": "\ttext\tlabel\n" + "".join(f"{i}\t{line}\n" for i, line in enumerate(TABS.splitlines())),
    "rows.jsonl": '{"text": "Très bien, merci", "label": "1"}\n\n'
    '{"Label": "0", "Text": "a \\"fine\\" mess; really"}\n{"text": "so so", "label": "1", "id": 3}',
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_files_read_like_the_clean_one(read, name):
    data = read(name, ORDINARY[name])
    assert (data.texts, data.labels, data.pairs) == (TEXTS, LABELS, None)


def test_a_code_page_is_read_once_it_is_named(read):
    with pytest.raises(StepError, match="encoding: cp1252"):
        read("a.csv", CLEAN.encode("cp1252"))
    assert read("a.csv", CLEAN.encode("cp1252"), encoding="cp1252").texts == TEXTS


def test_a_text_file_has_a_text_on_each_line(read):
    data = read("a.txt", "text\n\none\u2028line, whole\n42\n")
    assert (data.texts, data.lines) == (["text", "one\u2028line, whole", "42"], [1, 3, 4])


def test_open_quotes_in_a_tsv_file_swallow_no_rows(read):
    assert read("a.tsv", '"so it goes\t1\nand on"\t0\n').texts == ['"so it goes', 'and on"']


def test_columns_are_chosen_by_name_or_position(read):
    content = "id,title,body,stars\n7,Good,A long and happy review,5\n8,Bad,A long and angry review,1\n"
    assert read("a.csv", content).texts[0] == "A long and happy review"
    data = read("a.csv", content, text="Title", label=3)
    assert (data.texts, data.labels) == (["Good", "Bad"], ["5", "1"])
    assert data.reading == 'text from "title", label from "stars"; not read: "id", "body"'


@pytest.mark.parametrize(
    "top",
    [
        "review,stars\nso so,5\nwe liked it,n/a\nwhat a mess,1\nfine by me,2",
        "review,stars\nso so,\nwe liked it,5\nwhat a mess,1\nfine by me,2",
        "review,sentiment\nso so,bad\nwe liked it,good\nwhat a mess,bad\nfine by me,good",
        "Reviews for May\n\ntext\nso so\nwe liked it\nwhat a mess\nfine by me",
        "Review;Sentiment\nso so;bad\nwe liked it;good\nwhat a mess;awful\nfine by me;good",
        "Review Text;Sentiment\nso so;bad\nwe liked it;good\nwhat a mess;bad\nfine by me;good",
        "so so,comment\nwe liked it,review\nwhat a mess,review\nfine by me,comment",
        "so so,n/a\nwe liked it,5\nwhat a mess,1\nfine by me,2",
    ],
)
def test_a_header_is_told_from_the_first_example(read, top):
    assert read("a.csv", top).texts == ["so so", "we liked it", "what a mess", "fine by me"]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("Review;Sentiment\n这部电影很好看;good\n一点也不好看;bad\n", "这部电影很好看"),
        ("Wonderful!,neutral\n" + "we liked it,good\nwhat a mess,bad\n" * 2, "Wonderful!"),
        ("Comment,Topic\nok,other\n" + "we liked it,good\nwhat a mess,bad\n" * 2, "ok"),
    ],
    ids=["no spaces", "exclamation", "rare class"],
)
def test_a_text_of_one_word_is_not_taken_for_a_name(read, content, first):
    assert read("a.csv", content).texts[0] == first


def test_header_settles_a_doubtful_first_row(read):
    assert read("a.csv", "May,\nso so,1\n", header=False).texts == ["May", "so so"]
    assert read("a.csv", "review,stars\nmeh,two\nso so,3\nfine,4\n", header=True).texts[0] == "meh"


def test_a_title_that_is_left_out_is_reported(read):
    assert read("a.csv", ORDINARY["title.csv"]).reading.startswith("header on line 3, ")


def test_an_empty_text_is_kept_and_reported(read):
    data = read("a.csv", "text,label\n,1\nso so,0\n")
    assert (data.texts, data.reading.rpartition("; ")[2]) == (["", "so so"], "the text is empty on line 2")


@pytest.mark.parametrize("names", ["question,sentence", "query,text", "text,text_pair"])
def test_the_question_is_the_first_of_a_pair(read, names):
    data = read("a.csv", f"{names},label\nWho ran?,A man ran.,1\n", model_info(pairs=True))
    assert (data.texts, data.pairs) == (["Who ran?"], ["A man ran."])


def test_a_question_beside_a_numbered_pair_is_not_part_of_it(read):
    data = read("a.csv", "query,sentence1,sentence2\nq7,A man ran.,A man jogged.\n", model_info(pairs=True))
    assert (data.texts, data.pairs) == (["A man ran."], ["A man jogged."])


def test_keys_of_one_row_that_look_alike_stay_apart(read):
    data = read("a.jsonl", '{"_label": 7, "text": "so so", "label": 1, "_text": "so"}')
    assert (data.texts, data.labels) == (["so so"], [1])


def test_pairs_go_to_a_model_as_it_takes_them(read):
    content = "A man runs.;A man jogs.;4,5\nA cat sleeps.;Prices fell.;0,25\n"
    paired = read("a.csv", content, model_info(pairs=True))
    assert (paired.pairs, paired.labels) == (["A man jogs.", "Prices fell."], ["4,5", "0,25"])
    embedded = read("a.csv", content, model_info("sentence-embedding", pairs=False))
    assert (embedded.texts, embedded.pairs) == (paired.texts + paired.pairs, None)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "text,label\n", {}, "has no rows"),
        ("a.csv", CLEAN + "well, no,1\n", {}, r"a.csv:5 has 3 cells"),
        ("a.csv", CLEAN + '"never closed,1\n', {}, r"a.csv:5 is not a valid row"),
        ("a.csv", CLEAN + "Total,2\n", {}, "a.csv:5 looks like a spreadsheet's total"),
        ("a.csv", "text,label\n,1\n,0\n", {}, '"text" of .* is empty'),
        ("a.tsv", SEMICOLONS, {}, 'no tabs, but a ";" on every line'),
        ("a.jsonl", '[\n{"text": "a"}\n]', {}, "one JSON array"),
        ("a.jsonl", '[{"text": "a"}, {"text": "b"}]', {}, "one JSON array"),
        ("a.jsonl", '["one", "two", "three", "four"]', {}, "one JSON array"),
        ("a.csv", "May,\n,\nso so,1\nwe liked it,0\n", {}, "a.csv:1 looks like a title"),
        ("a.csv", "so so,neutral\nwe liked it,good\nwhat a mess,good\n", {}, "may be a header or an example"),
        ("a.txt", CLEAN, {}, "a.txt:1 looks like a table's header"),
        (
            "a.csv",
            "author,reply,label\n" + "Ann Lee,yes,1\nBo Ma,yes,0\nCy Po,yes,0\n",
            {},
            "more than one column",
        ),
        ("a.csv", CLEAN + CLEAN, {}, "a.csv:5 repeats the header"),
        ("a.csv", "Details,Values\nopinion,mark\nso so,3\nfine,4\n", {}, "a.csv:2 looks like a second row"),
        ("a.csv", "text,label,label\nso so,1,0\n", {"label": "label"}, '2 columns named "label"'),
        ("a.csv", CLEAN, {"label": "lable"}, 'Did you mean "label"'),
        ("a.csv", CLEAN, {"label": 2}, "numbered 0 to 1"),
        ("a.csv", CLEAN, {"text": 0, "label": 0}, "two uses"),
        ("a.csv", CLEAN, {"info": model_info(pairs=True)}, "no column for text_pair"),
        ("a.csv", "premise,hypothesis\nwe ran,we moved\n", {}, "pairs: true"),
        ("a.csv", b"PK\x03\x04\x14\x00\x00\x00\x08", {}, "not a text file"),
        ("a.jsonl", '{"text": "a"}\n{"text": }\n', {}, "a.jsonl:2:10"),
        ("a.jsonl", '{"text": "a"}\n{"label": 1}\n', {}, "a.jsonl:2 has no text"),
        ("a.jsonl", '{"text": "\\ud800"}\n', {}, "a.jsonl:1 has no text"),
        ("a.npz", "not an archive", {}, "as an .npz file"),
        ("a.npz", npz(input_ids=np.array([{}])), {}, "as an .npz file"),
        ("a.npz", npz(input_ids=[[3]]), {}, 'no array for the input "attention_mask"'),
        ("a.npz", npz(input_ids=[3], attention_mask=[1]), {}, r"has shape \[1\]"),
        ("a.npz", npz(input_ids=[[50]], attention_mask=[[1]]), {}, "outside the model's vocabulary"),
        ("a.npz", npz(input_ids=[[2.5]], attention_mask=[[1]]), {}, "not finite int64"),
        ("a.npz", npz(input_ids=[[3], [4]], attention_mask=[[1]]), {}, "same number of rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(read, name, content, options, message):
    with pytest.raises(StepError, match=message) as caught:
        read(name, content, **options)
    assert caught.value.option == "data"


@pytest.mark.parametrize(
    ("name", "options"), [("a.xlsx", {}), ("a.txt", {"label": 1}), ("a.csv", {"encoding": "ansi-ish"})]
)
def test_options_that_cannot_apply_are_refused_before_reading(read, name, options):
    with pytest.raises(ValidationError):
        read(name, "", **options)


def test_arrays_are_cast_to_the_inputs_types(read):
    data = read("a.npz", npz(input_ids=np.int32([[3, 4]]), attention_mask=[[True, False]], labels=[1]))
    assert data.feeds["attention_mask"].dtype == np.int64
    assert (data.feeds["input_ids"].tolist(), data.labels) == ([[3, 4]], [1])


def test_arrays_that_the_model_does_not_take_are_not_read(read):
    data = read("a.npz", npz(input_ids=[[3]], attention_mask=[[1]], notes=np.array([{}])))
    assert data.feeds["input_ids"].tolist() == [[3]]


@seeded
@given(
    texts=st.lists(st.text('ab é,;"\n').map(str.strip).filter(bool), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
)
def test_whatever_a_spreadsheet_writes_is_read_back(read, texts, delimiter):
    writer = csv.writer(content := io.StringIO(), delimiter=delimiter)
    writer.writerows([["text", "label"], *([text, 1] for text in texts)])
    assert read("a.csv", content.getvalue()).texts == texts


PIECES = [*',;\t"\n\r{}[]:1 ', "text", '"text"', "label", "sep=", "null", "é", "\ufeff", "a b"]


@pytest.mark.parametrize("suffix", ["txt", "csv", "tsv", "jsonl"])
@seeded
@given(
    content=st.lists(st.sampled_from(PIECES), max_size=24).map("".join) | st.binary(max_size=24),
    pairs=st.sampled_from([None, True, False]),
)
def test_any_content_gives_texts_or_our_own_error(read, suffix, content, pairs):
    with suppress(StepError):
        data = read(f"a.{suffix}", content, model_info(pairs=pairs))
        assert data.texts
        assert all(isinstance(text, str) for text in data.texts + (data.pairs or []))


@seeded
@given(place=st.integers(0, 560), byte=st.integers(0, 255))
def test_a_damaged_archive_gives_the_arrays_or_our_own_error(read, place, byte):
    content = bytearray(npz(input_ids=[[3, 4]], attention_mask=[[1, 1]]))
    content[place % len(content)] = byte
    with suppress(StepError):
        assert read("a.npz", bytes(content)).feeds["input_ids"].tolist() == [[3, 4]]


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ((CLEAN + "Total,2\n").encode(), "^Remove it"),
        (CLEAN.encode("cp1252"), "--read-as 'encoding: cp1252'"),
    ],
    ids=["total", "code page"],
)
def test_infer_gives_hints_that_need_no_recipe(tmp_path, content, hint):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(UsageError) as caught:
        from_file(tmp_path / "a.csv", CLASSIFIER)
    assert re.search(hint, caught.value.hint)
