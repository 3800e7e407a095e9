"""The right answers come from the logits that transformers gave for the fixtures."""

import csv
import json
import shutil

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

from engine.commands import UsageError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.commands.opening import with_problem_type
from steps.commands.releases.answers import answer
from steps.commands.releases.outputs import compare_outputs
from steps.samples import Texts
from tests.checkpoints import HF, copied, expected, exported
from tests.steps.commands.releases.test_answers import released, softmax

SOURCE = HF["distilbert-sequence"]
STORED = expected(SOURCE)
LOGITS, TEXTS, PAIRS = STORED["logits"], STORED["text"].tolist(), STORED["text_pair"].tolist()
NAMES = list(json.loads((SOURCE / "config.json").read_text())["id2label"].values())
BEST = [NAMES[index] for index in LOGITS.argmax(axis=1)]
MULTI = "multi_label_classification"


def retrained(folder, rows, names, source=SOURCE, sign=1, **config):
    """A copy whose classifier has those rows of the original's, under `names`."""
    copy = copied(source, folder)
    weights = load_file(copy / "model.safetensors")
    weights |= {name: sign * weights[name][rows] for name in ("classifier.weight", "classifier.bias")}
    save_file(weights, copy / "model.safetensors", {"format": "pt"})
    config |= {"id2label": dict(enumerate(names)), "label2id": {name: i for i, name in enumerate(names)}}
    (copy / "config.json").write_text(json.dumps(json.loads((copy / "config.json").read_text()) | config))
    return copy


def model(folder, *arguments, **options):
    return released(folder, exported(folder, retrained(folder, *arguments, **options)))


def labelled(labels=BEST):
    return Texts(TEXTS, PAIRS, labels, list(range(1, len(TEXTS) + 1)))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return released(folder, exported(folder, SOURCE))


def test_reordered_labels_are_matched_by_name(tmp_path, original):
    new = model(tmp_path, [1, 2, 0], [NAMES[index].swapcase() for index in (1, 2, 0)])
    for labels in (BEST, [str([1, 2, 0].index(index)) for index in LOGITS.argmax(axis=1)]):
        found = compare_outputs(original, new, labelled(labels))
        assert found["answers"] == {"compared": len(TEXTS), "changed": 0, "changes": []}
        assert found["scores"]["accuracy"] == [1, 1]
        assert found["measured"]["logits"]["max_difference"] < 1e-5


def test_a_dropped_label_is_never_given(tmp_path, original):
    kept = [index for index, name in enumerate(NAMES) if name != BEST[0]]
    found = compare_outputs(original, model(tmp_path, kept, [NAMES[index] for index in kept]), labelled())
    assert found["answers"]["changed"] == BEST.count(BEST[0])
    assert found["scores"]["accuracy"] == [1, pytest.approx(1 - BEST.count(BEST[0]) / len(BEST))]
    assert f"gone: {BEST[0]}" in found["notes"][0]
    assert found["other_shape"] == ["logits"]


@pytest.mark.parametrize("names", [["LABEL_0", "LABEL_1", "LABEL_2"], ["x", "y", "z"]])
def test_labels_with_no_name_in_common_go_by_position(original, names):
    found = compare_outputs(original.with_entry(labels=names), original, labelled())
    assert (found["answers"]["changed"], found["scores"]["accuracy"]) == (0, [1, 1])
    assert "by position" in found["notes"][0]


def test_labels_that_cannot_be_read_are_not_dropped_unsaid(original):
    found = compare_outputs(original, original, labelled(["other", *BEST[1:]]))
    assert "scores" not in found
    assert "line 1" in found["notes"][0]


def test_a_multi_label_model_decides_each_label(tmp_path, original):
    old, new = (
        original.with_entry(problem_type=MULTI),
        model(tmp_path, [0, 1, 2], NAMES, sign=-1, problem_type=MULTI),
    )
    truth = [[name for name, logit in zip(NAMES, row, strict=True) if logit > 0] for row in LOGITS]
    found = compare_outputs(old, new, labelled(truth))
    assert found["scores"]["accuracy"] == [1, 0]
    lost = {change["old"]: change["count"] for change in found["answers"]["changes"]}
    assert [lost.get(name, 0) for name in NAMES] == (LOGITS > 0).sum(axis=0).tolist()


