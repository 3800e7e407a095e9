"""Compares a fused model with the model that it was made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine import StepError
from steps.common.graph.session import RUNTIME_ERRORS, Tensors, open_session, run_session
from steps.common.graph.values import Array
from steps.fuse_transformer.description import Encoder
from steps.fuse_transformer.recognise.flow import Flow
from steps.fuse_transformer.recognise.heads import is_per_token, meaningful
from steps.fuse_transformer.samples import Sample, Sampler

EXACT = 2e-4
"""The difference that reordered float32 arithmetic may make, as a share of the output's largest value."""
APPROXIMATE = 5e-2
"""The same for float16 and approximate gelu. How much accuracy they cost is for `validate` to judge."""

_SHORT, _LONG = 9, 48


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


def encoder_cases(flow: Flow, sampler: Sampler, encoders: list[Encoder]) -> Iterator[Case]:
    """Every way to pad, one token alone, and a longer row."""
    if not encoders:
        yield from (Case(_named(sample)) for sample in flow.samples)
        return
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


def compare(source: Path, fused: Path, cases: list[Case], tolerance: float) -> float:
    """The largest relative difference. One above `tolerance` is an error."""
    expected, actual = _run(source, cases, "the input model"), _run(fused, cases, "the fused model")
    worst = 0.0
    for case, before, after in zip(cases, expected, actual, strict=True):
        for name in before:
            difference = _difference(case, name, before[name], after[name])
            if not difference <= tolerance:
                shape = list(next(iter(case.feeds.values())).shape)
                raise StepError(
                    f'fusing changed the output "{name}" by {difference:.2g} of its scale, on inputs of the '
                    f"shape {shape}; at most {tolerance:g} is accepted",
                    hint="Remove this step to keep the graph as it is."
                    if tolerance == EXACT
                    else "Leave more in float32 with force_fp32_ops, or build without the approximation.",
                )
            worst = max(worst, difference)
    return worst


def _difference(case: Case, name: str, before: Array, after: Array) -> float:
    if before.shape != after.shape or (np.isfinite(before) & ~np.isfinite(after)).any():
        return np.inf
    expected, actual = (case.compared(name, output).astype(float) for output in (before, after))
    finite = np.isfinite(expected)
    scale = np.abs(expected[finite]).max(initial=1)
    return float(np.abs(expected[finite] - actual[finite]).max(initial=0) / scale)


def _run(path: Path, cases: list[Case], what: str) -> list[Tensors]:
    try:
        session = open_session(path)
        types = {"tensor(int32)": np.int32, "tensor(float16)": np.float16}
        wanted = {spec.name: types.get(spec.type) for spec in session.get_inputs()}
        return [
            run_session(
                session, {name: np.asarray(case.feeds[name], dtype) for name, dtype in wanted.items()}
            )
            for case in cases
        ]
    except RUNTIME_ERRORS as error:
        raise StepError(f"onnxruntime cannot run {what} on sample inputs: {error}") from None


def _named(sample: Sample) -> Tensors:
    return {value.name or "": array for value, array in sample.items()}
