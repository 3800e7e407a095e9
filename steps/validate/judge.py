"""The order of validation: choose the inputs, record the answers, then hold them against the limits."""

from engine import Context, StepError
from steps.artifacts import OnnxModel
from steps.common.feeds import fixed_length
from steps.validate.checks.costs import check_costs
from steps.validate.checks.limits import limits_for
from steps.validate.checks.parity import Parity
from steps.validate.checks.stages import check_stages
from steps.validate.checks.tokens import token_gate
from steps.validate.inputs.batches import fixed_batch
from steps.validate.inputs.suite import Suite, choose_suite
from steps.validate.measures.decisions import decider_for
from steps.validate.measures.scoring import scorer_for
from steps.validate.options import ValidateOptions
from steps.validate.running.recordings import record_model, record_source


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

    for axis, size in (
        ("batch", fixed_batch(info)),
        ("sequence", fixed_length(info) if suite.texts else None),
    ):
        if size:
            context.note(f"The model's {axis} axis is fixed at {size}, so no other size was tried.")
    if info.text:
        findings.gates.append(token_gate(model, suite, context))
    source = record_source(model, batches.all, options.threads, context)
    recording = record_model(model, batches.all, batches.typical, options.threads, context)
    parity = Parity(suite, info, source, recording, limits_for(info.precision, options), context)
    worst, is_sound = parity.check_values()
    if is_sound and decider:
        parity.check_agreement(decider)
    if is_sound and scorer:
        parity.check_score(scorer, options.max_drop)
    # Before the gates that are not about accuracy, which no step is blamed for.
    if options.stages:
        check_stages(model, parity, worst, options.threads)
    if is_sound:
        parity.check_independence()
    check_costs(model, recording, batches.typical, options, context)
    findings.summary = _summary(suite, context)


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
        if agreement["near_ties_aside"] > agreement["value"]:
            figure += f" ({agreement['near_ties_aside']:.4f} with near ties aside)"
    else:
        lowest = min(each.get("min_cosine", each.get("cosine")) for each in details["outputs"].values())
        figure = f"lowest cosine {lowest:.4f}"
    return f"passed on {inputs}: {figure}"
