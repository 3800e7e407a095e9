import numpy as np
import pytest

from steps.measure.compare import Compared, shares_of_scale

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
