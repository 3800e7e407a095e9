import json

import pytest
from pydantic import ValidationError

from engine import StepError
from steps.tasks.parts import labels, metrics
from tests.steps.validate.toys import failed, table_of, table_titled

SENTIMENT = table_of(2, good=[0, 9], bad=[9, 0], slow=[0.1, 0])


@pytest.fixture
def classifier(bench):
    """Takes "slow" for positive, where its source does not."""
    changed = SENTIMENT + table_of(2, slow=[0, 0.2])
    return bench.int8("text-classification", SENTIMENT, changed, ["NEGATIVE", "POSITIVE"])


@pytest.mark.parametrize(
    ("no", "yes"), [("0", "1"), ("negative", "Positive"), ("0.0", "1.0"), ("FALSE", "TRUE")]
)
def test_max_drop_gates_the_loss_of_accuracy(bench, classifier, no, yes):
    data = bench.data("a.tsv", f"a very good film\t{yes}\nbad\t{no}\nslow\t{no}\nnot bad\t{yes}\n")
    findings = bench.validate(classifier, data=data, max_drop=0.2)
    scores = {"name": "accuracy", "source": 0.75, "model": 0.5, "drop": 0.25}
    assert findings.details["metric"] == scores | {"interval": [0, 0.75], "examples": 4, "enough_data": False}
    assert failed(findings) == ["drop in accuracy"]
    assert failed(bench.validate(classifier, data=data, max_drop=0.25)) == []


def test_min_score_catches_what_source_and_model_share(bench):
    model = bench.toy("text-classification", SENTIMENT, ["POSITIVE", "NEGATIVE"])
    data = bench.data("a.tsv", "good\tpositive\nbad\tnegative\nslow\tpositive\nbad film\tnegative\n")
    findings = bench.validate(model, data=data, max_drop=0, min_score=0.3)
    assert (failed(findings), "lost_at" in findings.details) == (["accuracy"], False)
    assert failed(bench.validate(model, data=data, min_score=0.25)) == []


def test_f1_of_two_classes_is_the_positive_ones(bench, classifier):
    data = bench.data("a.tsv", "good\t1\nbad\t0\nslow\t0\nnot bad\t1\n")
    score = bench.validate(classifier, data=data, metric="f1").details["metric"]
    assert (score["source"], score["model"]) == pytest.approx((2 / 3, 1 / 2))


def test_embeddings_are_scored_by_the_cosines_of_pairs(bench):
    table = table_of(2, cat=[1, 0], dog=[3, 1], mat=[1, 1], film=[0, 1])
    data = bench.data("a.csv", "cat;film;0,5\ncat;dog;4,75\ncat;mat;5\n")
    score = bench.validate(bench.toy("sentence-embedding", table), data=data).details["metric"]
    assert (score["name"], score["model"]) == ("spearman", pytest.approx(0.5))


def test_the_embedding_is_scored_though_token_vectors_come_first(bench):
    def with_other_tokens(text):
        text = text.replace("=> (", "=> (float[batch, sequence, 2] last_hidden_state, ")
        return text.replace("embedding = Identity", "last_hidden_state = Sign(tokens) embedding = Identity")

    table = table_of(2, cat=[1, 0], dog=[3, 1], mat=[1, 3], film=[0, 1])
    model = bench.toy("sentence-embedding", table, edit=with_other_tokens)
    data = bench.data("a.csv", "cat,film,0\ncat,mat,1\ncat,dog,2\n")
    assert bench.validate(model, data=data).details["metric"]["model"] == pytest.approx(1)


def test_entities_are_read_from_each_words_first_token(bench):
    table = table_of(3, cat=[0, 1, 0], dog=[0, 0, 1], home=[0, 1, 0])
    model = bench.int8(
        "token-classification", table, table + table_of(3, home=[2, 0, 0]), ["O", "B-X", "I-X"]
    )
    rows = [
        {"tokens": ["playing", "cats", "dog", "ran"], "ner_tags": ["O", "B-X", "I-X", "O"]},
        {"tokens": ["xyz", "home"], "ner_tags": ["O", "B-X"]},
    ]
    score = bench.validate(model, data=bench.data("a.jsonl", "\n".join(map(json.dumps, rows)))).details[
        "metric"
    ]
    assert (score["name"], score["source"], score["model"]) == ("entity_f1", 1, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("good\t1\nbad\t2\n", {"max_drop": 0}, "line 2: the label '2' is not one of the model's"),
        ("good\t1\nbad\t\n", {"max_drop": 0}, "line 2: the label ''"),
        ("good\nbad\n", {"max_drop": 0}, "no column that is known to hold labels"),
        ("good\t1\nbad\t0\n", {"metric": "spearman"}, "Use one of: accuracy, f1, macro_f1"),
    ],
)
def test_a_score_that_was_asked_for_is_never_skipped(bench, classifier, content, options, message):
    with pytest.raises(StepError, match=message):
        bench.validate(classifier, data=bench.data("a.tsv", content), **options)


def test_labels_in_doubt_are_mentioned_and_stop_a_score_that_was_asked_for(bench, classifier):
    data = bench.data("a.csv", "text,seen,gold\ngood,0,1\nbad,1,0\n")
    assert any("`label: gold`" in note for note in bench.validate(classifier, data=data).notes)
    with pytest.raises(StepError, match="csv, label: gold}"):
        bench.validate(classifier, data=data, max_drop=0)


