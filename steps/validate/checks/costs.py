"""A model's size and latency, and where it ran."""

from engine import Context
from steps.artifacts import OnnxModel
from steps.samples.batches import Batch
from steps.validate.checks.gates import at_most
from steps.validate.options import ValidateOptions
from steps.validate.running.recordings import CPU, Recording


def size_mb(model: OnnxModel) -> float:
    return sum(file.stat().st_size for file in model.files) / 1e6


def check_costs(
    model: OnnxModel, recording: Recording, timed: Batch, options: ValidateOptions, context: Context
) -> None:
    findings, run = context.findings, recording.run
    findings.details.update(size_mb=size_mb(model), provider=run.provider, latency_ms=run.latency_ms)
    findings.details["timing"] = {
        "shape": timed.shape,
        "threads": options.threads,
        "recalled": not recording.fresh,
    }
    if model.info.use_gpu and run.provider == CPU:
        context.note("CUDA is not available, so this GPU model was validated and timed on the CPU.")
    if options.max_size_mb is not None:
        hint = "A lower precision in quantize makes it smaller."
        findings.gates.append(
            at_most("size", size_mb(model), options.max_size_mb, "max_size_mb", hint, " MB")
        )
    if options.max_latency_ms is not None and run.latency_ms is not None:
        name = "latency" if recording.fresh else "latency, as timed earlier on this machine"
        hint = f"It is the median for an input of shape {timed.shape}. --force on this step times it again."
        findings.gates.append(
            at_most(name, run.latency_ms, options.max_latency_ms, "max_latency_ms", hint, " ms")
        )
