"""Each kind of head is judged by the decision that its user makes."""

import json

import numpy as np
import pytest

from engine import StepError
from tests.steps.validate.toys import VOCABULARY, failed, graph, lookup, noise, table_of, table_titled

CLASSIFIER = "text-classification"
TOPICS = ["pets", "home life", "art"]
MULTI_LABEL = table_of(3, cat=[30, -3, -30], mat=[30, 3, -30], film=[-30, -30, 30], it=[-9, -9, -9])


def multi_label(bench, changed, **more):
    return bench.int8(
        CLASSIFIER, MULTI_LABEL, changed, TOPICS, problem_type="multi_label_classification", **more
    )


def ending_in(op):
    return lambda text: text.replace("logits = Identity", f"logits = {op}")


@pytest.mark.parametrize("op", ["Identity", "Sigmoid"])
def test_a_multi_label_model_must_keep_every_label(bench, op):
    model = multi_label(bench, MULTI_LABEL + table_of(3, mat=[0, -5, 0]), edit=ending_in(op))
    findings = bench.validate(model, data=bench.data("a.txt", "cat\nmat\nfilm\n"), min_cosine=-1)
    assert failed(findings) == ["label agreement, near ties aside"]
    assert table_titled(findings, "Changed answers") == [["line 2: mat", "home life", "not home life"]]


