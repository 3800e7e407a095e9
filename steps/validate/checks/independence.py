"""Checks that a row's answer is the same alone and in a padded batch."""

import numpy as np

from steps.artifacts import ModelInfo, TensorSpec
from steps.measure.compare import Closeness, compare
from steps.validate.checks.gates import at_most
from steps.validate.checks.limits import FLOAT_NOISE
from steps.validate.checks.parity import Parity
from steps.validate.running.recordings import Recording

_MODELS_FAULT = (
    "A row's answer changes with its batch or padding, as it does with `method: dynamic` in quantize."
)
_SOURCES_FAULT = (
    "A row's answer changes with its batch or padding, in the source too. Either an input has the wrong "
    "role, which `roles` corrects, or the source does not leave padding out."
)


def check_independence(parity: Parity) -> None:
    """An output whose shape changes with the batch cannot be compared, and counts as wholly wrong."""
    context, info, limit = parity.context, parity.info, parity.limits.batch_error
    in_source, in_model = (
        _alone_against_batched(each, parity) for each in (parity.reference.probes, parity.model)
    )
    dependent = [name for name, each in in_source.items() if not each.error <= FLOAT_NOISE]
    if dependent:
        context.note(f"In the source itself, {', '.join(dependent)} changes with the batch or padding.")
    judged = {
        spec.name: in_model[spec.name]
        for spec in info.outputs
        if spec.name not in dependent
        or parity.limits.batch_error_is_set
        or _should_ignore_padding(spec, in_source[spec.name], info)
    }
    if not judged:
        return
    together = parity.suite.batches.together
    if together.size > 1 and together.mask is not None and together.mask.all():
        context.note("The rows that were tried alone and batched have one length, so none was padded.")
    errors = {name: float(np.nan_to_num(each.error, nan=1)) for name, each in judged.items()}
    worst = max(errors, key=errors.__getitem__)
    cause = _MODELS_FAULT if in_source[worst].error <= limit else _SOURCES_FAULT
    hint = f"{cause} To accept it as it is, set max_batch_error."
    gate = at_most("error between alone and batched", errors[worst], limit, "max_batch_error", hint)
    context.findings.gates.append(gate)
    difference = max(float(np.nan_to_num(each.difference).max()) for each in judged.values())
    context.findings.details["batch_dependence"] = {"error": errors[worst], "max_difference": difference}


def _alone_against_batched(recording: Recording, parity: Parity) -> dict[str, Closeness]:
    batches = parity.suite.batches
    return compare(recording.answers(batches.alone), recording.answers([batches.together]), parity.info)


def _should_ignore_padding(output: TensorSpec, in_source: Closeness, info: ModelInfo) -> bool:
    """A model promises that by taking a mask, or by padding texts itself.

    It cannot hold for a total over the batch, nor for an output that grows with the padding.
    """
    promises = info.text is not None or any(spec.role == "attention_mask" for spec in info.inputs)
    first_axes = [spec.shape[0] for spec in info.inputs if spec.shape]
    has_rows = any(isinstance(size, str) or size in first_axes for size in output.shape[:1])
    return promises and has_rows and bool(in_source.same_shape.all())
