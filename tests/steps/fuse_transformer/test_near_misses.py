"""Graphs that almost are a plain encoder. Each is fused rightly, or refused with the reason."""

import dataclasses

import numpy as np
import onnx_ir as ir
import pytest

from engine import StepError
from steps.lift import layers
from tests.steps.fuse_transformer import edits
from tests.steps.fuse_transformer.edits import edited
from tests.steps.fuse_transformer.support import MASKS, artifact, assert_same, feeds, flags, fuse, runner

BATCHES = [*map(flags, MASKS.values()), flags(["1" * 24, "1" * 20 + "0000"])]
HANDLED = {
    "a causal mask": (lambda: "causal-features-eager-17", True, None),
    "another scale": (lambda: edited(edits.scale_scores(2.5)), True, None),
    "a sliding window": (lambda: edited(edits.sliding_window), True, None),
    "a second thing to hide": (lambda: edited(edits.also_hide_id_7), True, None),
    "a guard against NaN": (lambda: edited(edits.guard_against_nan), True, None),
    "one projection for all three": (lambda: edited(edits.one_projection), True, None),
    "flat tokens": (lambda: edited(edits.flat_norms), True, None),
    "a constant task row": (lambda: edited(edits.constant_task_row), True, None),
    "silu": (lambda: edited(edits.silu, "relu-mean-sdpa-17"), True, None),
    "other embeddings": (lambda: edited(edits.scaled_embeddings), True, "embeddings stay as they are"),
    "no mask": (lambda: edited(edits.drop_mask), False, "No input hides padding"),
    "a mask that only dampens": (lambda: edited(edits.weak_mask), False, "No input hides padding"),
    "a mean with no mask": (
        lambda: "bert-plainmean-eager-17",
        False,
        '"embedding" depends on padded positions',
    ),
    "a label from such a mean": (
        lambda: edited(edits.label_from_plain_mean, "bert-plainmean-eager-17"),
        False,
        "depends on padded",
    ),
    "tiny probabilities": (lambda: edited(edits.rare_tags), True, None),
    "tiny outputs that read padding": (
        lambda: edited(edits.small_sums_from_the_end),
        False,
        "depends on padded",
    ),
    "a head on the last position": (lambda: edited(edits.read_last_position), False, "depends on padded"),
}
REFUSED = {
    "pre-LayerNorm": (lambda: "prenorm-features-eager-17", 0, "pre-LayerNorm"),
    "scores from relative keys": (lambda: "relativekey-features-eager-17", 0, "a second term"),
    "attention weights as an output": (lambda: "bert-maps-eager-17", 1, '"map" is an output of the model'),
    "a scale that grows with the length": (
        lambda: edited(edits.scale_by_length),
        1,
        "change with the input's",
    ),
    "softmax over the queries": (lambda: edited(edits.softmax_over_queries), 1, "does not run over the keys"),
    "shuffled heads": (lambda: edited(edits.heads_not_merged), 1, "not put back side by side"),
    "a head that reads inside a layer": (lambda: edited(edits.read_inside_a_layer), 1, "outside the layer"),
    "capped scores": (lambda: edited(edits.capped_scores), 1, "Tanh .*: expected the product of the queries"),
    "a clipped gelu": (lambda: edited(edits.clipped_activation), 1, "the activation is none of"),
}


def assert_equivalent(source, fused):
    before, after = runner(source), runner(fused)
    for real in BATCHES:
        inputs = feeds(source, real)
        assert_same(before(inputs), after(inputs), real, rows=real[:, 0])


@pytest.mark.parametrize("layout", ["packed", "standard"])
@pytest.mark.parametrize("case", HANDLED)
def test_handled(tmp_path, case, layout):
    graph, skips_padding, note = HANDLED[case]
    source = artifact(graph(), tmp_path)
    result = fuse(source, tmp_path, layout=layout)
    assert result.findings.details["layers_fused"] == 2
    assert result.findings.details["skips_padding"] == (skips_padding and layout == "packed")
    assert [note in text for text in result.findings.notes] == ([True] if note else [])
    assert_equivalent(source, result.artifact)


@pytest.mark.parametrize("case", REFUSED)
def test_refused_with_the_reason_or_left_as_it_is(tmp_path, case):
    graph, fused, reason = REFUSED[case]
    source = artifact(graph(), tmp_path)
    with pytest.raises(
        StepError, match=rf'fused {fused} of 2 layers\n  layer \d: the match stopped at \w+ "'
    ) as caught:
        fuse(source, tmp_path)
    assert caught.match(reason)

    result = fuse(source, tmp_path, require="any" if fused else "none")
    assert len(result.findings.details["layers_missed"]) == 2 - fused
    assert any(note.startswith("Not fused: layer") for note in result.findings.notes)
    assert_equivalent(source, result.artifact)


def test_any_needs_one_layer(tmp_path):
    with pytest.raises(StepError, match="fused 0 of 2"):
        fuse(artifact("prenorm-features-eager-17", tmp_path), tmp_path, require="any")


@pytest.mark.parametrize("layout", ["packed", "standard"])
def test_a_fixed_length(tmp_path, layout):
    source = artifact("ernie2-features-paddlefluidfixed-13", tmp_path)
    result = fuse(source, tmp_path, layout=layout)
    real = flags(["1" * 19, "1" * 6 + "0" * 13])
    assert result.findings.details["padding_from"] == "input_mask"
    assert_same(runner(source)(feeds(source, real)), runner(result.artifact)(feeds(source, real)), real)


def test_a_fixed_batch_of_one(tmp_path):
    def fix(graph, builder):
        for value in graph.inputs:
            value.shape = ir.Shape([1, "sequence"])

    source = artifact(edited(fix, "bert-classes-sdpa-17"), tmp_path)
    result = fuse(source, tmp_path)
    real = flags(["110110"])
    assert result.findings.details["skips_padding"]
    assert_same(runner(source)(feeds(source, real)), runner(result.artifact)(feeds(source, real)), real)


@pytest.mark.parametrize("name", ["bert-features-eager-17", "mpnet-classes-dynamo-18"])
def test_an_empty_batch(tmp_path, name):
    model = fuse(artifact(name, tmp_path), tmp_path).artifact
    outputs = runner(model)(feeds(model, np.ones((0, 2), bool)))
    assert {len(output) for output in outputs.values()} == {0}


def test_many_tables_are_not_multiplied_out(tmp_path):
    source = artifact(edited(edits.many_tables), tmp_path)
    result = fuse(source, tmp_path, layout="standard")
    assert result.artifact.path.stat().st_size < source.path.stat().st_size
    assert ["embeddings stay as they are" in note for note in result.findings.notes] == [True]
    assert_equivalent(source, result.artifact)


def test_an_output_that_cannot_be_compared_is_noted(tmp_path):
    findings = fuse(artifact(edited(edits.scaled_output(np.nan)), tmp_path), tmp_path).findings
    assert findings.details["max_difference"] is None
    assert ['"edit/Mul" was not compared' in note for note in findings.notes] == [True]


@pytest.mark.parametrize("size", [1, 1e-3])
def test_a_wrong_fusion_is_not_accepted(tmp_path, monkeypatch, size):
    measure = layers.measure_attention

    def slightly_off(*arguments):
        attention = measure(*arguments)
        return dataclasses.replace(attention, scale=attention.scale * 1.01)

    monkeypatch.setattr(layers, "measure_attention", slightly_off)
    with pytest.raises(StepError, match='fusing changed the output "edit/Mul"'):
        fuse(artifact(edited(edits.scaled_output(size)), tmp_path), tmp_path)
