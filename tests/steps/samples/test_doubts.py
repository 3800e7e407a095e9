"""Awkward files are read rightly, or else refused with a line that reads them rightly."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from engine import StepError
from engine.errors import UsageError
from steps.commands.texts import from_file
from steps.files.data_file import DataFile
from steps.samples import read_data
from steps.tasks.parts import labels
from tests.steps.samples.support import model_info

FAULTS = Path(__file__).parents[2] / "fixtures/faults/data"
UNNAMED = model_info(pairs=False, labels=["LABEL_0", "LABEL_1"])
NAMED = model_info(pairs=False, labels=["negative", "positive"])
SIGNED = model_info(pairs=False, width=3, labels=["1", "0", "-1"])
MULTI = model_info(
    pairs=False, width=3, labels=["praise", "long", "review"], problem_type="multi_label_classification"
)
UNNAMED_MULTI = MULTI.model_copy(update={"labels": None})
PAIRED = model_info(pairs=True, labels=["negative", "positive"])
RANKER = model_info(pairs=True, width=1)
EMBEDDER = model_info("sentence-embedding", pairs=False)
TAGGER = model_info("token-classification", pairs=False, labels=["O", "B-X"])

FILMS = ["a fine film", "dull and far too long", "we liked it", "not good"]
COLUMNS = {
    "t": FILMS,
    "u": ["it was worth the ticket", "we left", "a happy evening out", "nobody in the room laughed"],
    "w": ["Great", "Boring", "Lovely", "Awful"],
    "z": ["这部电影很好看", "太无聊了", "演员不错", "浪费时间"],
    "q": ["which film is good"] * 4,
    "n": ["1", "0", "1", "0"],
    "m": ["0", "0", "1", "1"],
    "f": ["1.0", "0.0", "1.0", "0.0"],
    "b": ["TRUE", "FALSE", "TRUE", "FALSE"],
    "p": ["positive", "negative", "positive", "negative"],
    "g": ["negative", "negative", "positive", "positive"],
    "s": ["4.5", "0.25", "3.0", "1.75"],
    "i": ["0", "1", "2", "3"],
    "x": [f"3f2b8c1e-9a4d-4e7f-b6a2-0c51d7e90a1{i}" for i in range(4)],
    "h": [f"https://example.com/films/reviews/page-{i}" for i in range(4)],
    "e": [f"{name}.of.the.film.club@example.com" for name in ("ann", "bo", "cy", "di")],
    "d": [f"2024-05-0{i + 1} 10:30:00" for i in range(4)],
    "a": [f"{i + 11} Long Meadow Road in Little Snoring" for i in range(4)],
    "k": ["O O B-X", "O O O O B-X", "B-X O O", "O O"],
}
# A header, the columns below it, the model, and the columns that hold the texts and the labels.
PLAIN = [
    ("uuid,review,label", "xtn", NAMED, "t", "n"),
    ("link,opinion,label", "htn", NAMED, "t", "n"),
    ("from,opinion,label", "etn", NAMED, "t", "n"),
    ("when,opinion,label", "dtn", NAMED, "t", "n"),
    ("address,review,label", "atn", NAMED, "t", "n"),
    ("Address,Review Text,Sentiment", "atp", NAMED, "t", "p"),
    ("url,text,label", "hwn", NAMED, "w", "n"),
    ("title,body,label", "utn", NAMED, "t", "n"),
    ("author,text,label", "wsn", NAMED, "s", "n"),
    ("sentence,text,label", "itn", NAMED, "t", "n"),
    ("text,label,prediction", "tng", NAMED, "t", "n"),
    ("text,label,label_text", "tnp", NAMED, "t", "n"),
    ("text,score,sentiment", "tmp", NAMED, "t", "p"),
    ("text,score,verdict", "tsp", NAMED, "t", "p"),
    ("text,category,verdict", "twp", NAMED, "t", "p"),
    ("TEXT,Target", "tb", NAMED, "t", "b"),
    (",text,label", "itf", NAMED, "t", "f"),
    ("Unnamed: 0,opinion,class", "itn", UNNAMED, "t", "n"),
    ("0,1", "nt", NAMED, "t", "n"),
    (",0,1", "itp", NAMED, "t", "p"),
    ("0", "t", NAMED, "t", ""),
    ("文本,标签", "zn", UNNAMED, "z", "n"),
    ("编号,内容,类别", "xzp", NAMED, "z", "p"),
    ("comment_text", "t", NAMED, "t", ""),
    ("review,sentiment", "tp", UNNAMED, "t", "p"),
    ("", "wn", NAMED, "w", "n"),
    ("", "wp", NAMED, "w", "p"),
    ("", "pt", NAMED, "t", "p"),
    ("", "xtn", NAMED, "t", "n"),
    ("", "itn", NAMED, "t", "n"),
    ("", "htp", NAMED, "t", "p"),
    ("", "zn", UNNAMED, "z", "n"),
    ("", "tp", UNNAMED, "t", "p"),
    ("", "tb", NAMED, "t", "b"),
    ("", "tk", TAGGER, "t", "k"),
    ("words,ner_tags", "tk", TAGGER, "t", "k"),
    ("", "tus", EMBEDDER, "tu", "s"),
    ("s1,s2,score", "tus", EMBEDDER, "tu", "s"),
    ("", "qts", RANKER, "qt", "s"),
    ("", "xqtn", RANKER, "qt", "n"),
    ("", "iqt", RANKER, "qt", ""),
    ("passage,query,score", "tqs", RANKER, "qt", "s"),
    ("document,query,label", "tqn", RANKER, "qt", "n"),
    ("hypothesis,premise,gold_label", "utp", PAIRED, "tu", "p"),
    ("id,question1,question2,label", "itun", PAIRED, "tu", "n"),
    ("", "tup", PAIRED, "tu", "p"),
]
DOUBTFUL = [
    ("address,opinion,label", "atn", NAMED, "t", "n"),
    ("headline,story,label", "wtn", NAMED, "t", "n"),
    ("review,comment,label", "tun", NAMED, "t", "n"),
    ("question,sentence,label", "qtn", NAMED, "t", "n"),
    ("text,verified,gold", "tmn", NAMED, "t", "n"),
    ("text,predicted,gold", "tgp", NAMED, "t", "p"),
    ("text,class,target", "tmn", NAMED, "t", "n"),
    ("text,score", "tn", NAMED, "t", "n"),
    ("text,label,label", "tmn", NAMED, "t", "n"),
    ("Bewertung,Klasse", "tn", NAMED, "t", "n"),
    ("Bewertung,Stimmung", "tp", NAMED, "t", "p"),
    ("Bewertung", "t", NAMED, "t", ""),
    ("What did you think of it?,Would you go again?", "tn", NAMED, "t", "n"),
    ("text,2023,2024", "tmn", NAMED, "t", "n"),
    ("review,is: good?", "tn", NAMED, "t", "n"),
    ("", "atn", NAMED, "t", "n"),
    ("", "tmn", NAMED, "t", "n"),
    ("document,search,label", "tqn", RANKER, "qt", "n"),
    ("query,positive,negative", "qtu", RANKER, "qt", ""),
    ("query,passage,relevance", "qts", RANKER, "qt", "s"),
    ("headline,story", "ut", EMBEDDER, "t", ""),
]


def write(folder, header, columns, delimiter=","):
    rows = [header.split(",")] * bool(header) + list(zip(*(COLUMNS[name] for name in columns), strict=True))
    (path := folder / "a.csv").write_text("".join(f"{delimiter.join(row)}\n" for row in rows))
    return path


def read(info, **settings):
    """As a step does that must score."""
    data = read_data(DataFile(**settings), info, option="data")
    if data.doubt:
        raise data.doubt
    return data


def outcomes(info, **settings):
    """Of pasting each line that is offered, and so on until the file is read."""
    try:
        return [content(read(info, **settings))]
    except StepError as error:
        lines = [line[line.index("data: {") :] for line in error.hint.split("\n") if "data: {" in line]
        return [found for line in lines for found in outcomes(info, **yaml.safe_load(line)["data"])]


def content(data):
    return data.texts + (data.pairs or []), data.labels


def meant(texts, label):
    return [text for name in texts for text in COLUMNS[name]], COLUMNS.get(label)


def name_of(value):
    return value if isinstance(value, str) else ""


@pytest.mark.parametrize(("header", "columns", "info", "texts", "label"), PLAIN, ids=name_of)
def test_a_file_that_leaves_no_doubt_is_read(tmp_path, header, columns, info, texts, label):
    for delimiter in ",;\t|":
        assert content(read(info, path=write(tmp_path, header, columns, delimiter))) == meant(texts, label)


@pytest.mark.parametrize(("header", "columns", "info", "texts", "label"), DOUBTFUL, ids=name_of)
def test_a_doubt_shows_the_rows_and_a_line_that_settles_it(tmp_path, header, columns, info, texts, label):
    path = write(tmp_path, header, columns)
    with pytest.raises(StepError, match=r"It starts:\n  1: (.*\n)*.*dull and far too long"):
        read(info, path=path)
    assert meant(texts, label) in outcomes(info, path=path)


@pytest.mark.parametrize(
    ("name", "info", "texts", "classes"),
    [
        ("id-column.csv", UNNAMED, FILMS, [1, 0, 1, 0]),
        ("score-and-sentiment.csv", NAMED, FILMS, [1, 0, 1, 0]),
        ("numbered-header.csv", UNNAMED, FILMS, [1, 0, 1, 0]),
        ("short-first-row.tsv", NAMED, ["Great", *FILMS[1:3], "not good at all"], [1, 0, 1, 0]),
        ("float-labels.csv", SIGNED, [*FILMS[:2], "it was a film"], [0, 2, 1]),
        ("chinese-header.csv", UNNAMED, COLUMNS["z"], [1, 0, 1, 0]),
    ],
    ids=name_of,
)
def test_files_that_were_once_misread(name, info, texts, classes):
    data = read(info, path=FAULTS / name)
    assert (data.texts, labels.classes(data.labels, info.labels, len(info.labels), str)) == (texts, classes)


def test_a_quoted_text_may_span_the_lines_of_a_tsv_file():
    assert read(NAMED, path=FAULTS / "quoted-lines.tsv").texts == ["a fine\nfilm", "dull and\nfar too long"]


@pytest.mark.parametrize(
    ("info", "label"), [(MULTI, None), (MULTI, ["review", "long", "praise"]), (UNNAMED_MULTI, [3, "long", 2])]
)
def test_a_column_for_each_class_is_read_in_the_models_order(info, label):
    data = read(info, path=FAULTS / "label-columns.csv", label=label)
    assert data.texts == [*FILMS[:2], "see you at six"]
    assert labels.class_sets(data.labels, info.labels, 3, str) == [{0, 2}, {1, 2}, set()]


@pytest.mark.parametrize(
    ("info", "label", "message"),
    [
        (UNNAMED_MULTI, None, r"label: \[review, praise, long\]}"),
        (MULTI, "praise", r"label: \[praise, long, review\]"),
        (UNNAMED_MULTI, ["id", "long", "praise"], "csv:3 has '2' in \"id\""),
        (SIGNED, ["review", "long", "praise"], "not multi-label"),
    ],
)
def test_columns_for_classes_that_would_score_wrongly_are_refused(info, label, message):
    with pytest.raises(StepError, match=message):
        read(info, path=FAULTS / "label-columns.csv", label=label)


@pytest.mark.parametrize("spelt", [["1", "0"], ["1.0", "0.0"], [1.0, 0], ["+1", "0,0"], [True, "FALSE"]])
def test_a_number_is_one_label_however_it_is_written(spelt):
    assert labels.classes(spelt, ["1", "0", "-1"], 3, str) == [0, 1]
    assert labels.classes(spelt, ["0.0", "1.0"], 2, str) == [1, 0]


def test_real_names_against_placeholders_lead_to_id2label():
    with pytest.raises(StepError, match="id2label") as caught:
        labels.classes(COLUMNS["p"], UNNAMED.labels, 2, str)
    assert 'id2label: {"0": "negative", "1": "positive"}' in caught.value.hint


def test_labels_in_doubt_are_named_to_one_who_does_not_score(tmp_path):
    data = read_data(DataFile(path=write(tmp_path, "text,gold", "tn")), NAMED, option="calibration")
    assert (data.texts, data.labels) == (FILMS, None)
    assert "`label: gold`" in data.reading


def test_gbk_is_offered(tmp_path):
    (path := tmp_path / "my data.csv").write_bytes((FAULTS / "chinese-header.csv").read_text().encode("gbk"))
    assert meant("z", "n") in outcomes(NAMED, path=path)


def test_a_text_file_with_a_tab_on_every_line_is_a_table(tmp_path):
    path = write(tmp_path, "", "zn", "\t").rename(tmp_path / "dev.txt")
    assert content(read(NAMED, path=path)) == meant("z", "n")


def test_json_lines_follow_the_same_rule(tmp_path):
    rows = zip(*(COLUMNS[name] for name in "xatp"), strict=True)
    lines = (json.dumps(dict(zip(("key", "place", "said", "verdict"), row, strict=True))) for row in rows)
    (path := tmp_path / "a.jsonl").write_text("\n".join(lines))
    assert outcomes(NAMED, path=path) == [meant("a", "p"), meant("t", "p")]


def test_a_command_offers_a_flag_in_place_of_a_line(tmp_path):
    path = write(tmp_path, "address,what's said,label", "atn")
    with pytest.raises(UsageError) as caught:
        from_file(path, NAMED)
    flag, value = shlex.split(caught.value.hint.split("\n")[-1].partition('": ')[2])
    assert (flag, from_file(path, NAMED, value).texts) == ("--read-as", FILMS)


@pytest.mark.parametrize("value", ["body", "txet: a", "text: [", "header: maybe", "{a}: b"])
def test_a_flag_that_cannot_be_used_is_refused(tmp_path, value):
    with pytest.raises(UsageError, match="--read-as cannot be used"):
        from_file(write(tmp_path, "", "tn"), NAMED, value)