def test_a_multi_label_model_may_change_its_top_label(bench):
    model = multi_label(bench, MULTI_LABEL + table_of(3, mat=[0, 29, 0]))
    assert failed(bench.validate(model, data=bench.data("a.txt", "mat\n"), min_cosine=-1)) == []


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("a.jsonl", [["pets"], ["pets", "home life"], ["pets", "art"], []]),
        ("a.jsonl", [[0], [0, 1], [0, 2], []]),
        ("a.jsonl", [[1, 0, 0], [1, 1, 0], [1, 0, 1], [0, 0, 0]]),
        ("a.tsv", ["pets", "Pets, home life", "pets|art", ""]),
        ("a.tsv", ["['pets']", "['pets', 'home life']", "['pets', 'art']", "[]"]),
        ("a.tsv", ["1 0 0", "1 1 0", "1 0 1", "0 0 0"]),
    ],
)
def test_a_multi_label_model_is_scored_on_sets_of_labels(bench, name, cells):
    rows = [("text", "labels"), *zip(["cat", "mat", "film", "it"], cells, strict=True)]
    as_json = (json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
    data = bench.data(name, "\n".join(as_json if name == "a.jsonl" else map("\t".join, rows)))
    model = multi_label(bench, MULTI_LABEL)
    # All four labels that it gives are right, and it misses one.
    score = bench.validate(model, data=data).details["metric"]
    assert (score["name"], score["model"]) == ("f1", pytest.approx(8 / 9))
    assert bench.validate(model, data=data, metric="accuracy").details["metric"]["model"] == 0.75


@pytest.mark.parametrize(("change", "gates"), [([0, 1.1], ["rank correlation"]), ([0.9, 0], [])])
def test_each_target_of_a_regression_keeps_its_order(bench, change, gates):
    table = table_of(2, cat=[10, 20], dog=[11, 21], mat=[22, 22.1], film=[23, 23])
    changed = table + table_of(2, cat=change, mat=[0.9, 0])
    model = bench.int8(CLASSIFIER, table, changed, problem_type="regression")
    findings = bench.validate(model, data=bench.data("a.txt", "cat\ndog\nmat\nfilm\n"))
    assert (failed(findings), findings.details["agreement"]["measure"]) == (gates, "rank correlation")


@pytest.mark.parametrize(("margin", "is_tie"), [(0.6, True), (0.8, False)])
@pytest.mark.parametrize("op", ["Identity", "Softmax", "LogSoftmax"])
def test_a_near_tie_is_the_same_after_a_softmax(bench, op, margin, is_tie):
    table = table_of(2, good=[0, 9], film=[margin, 0])
    model = bench.int8(CLASSIFIER, table, table + table_of(2, film=[0, 1]), edit=ending_in(op))
    findings = bench.validate(model, data=bench.data("a.txt", "good\nfilm\n"), min_cosine=-1)
    assert failed(findings) == ([] if is_tie else ["label agreement, near ties aside"])


def undeclared(proto):
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    return proto


@pytest.mark.parametrize(
    ("task", "width", "shape", "measure"),
    [
        (CLASSIFIER, 3, ["batch", 3], "label agreement"),
        (CLASSIFIER, 1, ["batch", 1], "rank correlation"),
        ("token-classification", 3, ["batch", "sequence", 3], "label agreement"),
        ("question-answering", 2, ["batch", "sequence"], "span agreement"),
    ],
)
@pytest.mark.parametrize("is_declared", [False, True], ids=["no shape", "a named width"])
def test_a_shape_that_the_file_leaves_open_is_measured(bench, task, width, shape, measure, is_declared):
    proto = lookup(task, noise(width), lambda text: text.replace(f"{width}] logits", "width] logits"))
    model = bench.load(proto if is_declared else undeclared(proto), tokenizer=VOCABULARY)
    assert (model.info.task, model.info.outputs[0].shape) == (task, shape)
    findings = bench.validate(model)
    assert (failed(findings), findings.details["agreement"]["measure"]) == ([], measure)


def test_a_model_of_unknown_task_and_shape_is_scored_by_what_it_gives(bench):
    model = bench.load(undeclared(graph("(float[batch, 3] x) => (float[batch, 3] y) { y = Neg(x) }")))
    np.savez(bench.folder / "a.npz", x=-np.eye(3) * 2, labels=[0, 1, 1])
    score = bench.validate(model, data=bench.folder / "a.npz", max_drop=0).details["metric"]
    assert (score["name"], score["model"]) == ("accuracy", pytest.approx(2 / 3))


def test_a_map_of_scores_is_not_taken_for_labels(bench):
    model = bench.load(graph("(float[batch, 3, 4, 4] x) => (float[batch, 3, 4, 4] y) { y = Neg(x) }"))
    with pytest.raises(StepError, match="min_agreement does not apply"):
        bench.validate(model, min_agreement=0.9)


def test_an_agreement_that_was_asked_for_is_never_skipped(bench):
    model, data = bench.toy(CLASSIFIER, noise(1)), bench.data("a.tsv", "it\tcat\n")
    findings = bench.validate(model, data=data)
    assert (failed(findings), any("agreement was not measured" in note for note in findings.notes)) == (
        [],
        True,
    )
    with pytest.raises(StepError, match="min_agreement cannot be measured"):
        bench.validate(model, data=data, min_agreement=0.9)


@pytest.mark.parametrize(
    ("tokens", "task"),
    [
        ("gate = Sigmoid(raw) tokens = Mul(raw, gate)", "question-answering"),
        ("tokens = Sigmoid(raw)", "information-extraction"),
    ],
)
def test_only_a_sigmoid_at_the_end_makes_probabilities(bench, tokens, task):
    def edit(text):
        text = text.replace("tokens = Gather(table, input_ids)", f"raw = Gather(table, input_ids) {tokens}")
        return text.replace("start_logits", "a").replace("end_logits", "b")

    assert bench.load(lookup("question-answering", noise(2), edit)).info.task == task


def test_an_unknown_first_output_is_taken_for_labels_only_when_the_recipe_asks(bench):
    def model(*outputs, task=None):
        listed = ", ".join(f"float[batch, 3] {name}" for name in outputs)
        proto = graph(f"(float[batch, 3] x) => ({listed}) {{ y = Neg(x) z = Abs(x) }}")
        return bench.after(bench.load(proto, roles={"z": "pooler_output"}), task=task)

    unknown = model("y", "z")
    assert "agreement" not in bench.validate(unknown, stages=False).details
    assert bench.validate(unknown, min_agreement=0.9, stages=False).details["agreement"]["value"] == 1
    for known in (model("z", "y"), model("y", "z", task="feature-extraction")):
        with pytest.raises(StepError, match="min_agreement does not apply"):
            bench.validate(known, min_agreement=0.9)
