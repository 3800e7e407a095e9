"""The order of validation: choose the inputs, record the answers, then hold them against the limits."""

from engine import Context, StepError, Table
from steps.artifacts import OnnxModel
from steps.validate import gates
from steps.validate.batches import Batch
from steps.validate.decisions import decider_for
from steps.validate.limits import limits_for
from steps.validate.options import ValidateOptions
from steps.validate.parity import Parity
from steps.validate.recordings import Recording, record_model, record_source
from steps.validate.scoring import Scorer, scorer_for
from steps.validate.stages import Stage, culprit, measure_stage, report_stages, size_mb
from steps.validate.suite import Suite, choose_suite
from steps.validate.tokens import token_gate


def judge(model: OnnxModel, options: ValidateOptions, context: Context) -> None:
    info, findings = model.info, context.findings
    decider = decider_for(info, assume_labels=options.min_agreement is not None or options.wants_score)
    if decider is None and options.min_agreement is not None:
        raise StepError(
            "min_agreement does not apply: the model gives no labels, spans or scores",
            hint="Embeddings are judged by min_cosine.",
            option="min_agreement",
        )
    suite = choose_suite(model, options.data, context)
    scorer = scorer_for(suite, info, decider, options, context)
    batches = suite.batches
    findings.details.update(precision=info.precision, inputs=len(suite.rows), data=suite.origin)

    if info.text:
        findings.gates.append(token_gate(model, suite, context))
    source = record_source(model, batches.all, options.threads, context)
    recording = record_model(model, batches.all, batches.typical, options.threads, context)
    parity = Parity(suite, info, source, recording, limits_for(info.precision, options), context)
    worst, is_sound = parity.check_values()
    if is_sound and decider:
        parity.check_agreement(decider)
    if is_sound and scorer:
        _check_score(parity, scorer, options.max_drop)
    # Every gate that has failed so far is about accuracy, which is what a step is blamed for.
    if options.stages:
        _check_stages(model, parity, worst, options.threads)
    if is_sound:
        parity.check_independence()
    _check_costs(model, recording, batches.typical, options, context)
    findings.summary = _summary(suite, context)


def _check_score(parity: Parity, scorer: Scorer, max_drop: float | None) -> None:
    findings, batches = parity.context.findings, parity.suite.batches.main
    before, after = (scorer.score(each.answers(batches)) for each in (parity.source, parity.model))
    # Rounded, so that 1 row in 100 is a drop of 0.01 and not a hair more.
    drop = round(before - after, 12)
    findings.details["metric"] = {"name": scorer.metric, "source": before, "model": after, "drop": drop}
    row = [scorer.metric, f"{before:.4f}", f"{after:.4f}", f"{drop:.4f}"]
    findings.tables.append(Table(title="Score", columns=["metric", "source", "model", "drop"], rows=[row]))
    if max_drop is not None:
        hint = f"The source scores {before:.4f} and the model {after:.4f}."
        findings.gates.append(gates.at_most(f"drop in {scorer.metric}", drop, max_drop, hint))


def _check_stages(model: OnnxModel, parity: Parity, batch: Batch, threads: int | None) -> None:
    """The same batch is run whether the gates pass or not, so that moving a limit runs nothing new."""
    context, typical = parity.context, parity.suite.batches.typical
    runs = [(stage, record_model(stage, [batch], typical, threads, context)) for stage in model.stages]
    stages = [
        measure_stage(stage, run, parity.source, batch, parity.limits)
        for stage, run in [*runs, (model, parity.model)]
    ]
    report_stages(stages, context)
    if failed := context.findings.failed_gates:
        step = culprit(stages).step
        context.findings.details["lost_at"] = step
        failed[0].hint = f"The accuracy was first lost in {step}. {failed[0].hint}"
        context.findings.tables.append(_stage_table(stages))


def _stage_table(stages: list[Stage]) -> Table:
    rows = [
        [
            stage.step,
            "no sound answer" if stage.error is None else f"{stage.error:.3g}",
            "yes" if stage.within_limits else "no",
        ]
        for stage in stages
    ]
    return Table(
        title="Each step, on the worst input's batch", columns=["step", "error", "within limits"], rows=rows
    )


def _check_costs(
    model: OnnxModel, recording: Recording, timed: Batch, options: ValidateOptions, context: Context
) -> None:
    findings, run = context.findings, recording.run
    findings.details.update(size_mb=size_mb(model), provider=run.provider, latency_ms=run.latency_ms)
    findings.details["timing"] = {
        "shape": timed.shape,
        "threads": options.threads,
        "recalled": not recording.fresh,
    }
    if model.info.use_gpu and run.provider == "CPUExecutionProvider":
        context.note("CUDA is not available, so this GPU model was validated and timed on the CPU.")
    if options.max_size_mb is not None:
        hint = "A lower precision in quantize makes it smaller."
        findings.gates.append(gates.at_most("size", size_mb(model), options.max_size_mb, hint, " MB"))
    if options.max_latency_ms is not None and run.latency_ms is not None:
        name = "latency" if recording.fresh else "latency, as timed earlier on this machine"
        hint = f"It is the median for an input of shape {timed.shape}. --force on this step times it again."
        findings.gates.append(gates.at_most(name, run.latency_ms, options.max_latency_ms, hint, " ms"))


def _summary(suite: Suite, context: Context) -> str:
    findings = context.findings
    details, inputs = findings.details, f"{len(suite.rows)} {suite.origin}"
    if failed := findings.failed_gates:
        blame = f"; accuracy first lost in {details['lost_at']}" if "lost_at" in details else ""
        return f"failed {len(failed)} of {len(findings.gates)} gates on {inputs}{blame}"
    if score := details.get("metric"):
        figure = f"{score['name']} {score['model']:.4f} (source {score['source']:.4f})"
    elif agreement := details.get("agreement"):
        figure = f"{agreement['measure']} {agreement['value']:.4f}"
    else:
        lowest = min(each.get("min_cosine", each.get("cosine")) for each in details["outputs"].values())
        figure = f"lowest cosine {lowest:.4f}"
    return f"passed on {inputs}: {figure}"
