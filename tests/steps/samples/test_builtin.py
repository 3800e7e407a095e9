import numpy as np
import pytest

from steps.artifacts import TensorSpec
from steps.samples import builtin_texts, generated_feeds
from tests.steps.samples.support import model_info


@pytest.mark.parametrize(
    ("info", "has_pairs"),
    [
        (model_info(), False),
        (model_info(pairs=True), True),
        (model_info(width=1), True),
        (model_info("question-answering"), True),
    ],
)
def test_no_row_both_calibrates_and_validates(info, has_pairs):
    rows = []
    for purpose in ("calibration", "validation"):
        data = builtin_texts(purpose, info)
        assert (data.pairs is not None) == has_pairs
        assert len((data.pairs or data.texts)[-1].split()) > 512
        rows.append(set(data.pairs or data.texts))
    assert not rows[0] & rows[1]


def test_generated_tokens_are_valid_and_padded():
    [feeds] = generated_feeds(model_info(), [(8, 100)])
    ids, mask = feeds["input_ids"], feeds["attention_mask"]
    assert ids.shape == (8, 20)
    assert mask[0].all()
    assert not mask.all()
    assert (ids[mask == 0] == 1).all()
    assert 1 < ids[mask == 1].min() < ids.max() < 50


def test_generated_tensors_keep_fixed_axes_and_repeat():
    info = model_info(inputs=[TensorSpec(name="image", dtype="float32", shape=["n", 3, "height", 16])])
    first, again, other = (generated_feeds(info, [(2, 8)], seed=seed)[0]["image"] for seed in (0, 0, 1))
    assert (first.shape, first.dtype) == ((2, 3, 32, 16), np.float32)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
