import re

import pytest

from steps.validate.checks.gates import at_least, at_most
from steps.validate.checks.limits import limits_for
from steps.validate.checks.scores import min_score_gates
from steps.validate.options import ValidateOptions
from tests.project import ROOT


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8", "int4"])
def test_the_default_limits_are_those_in_the_manual(precision):
    page = (ROOT / "docs/validation.md").read_text(encoding="utf-8")
    documented = re.search(rf"(?m)^\| {precision} \| (.*) \|$", page)[1].split(" | ")
    limits = limits_for(precision, ValidateOptions())
    found = [
        limits.cosine,
        float(f"{limits.error:.2g}"),
        float(f"{limits.batch_error:.2g}"),
        limits.agreement,
    ]
    assert found == list(map(float, documented))


@pytest.mark.parametrize(("source", "is_models_fault"), [(0.9, True), (0.7, False)])
def test_a_low_score_is_the_models_fault_only_if_the_source_scores_enough(source, is_models_fault):
    met, missed = min_score_gates(
        [{"name": "accuracy", "source": source, "model": 0.6}], 0.8, is_search=False
    )
    [gate] = met if is_models_fault else missed
    assert (gate.passed, "too low as well" in gate.hint) == (False, not is_models_fault)


@pytest.mark.parametrize(("is_search", "cause"), [(True, "the prompts"), (False, "the order of the labels")])
def test_the_advice_on_a_source_that_scores_too_low_suits_the_data(is_search, cause):
    _, [gate] = min_score_gates([{"name": "score", "source": 0.7, "model": 0.6}], 0.8, is_search=is_search)
    assert f"check {cause}" in gate.hint


@pytest.mark.parametrize(("value", "shown"), [(0.912345, "0.9123"), (0.979962, "0.97996"), (0.98, "0.98")])
def test_a_figure_has_just_the_digits_that_tell_it_from_its_limit(value, shown):
    assert at_least("cosine", value, 0.98, "min_cosine", "").measured == shown


@pytest.mark.parametrize(
    ("check", "value", "limit", "shown"),
    [
        (at_least, 0.99996, 0.99999, ("0.99996", "at least 0.99999")),
        (at_least, 0.99994, 0.99992, ("0.99994", "at least 0.99992")),
        (at_least, 0.123456, 0.123456, ("0.123456", "at least 0.123456")),
        (at_most, 0.014144, 2**0.5 / 100, ("0.014144", "at most 0.014142")),
        (at_most, 1 / 300, 2**0.5 / 100, ("0.003333", "at most 0.01414")),
        (at_most, 1 / 3, 1 / 3, ("0.3333", "at most 0.3333")),
        (at_least, 1, 2 / 3, ("1", "at least 0.666667")),
        (at_most, 0.1 + 0.2, 0.3, ("0.3", "at most 0.3")),
        (at_most, float("nan"), 0.3, ("nan", "at most 0.3")),
    ],
)
def test_a_figure_is_shown_on_the_side_of_its_limit_that_it_lies_on(check, value, limit, shown):
    gate = check("figure", value, limit, "option", "")
    assert (gate.measured, gate.limit) == shown
