"""How close a model must be to its source. docs/validation.md gives the reasons for the defaults."""

import math
from dataclasses import dataclass

from steps.artifacts import Precision
from steps.validate.options import ValidateOptions

FLOAT_NOISE = 1e-4
"""What summing in another order can do to an fp32 output, as a share of its scale."""

_COSINE: dict[Precision, float] = {"fp32": 0.9999, "fp16": 0.999, "int8": 0.98, "int4": 0.9}
_AGREEMENT: dict[Precision, float] = {"fp32": 0.99, "fp16": 0.99, "int8": 0.98, "int4": 0.95}
_NEAR_TIES: dict[Precision, float] = {"fp32": 0.02, "fp16": 0.02, "int8": 0.05, "int4": 0.1}
_WORST_ROW = 3
"""How many times `max_error` one row's scores may be off."""


@dataclass(frozen=True)
class Limits:
    precision: Precision
    cosine: float
    error: float
    row_error: float
    batch_error: float
    batch_error_is_set: bool
    """It then holds for every output, whatever the source does."""
    agreement: float
    agreement_is_set: bool
    """It then counts near ties too."""
    near_ties: float
    """The share of all decisions that may be forgiven as such."""
    checks_values: bool
    atol: float | None
    """None stands for float noise at the output's scale."""
    rtol: float


def limits_for(precision: Precision, options: ValidateOptions) -> Limits:
    cosine = _given(options.min_cosine, _COSINE[precision])
    # The distance between two unit vectors at that cosine.
    error = _given(options.max_error, math.sqrt(2 * (1 - min(cosine, _COSINE[precision]))))
    return Limits(
        precision=precision,
        cosine=cosine,
        error=error,
        row_error=_given(options.max_row_error, _WORST_ROW * error),
        batch_error=_given(options.max_batch_error, FLOAT_NOISE if precision == "fp32" else error / 2),
        batch_error_is_set=options.max_batch_error is not None,
        agreement=_given(options.min_agreement, _AGREEMENT[precision]),
        agreement_is_set=options.min_agreement is not None,
        near_ties=_NEAR_TIES[precision],
        checks_values=precision == "fp32" or options.atol is not None or options.rtol is not None,
        atol=options.atol,
        rtol=options.rtol or 0.0,
    )


def _given(value: float | None, default: float) -> float:
    return default if value is None else value
