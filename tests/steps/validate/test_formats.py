"""Scores on the files that each task's data usually comes in."""

import json
import sys

import pyarrow
import pytest
from pyarrow import parquet

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from tests.around import attached
from tests.checkpoints import HF, exported
from tests.steps.validate.toys import failed, table_of, table_titled
from tests.tokenizing import open_text_model

TAGS = table_of(3, cat=[0, 1, 0], dog=[0, 0, 1], home=[0, 1, 0])


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def scores(findings):
    every = [findings.details["metric"], *findings.details["other_metrics"]]
    return {each["name"]: pytest.approx((each["source"], each["model"])) for each in every}


@pytest.fixture
def tagger(bench):
    """Misses "home", where its source does not."""
    return bench.int8("token-classification", TAGS, TAGS + table_of(3, home=[2, 0, 0]), ["O", "B-X", "I-X"])


@pytest.fixture
def reader(bench):
    """Answers "cat" or "dog", but only its source does so with "home"."""
    table = table_of(2, cat=[9, 9], dog=[9, 9], home=[9, 9], **{"[CLS]": [5, 5]})
    return bench.int8("question-answering", table, table - table_of(2, home=[8, 8]))


@pytest.fixture
def extractor(bench):
    """Finds "cat" whatever it is asked. Its source finds "home" too."""
    table = table_of(2, cat=[9, 9], home=[9, 9]) - 4
    return bench.int8("information-extraction", table, table - table_of(2, home=[9, 9]))


@pytest.mark.parametrize("gap", [" ", "\t", " \t "])
def test_a_tagger_on_conll(bench, tagger, gap):
    text = "-DOCSTART- -X- O\n\nplaying V O\ncats N B-X\ndog N I-X\n\n\n# S O\nhome N B-X\n".replace(" ", gap)
    findings = bench.validate(tagger, data=bench.data("a.conll", f"# sent_id = 1\n{text}"))
    assert scores(findings) == {"entity_f1": (1, 2 / 3), "accuracy": (1, 4 / 5)}
    assert table_titled(findings, "By class") == [["X", "2", "1.0000", "0.5000", "0.6667", "1.0000"]]


@pytest.mark.parametrize(
    ("column", "span"),
    [
        ("label", lambda start, end: [start, end, "X"]),
        ("spans", lambda start, end: {"start": start, "end": end, "label": "x"}),
        ("entities", lambda start, end: {"id": 1, "start_offset": start, "end_offset": end, "label": "X"}),
    ],
)
def test_a_tagger_on_character_spans(bench, tagger, column, span):
    rows = [("😀 Cats  dog, ran", [span(2, 11)]), ("ran home ", [span(3, 9)]), ("ran", [])]
    data = bench.data("a.jsonl", lines(*({"text": text, column: spans} for text, spans in rows)))
    assert scores(bench.validate(tagger, data=data)) == {"entity_f1": (1, 2 / 3)}


def squad(*rows):
    paragraphs = [
        {"context": context, "qas": [{"question": "was it", "answers": [{"text": each} for each in answers]}]}
        for context, answers in rows
    ]
    return json.dumps({"data": [{"title": "t", "paragraphs": paragraphs}]})


ANSWERED = [("the Cats sat", ["sat", "The cats."]), ("a small dog ran", ["small dog"]), ("go home", ["home"])]


@pytest.mark.parametrize("attached", [None, {}, {"max_length": 32, "stride": 4}])
def test_squad_1_always_has_an_answer(bench, reader, attached):
    if attached is not None:
        reader = run_step(attach_tokenizer, bench.folder, reader, pairs=True, **attached).artifact
    findings = bench.validate(reader, data=bench.data("a.json", squad(*ANSWERED)))
    assert scores(findings) == {"f1": (8 / 9, 8 / 9), "exact_match": (2 / 3, 2 / 3)}


def test_squad_2_may_have_none(bench, reader):
    data = bench.data("a.json", squad(*ANSWERED, ("we ran", [])))
    findings = bench.validate(reader, data=data, metric="exact_match", max_drop=0.2)
    assert scores(findings) == {"f1": (11 / 12, 8 / 12), "exact_match": (3 / 4, 2 / 4)}
    assert "drop in exact_match" in failed(findings)
    assert table_titled(findings, "Worst inputs")[0][0].startswith("question 3: ")


def test_questions_in_parquet_as_the_hub_has_them(bench, reader):
    rows = [
        {"id": "a", "context": context, "question": "was it", "answers": {"text": texts, "answer_start": [0]}}
        for context, texts in ANSWERED
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), bench.folder / "a.parquet")
    assert scores(bench.validate(reader, data=bench.folder / "a.parquet"))["f1"] == (8 / 9, 8 / 9)


def from_datasets(path, feature, **columns):
    """As that library saves a table whose last column is of classes."""
    about = {"info": {"features": {[*columns][-1]: feature}}}
    parquet.write_table(pyarrow.table(columns, metadata={"huggingface": json.dumps(about)}), path)
    return path


