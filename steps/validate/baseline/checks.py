"""With labels the model must not fall below the baseline. Without, it must agree with it."""

from engine import Gate, Json, StepError
from steps.measure.agreement import agreement
from steps.measure.compare import Closeness, compare
from steps.tasks.parts.decisions import Decider
from steps.validate.baseline.answers import Counterpart
from steps.validate.baseline.limits import against, coarser, of_baseline
from steps.validate.baseline_option import Baseline
from steps.validate.checks import gates
from steps.validate.checks.drops import check_drop, drop_table
from steps.validate.checks.limits import limits_for
from steps.validate.checks.parity import Parity
from steps.validate.options import ValidateOptions
from steps.validate.scoring import Scorer

_AGAINST = " against the baseline"


def check_baseline(
    counterpart: Counterpart,
    parity: Parity,
    decider: Decider | None,
    scorer: Scorer | None,
    options: ValidateOptions,
) -> None:
    context, batches, baseline = parity.context, parity.suite.batches.main, options.baseline
    assert baseline
    _refuse_idle_limits(baseline, decider, scorer)
    findings, options = context.findings, against(baseline, options)
    first_gate = len(findings.gates)
    old, new = counterpart.record(parity.suite, context), parity.model
    closeness = compare(old.answers(batches), new.answers(batches), counterpart.info)
    unlike = [name for name, each in closeness.items() if not (each.same_shape * each.source_finite).all()]
    # Embeddings of another size can still be scored.
    is_scorable = not unlike or (
        decider is None and all(each.source_finite.all() for each in closeness.values())
    )
    if unlike and not (scorer and is_scorable and baseline.min_cosine is None):
        hint = "Both must have the same tokens, labels and size of vector. Check `max_length` too."
        measured = f"another shape, or no finite values, in {', '.join(unlike)}"
        findings.gates.append(
            Gate(
                name=f"outputs{_AGAINST}",
                passed=False,
                measured=measured,
                limit="alike",
                hint=hint,
                option="baseline",
            )
        )
        return
    found: Json = {"model": counterpart.earlier.model.stem}
    if not unlike:
        limits = limits_for(coarser(counterpart.info, counterpart.earlier.model.info), options)
        agreed = decider and agreement(old.answers(batches), new.answers(batches), decider)
        if decider and agreed:
            found["agreement"] = {"measure": decider.measure, "value": agreed.share}
            if scorer is None or baseline.min_agreement is not None:
                gate = gates.agreement_gate(agreed, decider, limits)
                findings.gates.append(gate.model_copy(update={"name": gate.name + _AGAINST}))
        found["cosines"] = {name: each.cosine for name, each in closeness.items()}
        if not (scorer or agreed) or baseline.min_cosine is not None:
            findings.gates += _cosine_gates(closeness, limits.cosine)
    if scorer:
        drop = scorer.drop(scorer.metric, *(scorer.predict(each.answers(batches)) for each in (old, new)))
        found["metric"] = check_drop(scorer.metric + _AGAINST, drop, options, context, "The baseline")
        table = drop_table({scorer.metric: drop}, "Score against the baseline", "baseline")
        table.report_only = all(gate.passed for gate in findings.gates[first_gate:])
        findings.tables.append(table)
    findings.gates[first_gate:] = map(of_baseline, findings.gates[first_gate:])
    findings.details["baseline"] = found


def _refuse_idle_limits(baseline: Baseline, decider: Decider | None, scorer: Scorer | None) -> None:
    if baseline.max_drop is not None and scorer is None:
        hint = "Give data that has them, or set its min_agreement or min_cosine."
        raise StepError("the baseline's max_drop needs labels", hint=hint, option="baseline")
    if baseline.min_agreement is not None and decider is None:
        message = "the baseline's min_agreement does not apply: the model gives no labels, spans or scores"
        raise StepError(message, hint="Set its min_cosine.", option="baseline")


def _cosine_gates(closeness: dict[str, Closeness], limit: float) -> list[Gate]:
    hint = "To accept it as it is, set min_cosine."
    return [
        gates.at_least(f"{name}: cosine{_AGAINST}", each.cosine, limit, "baseline", hint)
        for name, each in closeness.items()
    ]