def test_a_column_that_only_looked_like_labels_is_mentioned(bench, classifier):
    findings = bench.validate(classifier, data=bench.data("a.tsv", "good\t17\nbad\t18\n"))
    assert "metric" not in findings.details
    assert any(note.startswith("Nothing was scored") for note in findings.notes)


@pytest.mark.parametrize("option", ["max_drop", "min_score"])
def test_a_metric_without_data_is_refused_before_any_work(bench, option):
    with pytest.raises(ValidationError, match="need labels"):
        bench.validate(None, **{option: 0})


def test_labels_that_are_the_models_names_are_not_taken_for_indexes():
    assert labels.classes(["1", "2"], ["1", "2", "3"], 3, str) == [0, 1]


def test_labels_match_however_their_letters_are_encoded():
    assert labels.classes(["ne\u0301gatif", "\uff2f\uff2b"], ["ok", "n\xe9gatif"], 2, str) == [1, 0]


def test_a_comma_that_may_mark_thousands_is_not_guessed_at():
    assert labels.scores(["2,615", "4,5"], str) == [2.615, 4.5]
    with pytest.raises(StepError, match="decimals or thousands"):
        labels.scores(["2,615", "900"], str)


def test_spearman_shares_ranks_between_ties():
    # The example in the documentation of scipy.stats.spearmanr.
    assert metrics.spearman([1, 2, 3, 4, 5], [5, 6, 7, 8, 7]) == pytest.approx(0.8207826816681233)


@pytest.mark.parametrize(("copies", "is_enough"), [(5, False), (100, True)])
def test_the_report_says_when_the_data_is_too_small_to_tell(bench, classifier, copies, is_enough):
    data = bench.data("a.tsv", "text\tlabel\n" + "good\t1\nbad\t0\nslow\t0\nnot bad\t1\n" * copies)
    findings = bench.validate(classifier, data=data, max_drop=0.33, min_agreement=0)
    assert (failed(findings), findings.details["metric"]["enough_data"]) == ([], is_enough)
    assert any("too small to tell" in note for note in findings.notes) != is_enough


@pytest.mark.parametrize(
    ("limit", "ending"),
    [(0.005, "would not show. That limit takes at least 600 examples."), (0, "would not show.")],
)
def test_no_drop_on_a_few_rows_is_not_shown_as_a_certain_one(bench, classifier, limit, ending):
    data = bench.data("a.tsv", "text\tlabel\ngood\t1\nbad\t0\nbad film\t0\nnot bad\t1\n")
    [note] = [n for n in bench.validate(classifier, data=data, max_drop=limit).notes if "too small" in n]
    assert note.endswith(f"over 4 examples it is 0.0000, but a rarer fault {ending}")


def test_every_metric_and_class_is_reported_and_the_chosen_one_gated(bench, classifier):
    data = bench.data("a.tsv", "good\t1\nbad\t0\nslow\t0\nbad film\t0\n")
    findings = bench.validate(classifier, data=data, metric="macro_f1", max_drop=0.26)
    assert failed(findings) == ["drop in macro_f1"]
    assert [(row[0], row[2]) for row in table_titled(findings, "Score")] == [
        ("macro_f1", "0.7333"),
        ("accuracy", "0.7500"),
        ("f1", "0.6667"),
        ("micro_f1", "0.7500"),
    ]
    assert table_titled(findings, "By class") == [
        ["NEGATIVE", "3", "1.0000", "0.6667", "0.8000", "1.0000"],
        ["POSITIVE", "1", "0.5000", "1.0000", "0.6667", "1.0000"],
    ]


def test_a_step_is_blamed_for_a_min_score_that_the_source_reaches(bench, classifier):
    data = bench.data("a.tsv", "good\t1\nbad\t0\nslow\t0\nbad film\t0\n")
    findings = bench.validate(classifier, data=data, min_score=1)
    assert (failed(findings), findings.details["lost_at"]) == (["accuracy"], "quantize")
    assert "The source scores 1.0000." in findings.failed_gates[0].hint


def test_a_drop_that_the_source_has_no_room_for_is_said_to_mean_nothing(bench, classifier):
    for classes, is_noted in (("01", True), ("10", False)):
        data = bench.data("a.tsv", "good\t{}\nbad\t{}\n".format(*classes))
        notes = bench.validate(classifier, data=data, max_drop=0.01).notes
        assert any(note.startswith("The source scores only 0.0000") for note in notes) == is_noted


def test_a_class_that_only_the_model_gives_scores_nothing_in_the_source(bench, classifier):
    data = bench.data("a.tsv", "text\tlabel\nbad\t0\nslow\t0\n")
    classes = bench.validate(classifier, data=data).details["classes"]
    assert classes["POSITIVE"]["source"] == {"precision": 0, "recall": 0, "f1": 0, "support": 0}


def test_max_drop_holds_beside_min_score(bench, classifier):
    data = bench.data("a.tsv", "text\tlabel\nbad\t0\nslow\t0\n")
    assert failed(bench.validate(classifier, data=data, max_drop=0.1, min_score=0.5)) == ["drop in accuracy"]