def test_a_data_sets_numbers_are_read_by_the_names_that_it_gives_them(bench, tagger):
    path, tags = bench.folder / "a.parquet", {"names": ["O", "I-X", "B-X"], "_type": "ClassLabel"}
    data = from_datasets(path, {"feature": tags, "_type": "List"}, tokens=[["cat", "dog"]], ner_tags=[[2, 1]])
    assert scores(bench.validate(tagger, data=data))["accuracy"] == (1, 1)

    classifier = bench.toy("text-classification", table_of(2, good=[0, 1], bad=[1, 0]), ["NEG", "POS"])
    for names, numbers in ((["pos", "neg"], [0, 1]), (["no", "yes"], [1, 0]), (["no", "pos"], [1, 0])):
        data = from_datasets(
            path, {"names": names, "_type": "ClassLabel"}, text=["good", "bad"], label=numbers
        )
        assert scores(bench.validate(classifier, data=data))["accuracy"] == (1, 1)


def test_the_last_word_is_tagged_where_no_token_closes_a_text(bench):
    model = attached(bench.folder, exported(bench.folder, HF["llama-token"]))
    tag = model.info.labels[open_text_model(model.path)(["the"])["logits"][0, -1].argmax()]
    assert tag != "O"
    assert scores(bench.validate(model, data=bench.data("a.conll", f"the {tag}\n")))["accuracy"] == (1, 1)


def test_parquet_needs_its_extra(bench, reader, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(StepError, match="`parquet` extra"):
        bench.validate(reader, data=bench.data("a.parquet", "PAR1"))


def entity(number, start, end, label):
    return {"id": number, "start_offset": start, "end_offset": end, "label": label}


def test_uie_is_asked_for_each_type_and_relation_in_doccanos_export(bench, extractor):
    first = {
        "text": "cat ran home",
        "entities": [entity(1, 0, 3, "pet"), entity(2, 8, 12, "place")],
        "relations": [{"id": 9, "from_id": 1, "to_id": 2, "type": "goal"}],
    }
    second = {"text": "the cat", "entities": [entity(3, 4, 7, "pet")], "relations": []}
    findings = bench.validate(extractor, data=bench.data("a.jsonl", lines(first, second)))
    # Three prompts about each text, and four right answers. The source gives nine, and the model six.
    assert scores(findings) == {"entity_f1": (2 * 4 / (4 + 9), 2 * 2 / (4 + 6))}
    assert (findings.details["inputs"], findings.details["metric"]["examples"]) == (6, 2)
    assert [row[:2] for row in table_titled(findings, "By class")] == [
        ["goal", "1"],
        ["pet", "2"],
        ["place", "1"],
    ]
    assert any("goal of cat | cat ran home" in row[0] for row in table_titled(findings, "Worst inputs"))


def test_uie_on_doccanos_export_without_relations(bench, extractor):
    data = bench.data("a.jsonl", lines({"id": 1, "data": "cat ran home", "label": [[8, 12, "place"]]}))
    assert scores(bench.validate(extractor, data=data)) == {"entity_f1": (2 / 3, 0)}


@pytest.mark.parametrize(
    ("model", "name", "content", "message"),
    [
        ("tagger", "a.conll", "cat B-X\ndog\nran O\n", r"a.conll:2 has 1 column, and most lines have 2"),
        ("tagger", "a.conll", "\n", "has no rows"),
        ("tagger", "a.conll", "ran O\n\ncat B-Q\n", "line 3: the label 'B-Q' is not one of the model's"),
        ("tagger", "a.jsonl", lines({"text": "cat", "label": [[0, 9, "X"]]}), "line 1: .* is not a span"),
        ("tagger", "a.jsonl", lines({"text": "cat", "label": [[0, 3, "Q"]]}), "the type 'Q' is not one"),
        ("reader", "a.json", '{"data": [{"title": "t"}]}', "lacks a key 'paragraphs'"),
        ("reader", "a.json", squad(("the cat", ["cat"]), ("", [])), "question 2, has no text"),
        (
            "tagger",
            "a.jsonl",
            lines({"text": "😀 cat ran", "spans": [{"start": 3, "end": 6, "label": "X", "text": "cat"}]}),
            "the span of 'cat' has the offsets of 'at '",
        ),
        ("reader", "a.json", "[1]", "not laid out as SQuAD is"),
        ("reader", "a.csv", "question,context,answers\nis it,the cat,['cat']\n", "a list in a text"),
        ("reader", "a.parquet", "question,context\n", "cannot read .* as a Parquet file"),
        (
            "extractor",
            "a.jsonl",
            lines({"text": "cat", "entities": [entity(1, 0, 3, "pet")], "relations": [{"from_id": 5}]}),
            "line 1: a relation needs",
        ),
    ],
)
def test_a_fault_in_a_file_is_named(bench, request, model, name, content, message):
    with pytest.raises(StepError, match=message):
        bench.validate(request.getfixturevalue(model), data=bench.data(name, content), max_drop=0)