def test_rerankers_are_compared_by_their_order(tmp_path):
    old, new = model(tmp_path / "old", [0], ["LABEL_0"]), model(tmp_path / "new", [0], ["LABEL_0"], sign=-1)
    found = compare_outputs(old, new, labelled(LOGITS[:, 0].tolist()))
    assert found["rank_correlation"] == pytest.approx(-1)
    assert found["scores"] == {"spearman": pytest.approx([1, -1])}


def test_taggers_are_compared_tag_by_tag(tmp_path):
    source = HF["bert-token"]
    core = exported(tmp_path, source)
    old = released(tmp_path, run_step(attach_tokenizer, tmp_path, core).artifact)
    names, data = old.info.labels, Texts(expected(source)["text"].tolist())
    order = list(range(len(names)))[::-1]
    same = model(tmp_path / "same", order, names[::-1], source)
    assert compare_outputs(old, same, data)["answers"]["changed"] == 0
    opposite = model(tmp_path / "opposite", order, names[::-1], source, sign=-1)
    assert compare_outputs(old, opposite, data)["answers"]["changed"] == sum(map(bool, data.texts))


def test_the_command_counts_flips_that_only_the_names_cause(project):
    swapped = [*NAMES[1:], NAMES[0]]
    for name, labels in {"old": NAMES, "new": swapped}.items():
        source = retrained(project / name, [0, 1, 2], labels)
        steps = [{"uses": "load", "with": {"source": str(source)}}, {"uses": "export"}]
        project.write(f"{name}.yaml", json.dumps({"version": 1, "steps": steps}))
    project.run("old.yaml", "new.yaml")
    with (project / "dev.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "text_pair", "label"), *zip(TEXTS, PAIRS, BEST, strict=True)])
    ran = project.engine("diff", "dist/old", "dist/new", "--file", "dev.csv")
    assert f"{len(TEXTS)} of {len(TEXTS)} texts get another answer" in ran.stdout
    assert f"{BEST.count(BEST[0])} from {BEST[0]} to {swapped[NAMES.index(BEST[0])]}" in ran.stdout
    assert "accuracy on the file's labels goes from 1.0000 to 0.0000" in ran.stdout
    assert "no `problem_type`" in ran.stderr

    ran = project.engine("infer", "dist/old", "--pair", PAIRS[0], "--multi-label", "--json", "--", TEXTS[0])
    assert ran.json["results"][0]["labels"][0]["score"] == pytest.approx(sigmoid(LOGITS[0].max()), abs=1e-5)
    assert ran.stderr == ""


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


@pytest.mark.parametrize(("op", "right"), [("Sigmoid", sigmoid), ("Softmax", softmax)])
def test_a_graph_that_gives_chances_gets_no_second_activation(tmp_path, original, op, right):
    shutil.copytree(original.release, tmp_path / "release")
    graph = onnx.load(tmp_path / "release/model.onnx")
    next(node for node in graph.graph.node if "logits" in node.output).output[0] = "before"
    tail = f"""tail () => () {{
        chances = {op}(before)
        one = Constant<value = float {{1}}>()
        zero = Constant<value = float {{0}}>()
        scaled = Mul(chances, one)
        logits = Add(scaled, zero)
    }}"""  # With the scale that paddle2onnx leaves.
    graph.graph.node.extend(onnx.parser.parse_graph(tail).node)
    (tmp_path / "release/model.onnx").unlink()
    onnx.save(graph, tmp_path / "release/model.onnx")
    ending = type(original)(tmp_path / "release", "model", original.entry)
    for row, logits in zip(ending.rows(TEXTS, PAIRS), LOGITS, strict=True):
        scores = {found["label"]: found["score"] for found in answer(ending, row)["labels"]}
        assert scores == pytest.approx(dict(zip(NAMES, right(logits), strict=True)), abs=2e-5)


def test_what_is_assumed_of_a_silent_classifier_is_said(original, capsys):
    with_problem_type([original], False)
    assert "with a softmax. If several apply, give --multi-label" in capsys.readouterr().err
    old, _ = with_problem_type([original, original.with_entry(problem_type=MULTI)], False)
    assert old.info.problem_type == MULTI
    assert "as in the other release" in capsys.readouterr().err
    with pytest.raises(UsageError, match="is a model for regression"):
        with_problem_type([original.with_entry(problem_type="regression")], True)
