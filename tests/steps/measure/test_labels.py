import numpy as np
import pytest

from steps.measure.labels import MatchedLabels


@pytest.mark.parametrize(
    ("old", "new"), [(["Good", "Bad"], ["bad", "good"]), (["US", "us"], ["us", "US"])], ids=["case", "twins"]
)
def test_letter_case_counts_only_where_it_tells_two_labels_apart(old, new):
    matched = MatchedLabels.of(old, new)
    assert matched.spread(0, {"logits": np.array([1.0, 2])})["logits"].tolist() == [2, 1]


def test_a_model_with_labels_but_no_logits_keeps_its_outputs():
    outputs = {"embedding": np.ones(4)}
    assert MatchedLabels.of(["good", "bad"], ["bad", "good"]).spread(0, outputs) == outputs
