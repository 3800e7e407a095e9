"""The order of validation: choose the inputs, record the answers, then hold them against the limits."""

from pathlib import Path

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel, Validation
from steps.files.collection import Collection
from steps.measure.agreement import decider_for
from steps.model.tensor import Tensors
from steps.sources.fetch.hub_data import fetched
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.task import Task
from steps.validate.baseline.answers import counterpart_of
from steps.validate.baseline.checks import check_baseline
from steps.validate.checks.costs import check_costs
from steps.validate.checks.independence import check_independence
from steps.validate.checks.layers import name_lossy_layers
from steps.validate.checks.limits import limits_for
from steps.validate.checks.parity import Parity
from steps.validate.checks.scores import check_scores, min_score_gates
from steps.validate.checks.stages import check_stages
from steps.validate.checks.tokens import reference_token_gates, token_gate
from steps.validate.checks.truncation import check_suite_truncation
from steps.validate.options import ValidateOptions
from steps.validate.references import choose_reference
from steps.validate.retrieval.checks import Retrieval
from steps.validate.retrieval.plan import plan_retrieval
from steps.validate.retrieval.truncation import check_cut_texts
from steps.validate.running.recordings import record_model
from steps.validate.scoring import scorer_for
from steps.validate.suite import Suite


def judge(model: OnnxModel, options: ValidateOptions, context: Context) -> Validation:
    info, findings, min_score = model.info, context.findings, options.min_score
    search, data = None, fetched(options.data, context.pin, context)
    if isinstance(data, Collection):
        search = Retrieval(plan_retrieval(model, data, options, context), options, context)
        options = options.without_retrieval()
    reference = choose_reference(model, data, options, context)
    suite, batches, named = reference.suite, reference.suite.batches, reference.named
    context.note(f"The reference is {named.reference}. {named.scope}")
    if info.overrides and not isinstance(options.reference, Path):
        context.note(f"The reference has the recipe's overrides too: {'; '.join(info.overrides)}.")
    findings.details.update(precision=info.precision, inputs=len(suite.rows), data=suite.origin)
    findings.details["reference"] = named.reference
    if info.text:
        findings.gates.append(token_gate(model, suite, context))
        findings.gates += reference_token_gates(suite, info, reference.answers)

    task, decider = _decider(reference.info, list(reference.probes.answers(batches.alone)), options)
    scorer = scorer_for(suite, reference.info, task, decider, options, context)
    baseline = options.baseline and counterpart_of(model, options.baseline, suite, options.threads, context)
    recording = record_model(model, batches.asked, batches.typical, options.threads, context)

    parity = Parity(reference, info, recording, limits_for(info.precision, options), context)
    worst, is_sound = parity.check_values()
    if is_sound and decider:
        parity.check_agreement(decider)
    scores = [check_scores(parity, scorer, options)] if is_sound and scorer else []
    if is_sound and search:
        scores = search.check_source(info.precision)
    met_by_source, missed_by_source = min_score_gates(scores, min_score, is_search=search is not None)
    findings.gates += met_by_source
    # The tables and the blame are about the gates so far, which compare the model with its source.
    for table in findings.tables:
        table.report_only |= not findings.failed_gates
    if options.stages:
        check_stages(model, parity, worst, options.threads)
        name_lossy_layers(model, worst, context)
    findings.gates += missed_by_source
    if is_sound and search:
        search.check_baseline()
    if is_sound and baseline:
        check_baseline(baseline, parity, decider, scorer, options)
    if is_sound:
        check_independence(parity)
        parity.check_empty_text()
    if search:
        check_cut_texts(model, search.plan, options.max_truncated, context)
    else:
        check_suite_truncation(suite, options.max_truncated, context)
    check_costs(model, recording, batches.typical, options, context)
    findings.summary = _summary(suite, context)
    return named


def _decider(
    info: ModelInfo, samples: list[Tensors], options: ValidateOptions
) -> tuple[Task, Decider | None]:
    wants_agreement = options.min_agreement is not None
    task, decider = decider_for(info, samples, assume_labels=wants_agreement or options.wants_score)
    if decider is None and wants_agreement:
        raise StepError(
            "min_agreement does not apply: the model gives no labels, spans or scores to compare",
            hint="Embeddings and other tensors are judged by min_cosine.",
            option="min_agreement",
        )
    return task, decider


def _summary(suite: Suite, context: Context) -> str:
    findings = context.findings
    details, inputs = findings.details, f"{len(suite.rows)} {suite.origin}"
    if retrieval := details.get("retrieval"):
        inputs = f"{retrieval['queries']} queries and {retrieval['documents']} documents"
    if failed := findings.failed_gates:
        blame = f"; accuracy first lost in {details['lost_at']}" if "lost_at" in details else ""
        return f"failed {len(failed)} of {len(findings.gates)} gates on {inputs}{blame}"
    if score := details.get("metric"):
        figure = f"{score['name']} {score['model']:.4f} (source {score['source']:.4f})"
    elif retrieval:
        figure = "{name} {value:.4f}".format(**retrieval["own"]["overlap"])
    elif agreement := details.get("agreement"):
        figure = f"{agreement['measure']} {agreement['value']:.4f}"
        if agreement["near_ties_aside"] > agreement["value"]:
            figure += f" ({agreement['near_ties_aside']:.4f} with near ties aside)"
    else:
        lowest = min(each.get("min_cosine", each.get("cosine")) for each in details["outputs"].values())
        figure = f"lowest cosine {lowest:.4f}"
    return f"passed on {inputs}: {figure}"
