import math

import numpy as np
import pytest

from steps.measure.drop import paired_drop


def answers(count, lost, won):
    """Right or wrong, for a source and a model that differ in `lost + won` examples."""
    source = np.arange(count) % 5 > 0
    model = source.copy()
    model[np.flatnonzero(source)[:lost]], model[np.flatnonzero(~source)[:won]] = False, True
    return source, model


def test_the_interval_is_that_of_paired_proportions():
    drop = paired_drop(*answers(2000, 90, 50))
    error = math.sqrt(140 - 40**2 / 2000) / 2000
    assert (drop.value, drop.examples) == (0.02, 2000)
    assert (drop.low, drop.high) == pytest.approx((0.02 - 1.96 * error, 0.02 + 1.96 * error), abs=0.001)
    assert paired_drop(*answers(2000, 90, 50)) == drop


@pytest.mark.parametrize(("count", "lost", "won"), [(2000, 90, 50), (30, 12, 0), (10, 8, 0)])
def test_chance_is_that_of_mcnemars_test(count, lost, won):
    chance = paired_drop(*answers(count, lost, won)).chance
    assert chance == pytest.approx(math.sqrt(lost + won) / count, rel=0.06)


@pytest.mark.parametrize(
    ("count", "lost", "won", "settles"),
    [(50, 0, 0, False), (300, 0, 0, True), (500, 6, 3, False), (5000, 20, 15, True), (500, 40, 0, True)],
)
def test_few_examples_do_not_settle_a_limit(count, lost, won, settles):
    assert paired_drop(*answers(count, lost, won)).settles(0.01) == settles
