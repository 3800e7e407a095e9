"""Compares a fused model with the model that it was made from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from engine import StepError
from steps.artifacts import ModelInfo
from steps.fuse_transformer.description import Encoder
from steps.fuse_transformer.recognise.flow import Flow
from steps.fuse_transformer.recognise.heads import is_per_token, meaningful
from steps.fuse_transformer.samples import Sample, Sampler
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.session import Tensors
from steps.onnx.values import Array, element_type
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

    def compared(self, name: str, output: Array) -> Array:
        if self.real is None:
            return output
        per_token = name in self.per_token
        real = self.real if per_token or self.exact_first_token else self.real & self.real[:, :1]
        return meaningful(output, real, per_token)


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


def encoder_cases(flow: Flow, sampler: Sampler, encoders: list[Encoder]) -> Iterator[Case]:
    """Every way to pad, one token alone, and a longer row."""
    tokens, paddings = encoders[0].tokens, [encoder.padding for encoder in encoders if encoder.padding]
    longest = sampler.longest(encoders[0].layers[0].input)
    patterns = list(sampler.patterns(tokens, min(_SHORT, longest)))
    patterns += [np.ones(sampler.sizes(tokens, 1, length)[:2], bool) for length in (1, min(_LONG, longest))]
    per_token = frozenset(v.name or "" for v in flow.model.graph.outputs if is_per_token(flow, v, tokens))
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
    differences: list[tuple[str, Case, float]] = []
    # Over all cases, since one alone may give a single logit that happens to be near zero.
    scales: dict[str, float] = {}
    for case in cases:
        before, after = source(case.feeds), fused(case.feeds)
        for name in before:
            if measured := _difference(case, name, before[name], after[name]):
                differences.append((name, case, measured[0]))
                scales[name] = max(scales.get(name, _LEAST_SCALE), measured[1])

    worst: dict[str, float] = {}
    for name, case, difference in differences:
        share = difference / scales[name]
        if not share <= tolerance:
            shape = list(next(iter(case.feeds.values())).shape)
            raise StepError(
                f'fusing changed the output "{name}" by {share:.2g} of its scale, on inputs of the '
                f"shape {shape}; at most {tolerance:g} is accepted",
                hint="Remove this step to keep the graph as it is."
                if tolerance == EXACT
                else "Leave more in float32 with force_fp32_ops, or build without the approximation.",
            )
        worst[name] = max(worst.get(name, 0), share)
    return worst


def _difference(case: Case, name: str, before: Array, after: Array) -> tuple[float, float] | None:
    """The largest difference and the largest value. For labels, the share that changed and 1."""
    if before.shape != after.shape or (np.isfinite(before) & ~np.isfinite(after)).any():
        return np.inf, 1
    expected, actual = (case.compared(name, output).astype(float) for output in (before, after))
    if not (finite := np.isfinite(expected)).any():
        return None
    if before.dtype.kind != "f":
        return float((expected != actual).mean()), 1
    return float(np.abs(expected[finite] - actual[finite]).max()), float(np.abs(expected[finite]).max())


def _named(sample: Sample) -> Tensors:
    return {value.name or "": array for value, array in sample.items()}
