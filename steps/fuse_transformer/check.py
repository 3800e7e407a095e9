"""Compares a fused model with the model that it was made from."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from engine import StepError
from steps.artifacts import ModelInfo
from steps.lift.encoders import Lifted
from steps.lift.sampler import Sample
from steps.measure.compare import Compared, shares_of_scale
from steps.model.tensor import Array, Tensors
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.values import element_type
from steps.samples import generated_feeds

EXACT = 2e-4
"""The difference that reordered float32 arithmetic may make, as a share of the output's largest value."""
APPROXIMATE = 5e-2
"""The same for float16 and approximate gelu. How much accuracy they cost is for `validate` to judge."""

_SHORT, _LONG = 9, 48
# onnxruntime's Sigmoid is up to 2e-7 off however small its result, so 1e-6 must always pass.
_LEAST_SCALE = 1e-6 / EXACT


class NoCpuKernel(StepError):
    """The model has an operator that onnxruntime implements only for other devices."""


@dataclass(frozen=True)
class Case:
    feeds: Tensors
    real: Array | None = None
    """[batch, sequence], if only the real tokens count."""
    per_token: frozenset[str] = frozenset()
    """The outputs that have a value for each token."""
    exact_first_token: bool = True

    def counted(self, name: str, output: Array) -> Array | None:
        """The output's tokens or rows that padding must not change."""
        if self.real is None or name in self.per_token:
            return self.real
        rows = np.asarray(self.real.any(axis=1) if self.exact_first_token else self.real[:, 0])
        return rows if output.shape[:1] == rows.shape else None


class Snapshot:
    """Runs a model as it was when this was made."""

    def __init__(self, model: ir.Model, description: str) -> None:
        self._description = description
        self._probe = Probe(model, model.graph.outputs)
        self._inputs = {v: (v.name or "", element_type(v)) for v in model.graph.inputs}
        self._outputs = {value: value.name or "" for value in model.graph.outputs}

    def __call__(self, feeds: Tensors) -> Tensors:
        try:
            results = self._probe(
                {v: np.asarray(feeds[name], kind) for v, (name, kind) in self._inputs.items()}
            )
        except ProbeError as error:
            problem = NoCpuKernel if "NOT_IMPLEMENTED" in str(error) else StepError
            raise problem(f"onnxruntime cannot run {self._description} on sample inputs: {error}") from None
        return {name: results[value] for value, name in self._outputs.items()}


def generated_cases(info: ModelInfo) -> list[Case]:
    """For any model. A decoder's key-value cache is left empty, which every mask fits."""

    def emptied(size: int | str) -> int | str:
        return 0 if isinstance(size, str) and size.startswith("past") and "+" not in size else size

    inputs = [spec.model_copy(update={"shape": list(map(emptied, spec.shape))}) for spec in info.inputs]
    return list(map(Case, generated_feeds(info.model_copy(update={"inputs": inputs}), [(1, 8), (2, 13)])))


def encoder_cases(lifted: Lifted) -> Iterator[Case]:
    """Every way to pad, one token alone, and a longer row, which outgrows any window."""
    encoders, sampler, per_token = lifted.description.encoders, lifted.sampler, lifted.per_token
    assert sampler
    tokens, paddings = sampler.named[encoders[0].tokens], [each.padding for each in encoders if each.padding]
    patterns = list(sampler.patterns(tokens, min(_SHORT, lifted.longest)))
    long = min(_LONG + 3 * encoders[0].widest_window, lifted.longest)
    patterns += [np.ones(sampler.sizes(tokens, 1, length)[:2], bool) for length in (1, long)]
    for real in patterns:
        sample = sampler.draw(real.shape)
        for padding in paddings:
            sample = sampler.padded(sample, padding, real)
        exact = all(padding.exact_first_token for padding in paddings)
        yield Case(_named(sample), real if paddings else None, per_token, exact)


def compare(source: Snapshot, fused: Snapshot, cases: list[Case], tolerance: float) -> dict[str, float]:
    """Each output's largest relative difference. One above `tolerance` is an error.

    An output that was never finite, and so shows nothing, is left out.
    """
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda model: [model(case.feeds) for case in cases], [source, fused]))
    results = list(zip(cases, *answers, strict=True))
    worst: dict[str, float] = {}
    for name in results[0][1]:
        compared = [
            Compared(old[name], new[name], case.counted(name, old[name])) for case, old, new in results
        ]
        for case, share in zip(cases, shares_of_scale(compared, _LEAST_SCALE), strict=True):
            if share is not None:
                worst[name] = max(worst.get(name, 0), _within(tolerance, share, name, case))
    return worst


def _within(tolerance: float, share: float, name: str, case: Case) -> float:
    if not share <= tolerance:
        shape = list(next(iter(case.feeds.values())).shape)
        raise StepError(
            f'fusing changed the output "{name}" by {share:.2g} of its scale, on inputs of the '
            f"shape {shape}; at most {tolerance:g} is accepted",
            hint="Remove this step to keep the graph as it is."
            if tolerance == EXACT
            else "Leave more in float32 with force_fp32_ops, or build without the approximation.",
        )
    return share


def _named(sample: Sample) -> Tensors:
    return {value.name or "": array for value, array in sample.items()}
