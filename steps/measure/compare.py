"""How far a model's outputs are from those expected."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo, TensorSpec
from steps.model.rounded import restored
from steps.model.tensor import Tensors
from steps.tasks.parts.metrics import Floats, cosine, cosine_of_sums
from steps.tasks.parts.scores import row_vector

_VECTOR_ROLES = ("last_hidden_state", "pooler_output", "embedding", "token_embeddings")
# An output of unknown meaning that is narrower than this is taken for scores.
_NARROWEST_VECTOR = 16
# A model rules a choice out by adding -1e4 or less to its logit.
_HIGHEST_MASKED = -9000
_LARGEST_LOGIT = 500
_ROUNDING = 1e-3
_ON_A_BOUNDARY = 1 / 200  # Of a rounded embedding's values.


@dataclass(frozen=True)
class Closeness:
    """Of one output. Each array has a value for each row, which is NaN where the row cannot be compared."""

    is_vector: bool
    same_shape: Floats
    finite: Floats
    source_finite: Floats
    product: Floats
    source_square: Floats
    model_square: Floats
    error_square: Floats
    row_cosine: Floats
    """Of the means over the row's tokens, where it has a vector for each."""
    difference: Floats
    """The largest."""
    excess: Floats
    """The largest difference beyond what `rtol` allows."""
    scale: Floats
    count: Floats
    """Of its values."""

    @property
    def cosine(self) -> float:
        """The worst row's. Logits may be near 0, where a cosine means nothing, so they are taken together."""
        if self.is_vector:
            return float(self.row_cosine.min())
        return cosine_of_sums(self.product.sum(), self.source_square.sum(), self.model_square.sum())

    @property
    def error(self) -> float:
        return float(_ratio(self.error_square.sum(), self.source_square.sum()))

    @property
    def row_error(self) -> Floats:
        """A vector's error is against its own length. That of small scores is against the usual size."""
        usual = self.count * np.nansum(self.source_square) / max(np.nansum(self.count), 1)
        return _ratio(
            self.error_square, self.source_square if self.is_vector else np.maximum(self.source_square, usual)
        )


def compare(
    source: Iterable[Tensors], model: Iterable[Tensors], info: ModelInfo, rtol: float = 0.0
) -> dict[str, Closeness]:
    rows: dict[str, list[list[float]]] = {spec.name: [] for spec in info.outputs}
    for expected, found in zip(source, model, strict=True):
        for spec in info.outputs:
            both = expected[spec.name], found[spec.name]
            if info.output_precision and spec.role == "embedding" and both[0].shape == both[1].shape:
                both = comparable(*both, info.output_precision)
            rows[spec.name].append(_compare_row(*both, spec, rtol))
    return {spec.name: Closeness(_is_vector(spec), *np.array(rows[spec.name]).T) for spec in info.outputs}


def comparable(expected: NDArray[Any], found: NDArray[Any], precision: str) -> tuple[Floats, Floats]:
    """Two rounded embeddings as vectors that are about as far apart as they were before the rounding.

    Float noise tips a value that lies on a boundary, so a few that are one step off count as equal.
    """
    source, model = restored(expected, precision), restored(found, precision)
    is_near = precision == "binary" or np.abs(expected.astype(int) - found).max(initial=0) <= 1
    if is_near and (source != model).sum() <= np.ceil(_ON_A_BOUNDARY * source.size):
        model = source
    if precision != "binary":
        return source, model
    angle = np.pi * (source != model).mean()  # The share of signs that differ is that of a half turn.
    return np.array([1.0, 0]), np.array([np.cos(angle), np.sin(angle)])


def worst_rows(closeness: dict[str, Closeness]) -> list[int]:
    """Positions in the order of the answers, the furthest from the source first."""
    errors = np.max([np.nan_to_num(each.row_error, nan=np.inf) for each in closeness.values()], axis=0)
    return [int(position) for position in np.argsort(-errors, kind="stable")]


class Compared(NamedTuple):
    """One output, on one batch."""

    expected: NDArray[Any]
    found: NDArray[Any]
    real: NDArray[np.bool_] | None = None
    """Over the leading axes, the rows or the tokens that count. None for all."""


def shares_of_scale(cases: Iterable[Compared], least_scale: float) -> list[float | None]:
    """Each case's largest difference, as a share of the largest value that is expected in any of them.

    One case alone may give a single logit that happens to be near zero. Another shape is infinitely far off,
    and so is a finite value that no longer is, even in padding. Only finite expected values count, and a case
    without any gives None. Of whole numbers, such as labels, it is the share that changed.
    """
    gaps = [_gap(*case) for case in cases]
    scale = max([least_scale, *(gap[1] for gap in gaps if gap)])
    return [gap[0] / scale if gap else None for gap in gaps]


def is_per_token(role: str | None, rank: int) -> bool:
    """Whether an output's second axis is the sequence."""
    return rank > 2 or role == "token_mask" or (role or "").startswith(("start_", "end_"))


def without_masked(expected: Floats, found: Floats) -> tuple[Floats, Floats]:
    """Both, with zeros where both rule a choice out. Against such values, no error in the rest would show."""
    masked = expected <= _HIGHEST_MASKED
    if masked.all() or not masked.any() or np.abs(expected[~masked]).max() > _LARGEST_LOGIT:
        return expected, found
    masked &= np.isclose(found, expected, rtol=_ROUNDING)
    return np.where(masked, 0, expected), np.where(masked, 0, found)


def _gap(
    expected: NDArray[Any], found: NDArray[Any], real: NDArray[np.bool_] | None
) -> tuple[float, float] | None:
    """The largest difference, and the scale."""
    if expected.shape != found.shape or (np.isfinite(expected) & ~np.isfinite(found)).any():
        return np.inf, 0
    counted = np.isfinite(expected)
    if real is not None and counted.size:
        counted = counted & np.repeat(real, counted.size // real.size).reshape(counted.shape)
    if not counted.any():
        return None
    source, model = expected[counted].astype(np.float64), found[counted].astype(np.float64)
    if expected.dtype.kind != "f":
        return float((source != model).mean()), 1
    return float(np.abs(model - source).max()), float(np.abs(source).max())


def _compare_row(expected: NDArray[Any], found: NDArray[Any], spec: TensorSpec, rtol: float) -> list[float]:
    sound = [expected.shape == found.shape, np.isfinite(found).all(), np.isfinite(expected).all()]
    if not all(sound):
        return [*map(float, sound), *[np.nan] * 9]
    source, model = without_masked(expected.astype(np.float64), found.astype(np.float64))
    difference = np.abs(model - source)
    return [
        *map(float, sound),
        (source * model).sum(),
        (source * source).sum(),
        (model * model).sum(),
        (difference * difference).sum(),
        cosine(row_vector(source, spec), row_vector(model, spec)),
        difference.max(initial=0),
        (difference - rtol * np.abs(source)).max(initial=0),
        np.abs(source).max(initial=0),
        source.size,
    ]


def _is_vector(spec: TensorSpec) -> bool:
    if spec.role is not None:
        return spec.role in _VECTOR_ROLES
    return any(isinstance(size, int) and size >= _NARROWEST_VECTOR for size in spec.shape[1:])


def _ratio(error_square: Any, size_square: Any) -> Floats:
    return np.asarray(np.sqrt(error_square / np.maximum(size_square, 1e-30)))
