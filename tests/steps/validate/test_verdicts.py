"""The gates on figures that are given, so that no model runs and a figure can lie exactly on its limit."""

from types import SimpleNamespace

import numpy as np
import pytest

from engine.api.findings import Findings
from steps.artifacts import TensorSpec
from steps.measure.agreement import Agreement
from steps.measure.compare import compare
from steps.measure.drop import Drop
from steps.validate.checks.drops import check_drop
from steps.validate.checks.gates import agreement_gate, closeness_gates
from steps.validate.checks.limits import limits_for
from steps.validate.options import ValidateOptions

LABELS = SimpleNamespace(measure="label agreement", kind="choice")


def judged_drop(source, model, standard_error, **options):
    findings = Findings()
    context = SimpleNamespace(findings=findings, note=findings.notes.append)
    low, high = (source - model + side * 2 * standard_error for side in (-1, 1))
    drop = Drop(source, model, low, high, standard_error, examples=10**8)
    check_drop("accuracy", drop, ValidateOptions().model_copy(update=options), context)
    return findings


@pytest.mark.parametrize(
    ("model", "standard_error", "passes", "limit"),
    [
        (0.895, 0.02, True, "0.01"),
        (0.89, 0.02, True, "0.01"),
        (0.889, 0.001, False, "0.01"),
        (0.871, 0.01, True, "0.03"),
        (0.869, 0.01, False, "0.03"),
    ],
)
def test_by_default_a_drop_fails_over_one_point_and_three_standard_errors(
    model, standard_error, passes, limit
):
    [gate] = judged_drop(0.9, model, standard_error).gates
    assert (gate.passed, gate.limit) == (passes, f"at most {limit}")
    assert passes or gate.hint.endswith("beyond chance. To accept it as it is, set max_drop.")


def test_a_limit_that_the_source_can_never_exceed_is_said_to_mean_nothing():
    [note] = judged_drop(0.25, 0.25, 0, max_drop=0.25).notes
    assert "says nothing" in note


@pytest.mark.parametrize(("precision", "forgiven"), [("fp32", 20), ("fp16", 20), ("int8", 50), ("int4", 100)])
def test_of_a_thousand_decisions_the_manuals_share_of_near_ties_is_forgiven(precision, forgiven):
    agreement = Agreement(share=0.5, clear_share=1, changes={}, decisions=1000)
    gate = agreement_gate(agreement, LABELS, limits_for(precision, ValidateOptions()))
    assert float(gate.measured) == (500 + forgiven) / 1000


def test_near_ties_are_not_said_to_be_too_many_when_all_were_set_aside():
    agreement = Agreement(share=0.5, clear_share=0.51, changes={}, decisions=1000)
    gate = agreement_gate(agreement, LABELS, limits_for("int8", ValidateOptions()))
    assert (gate.measured, "near ties" in gate.hint) == ("0.51", False)


def gates_of_logits(factors, **options):
    """Each row of the model's is the source's times its factor."""
    spec = TensorSpec(name="logits", dtype="float32", shape=["batch", 2], role="logits")
    info = SimpleNamespace(outputs=[spec], output_precision=None)
    source, model = (
        [{"logits": np.full(2, size)} for size in sizes] for sizes in ([1] * len(factors), factors)
    )
    gates = closeness_gates(compare(source, model, info), limits_for("int8", ValidateOptions(**options)))
    return {gate.option: gate.passed for gate in gates}


@pytest.mark.parametrize(("worst", "passes"), [(1.29, True), (1.31, False)])
def test_the_worst_row_may_be_off_by_three_times_max_error(worst, passes):
    gates = gates_of_logits([worst, *[1] * 19], max_error=0.1)
    assert gates == {"min_cosine": True, "max_error": True, "max_row_error": passes}


@pytest.mark.parametrize("option", ["atol", "rtol"])
def test_a_gate_on_values_points_at_the_option_that_the_recipe_has(option):
    assert gates_of_logits([1.1], **{option: 0.01})[option] is False
