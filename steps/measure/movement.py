"""Says how far a setting of the recipe moves a model's answers from those that its source would give."""

from collections.abc import Sequence

import numpy as np

from steps.artifacts import ModelInfo
from steps.measure.agreement import agreement, decider_for
from steps.measure.compare import compare
from steps.model.tensor import Tensors

_NOISE = 1e-5


def how_far(own: Sequence[Tensors], moved: Sequence[Tensors], info: ModelInfo) -> str:
    """Both have each row's outputs, without padding."""
    found = []
    for name, each in compare(own, moved, info).items():
        if not each.same_shape.all():
            found.append(f"{name} has another shape")
        elif np.isnan(each.error):
            found.append(f"{name} holds NaN before or after")
        elif each.error > _NOISE:
            cosine = (
                f"a mean cosine of {each.row_cosine.mean():.3f}"
                if each.is_vector
                else f"a cosine of {each.cosine:.3f}"
            )
            found.append(f"{name} moves by {each.error:.0%} of its size, to {cosine}")
    decider = decider_for(info, own, assume_labels=False)[1]
    if (
        found
        and decider
        and all(np.shape(a[name]) == np.shape(b[name]) for a, b in zip(own, moved, strict=True) for name in a)
    ):
        agreed = agreement(own, moved, decider)
        found += [f"the {decider.measure} is {agreed.share:.2f}"] if agreed else []
    return "; ".join(found) or "no output moves"
