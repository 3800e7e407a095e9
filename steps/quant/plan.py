"""What `quantize` decides. It holds no graph, so any back end can apply it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from steps.model.tensor import Array
from steps.quant.channels import Channels


@dataclass(frozen=True, eq=False)
class Int8:
    """A product of uint8 inputs and int8 weights. No scale looks at more than one token at a time."""

    smoothing: Array
    """Each input channel is divided by this, and its row of weights multiplied by it."""
    step: np.float32
    zero_point: np.uint8
    least_peak: np.float32 | None
    """Each token is first divided by its own peak, or this if it is more. None: all share a fixed range."""
    signed: bool
    """Whether negative values count towards a token's peak."""
    apart: Array
    """The input channels that are multiplied in float32."""
    channels: Channels


@dataclass(frozen=True, eq=False)
class Int4:
    smoothing: Array
    channels: Channels


@dataclass(frozen=True)
class Int8Rows:
    """A table with a scale for each row."""


Choice = Int8 | Int4 | Int8Rows
QuantPlan = Mapping[str, Choice]
"""By the id of a linear layer or a lookup. Those that read one input share a choice; the absent stay fp32."""
