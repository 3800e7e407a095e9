import numpy as np
import pytest

from steps.measure.compare import Compared, comparable, is_per_token, shares_of_scale, without_masked

NAN, INF = np.nan, np.inf


def case(expected, found, real=None):
    return Compared(np.array(expected), np.array(found), None if real is None else np.array(real))


def test_the_scale_is_that_of_all_cases_and_has_a_floor():
    small, large = case([0.0], [0.5]), case([-8.0, 1.0], [-8.0, 2.0])
    assert shares_of_scale([small, large], 2) == [0.5 / 8, 1 / 8]
    assert shares_of_scale([small], 2) == [0.5 / 2]


@pytest.mark.parametrize(
    ("compared", "share"),
    [
        (case([[[4.0, 2], [50, 50]]], [[[4.0, 3], [0, 0]]], [[True, False]]), 1 / 4),
        (case([[4.0, 2], [50, 50]], [[4.0, 3], [0, 0]], [True, False]), 1 / 4),
        (case([2.0, -INF, NAN], [3.0, 0, 0]), 1 / 2),
        (case([NAN], [1.0]), None),
        (case([1.0, 1], [1.0, NAN], [True, False]), INF),
        (case([1.0, 1], [[1.0, 1]]), INF),
        (case([7, 7, 7, 7], [7, 7, 7, 90]), 1 / 4),
        (case(2.0, 3.0), 1 / 2),
    ],
    ids=["tokens", "rows", "finite only", "never finite", "NaN in padding", "shape", "labels", "scalar"],
)
def test_what_counts(compared, share):
    assert shares_of_scale([compared], 1e-3) == [share]


@pytest.mark.parametrize(("step", "count", "is_equal"), [(1, 2, True), (1, 3, False), (2, 1, False)])
def test_a_few_int8_values_may_be_one_step_off(step, count, is_equal):
    expected = np.full(400, 50, np.int8)
    found = expected + np.int8(step) * (np.arange(400) < count)
    assert np.array_equal(*comparable(expected, found, "int8")) == is_equal


@pytest.mark.parametrize(("byte", "flipped"), [(0b0100_0000, 0), (0b0110_0000, 2)])
def test_one_bit_in_200_may_flip_wherever_it_is_in_its_byte(byte, flipped):
    expected = np.zeros(25, np.int8)
    found = np.int8([byte, *expected[1:]])
    assert np.dot(*comparable(expected, found, "binary")) == pytest.approx(np.cos(np.pi * flipped / 200))


@pytest.mark.parametrize(("other", "kept"), [(3, 0), (4000, -1e4)])
def test_a_low_value_is_a_mask_only_among_logits(other, kept):
    values = np.array([-1e4, 1, other])
    assert [each[0] for each in without_masked(values, values)] == [kept, kept]


def test_which_outputs_run_along_the_tokens():
    assert all(is_per_token(*output) for output in [("logits", 3), (None, 3), ("end_logits", 2)])
    assert not any(is_per_token(*output) for output in [("logits", 2), (None, 2), ("scores", 1)])
