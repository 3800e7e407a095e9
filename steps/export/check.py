"""Compares an exported graph with its source, since paddle2onnx can return garbage."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from engine import StepError
from steps.artifacts import ModelInfo, TensorSpec
from steps.measure.compare import Compared, comparable, shares_of_scale, without_masked
from steps.model.tensor import Tensors
from steps.onnx.session import RUNTIME_ERRORS, open_session, run_session
from steps.samples import generated_feeds
from steps.samples.batches import real_tokens
from steps.sources.correspondence import Runner
from steps.sources.paddle.runtime import paddle_reason

# Of an output's largest value. Rounding stays far below it, and a wrong op far above.
TOLERANCE = 1e-3
# Below this, an output is all but zero and its rounding says nothing.
_SMALLEST_SCALE = 1e-3
_TEXT_SHAPES = ((1, 7), (3, 16))
# Convolutional networks halve an axis up to five times.
_OTHER_SHAPES = ((1, 32), (3, 64))
# Unequal sides show a swap of height and width, and odd ones a wrong rounding. Not every model takes them.
_OBLONGS = ((32, 64), (37, 45))
_HINT = (
    "paddle2onnx mistranslated it. Try another `opset`, fix its axes in `input_spec`, "
    "or load the model's checkpoint or code instead."
)
_CHECKPOINT_HINT = (
    "Try another `opset`. If that fails too, export it with its own library and load that file."
)


class Case(NamedTuple):
    feeds: Tensors
    expected: Tensors


class Draft(NamedTuple):
    """A graph that is yet to be checked, and what it should answer."""

    model: ir.Model
    info: ModelInfo
    cases: list[Case]


def run_cases(
    info: ModelInfo, run: Runner, examples: Tensors, *, longer_by: int = 0, may_be_random: bool = True
) -> list[Case]:
    """What the source answers on the user's examples and on generated inputs of a few shapes."""
    cases, is_text = [], any(spec.role == "input_ids" for spec in info.inputs)
    shapes = [*_TEXT_SHAPES, *[(1, _TEXT_SHAPES[-1][1] + longer_by)] * bool(longer_by)]
    generated = generated_feeds(info, shapes if is_text else _OTHER_SHAPES)
    for feeds in ([examples] if examples else []) + generated:
        try:
            cases.append(Case(feeds, run(feeds)))
        except Exception as error:  # The user's own code may raise anything.
            if examples and feeds is not examples:
                continue
            raise StepError(
                f"the source fails in Paddle on {'the examples' if examples else 'generated inputs'} "
                f"({_shapes(feeds)}): {paddle_reason(error)}",
                hint="Give `input_spec` the types and shapes that it takes, or an `example` for each input.",
            ) from None
    for feeds in () if is_text else _oblong_feeds(info):
        with suppress(Exception):
            cases.append(Case(feeds, run(feeds)))
    if may_be_random:
        _require_same_answer(cases[-1], run)
    _require_numbers(cases)
    return cases


def _require_same_answer(case: Case, run: Runner) -> None:
    again = run(case.feeds)
    for name, first in case.expected.items():
        if again[name].shape != first.shape or _difference(again[name], first) > TOLERANCE:
            raise StepError(
                f'the source gives another "{name}" each time that it runs, so its export cannot be checked',
                hint="Take out what is random. nn.functional.dropout needs `training=self.training`.",
            )


def _require_numbers(cases: list[Case]) -> None:
    for name in cases[-1].expected:
        if not any(np.isfinite(case.expected[name]).any() or not case.expected[name].size for case in cases):
            raise StepError(
                f'the source gives only NaN or infinity for "{name}", so its export cannot be checked',
                hint="Look for damaged weights. If it needs particular inputs, give `input_spec` examples.",
            )


def compare(path: Path, info: ModelInfo, cases: list[Case]) -> float:
    """The largest difference on real tokens, as a share of its output's scale."""
    hint = _CHECKPOINT_HINT if info.reference.get("kind") == "encoder" else _HINT
    try:
        session = open_session(path, map_weights=True)
        results = [run_session(session, case.feeds) for case in cases]
    except RUNTIME_ERRORS as error:
        reason = str(error).rpartition(" failed:")[2].strip()
        raise StepError(f"onnxruntime cannot run the exported model: {reason}", hint=hint) from None
    worst = 0.0
    for case, result in zip(cases, results, strict=True):
        for name, expected in case.expected.items():
            if result[name].shape != expected.shape:
                raise StepError(
                    f'the exported model gives "{name}" the shape {list(result[name].shape)}, '
                    f"where the source gives {list(expected.shape)}, for {_shapes(case.feeds)}",
                    hint=hint,
                )
            real = _real_tokens(info, case.feeds, name)
            both: Any = result[name][real], expected[real]
            if info.output_precision:
                rows = zip(*both, strict=True)
                both = np.stack([comparable(a, b, info.output_precision) for a, b in rows], axis=1)
            difference = _difference(*both)
            if difference > TOLERANCE:
                raise StepError(
                    f"the exported model's \"{name}\" differs from the source's by {difference:.2g} "
                    f"of its scale, for {_shapes(case.feeds)}",
                    hint=hint,
                )
            worst = max(worst, difference)
    return worst


def _oblong_feeds(info: ModelInfo) -> Iterator[Tensors]:
    """Feeds in which an input's free axes differ in size, unless they have one name."""

    def free_axes(spec: TensorSpec) -> list[str]:
        return list(dict.fromkeys(size for size in spec.shape[1:] if isinstance(size, str)))

    def with_sides(spec: TensorSpec, sides: tuple[int, int]) -> TensorSpec:
        sizes: dict[int | str, int] = dict(zip(free_axes(spec), cycle(sides)))
        return spec.model_copy(update={"shape": [sizes.get(size, size) for size in spec.shape]})

    if any(len(free_axes(spec)) > 1 for spec in info.inputs):
        for sides in _OBLONGS:
            inputs = [with_sides(spec, sides) for spec in info.inputs]
            yield from generated_feeds(info.model_copy(update={"inputs": inputs}), [(2, sides[0])])


def _shapes(feeds: Tensors) -> str:
    return ", ".join(f"{name} {list(feed.shape)}" for name, feed in feeds.items())


def _real_tokens(info: ModelInfo, feeds: Tensors, output: str) -> Any:
    """An index into the output. Values at padded positions carry no meaning."""
    pad_id = info.encoder.pad_id if info.reference.get("kind") == "encoder" else None
    mask, shape = (
        real_tokens(feeds, info, pad_id),
        next(spec.shape for spec in info.outputs if spec.name == output),
    )
    return mask if mask is not None and shape[:2] == ["batch", "sequence"] else ...


def _difference(found: NDArray[Any], expected: NDArray[Any]) -> float:
    finite = np.isfinite(expected)
    if not np.array_equal(found[~finite], expected[~finite], equal_nan=True):
        return np.inf
    values = without_masked(expected[finite].astype(np.float64), found[finite].astype(np.float64))
    return shares_of_scale([Compared(*values)], _SMALLEST_SCALE)[0] or 0.0
