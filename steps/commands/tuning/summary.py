"""What a search found, as the document that --json prints."""

import statistics
from dataclasses import asdict

from engine import Json
from steps.commands.tuning.candidates import BASELINE, Candidate
from steps.commands.tuning.choice import TIE_RULE, front
from steps.commands.tuning.search import Search
from steps.commands.tuning.trials import Trial


def summary(search: Search, notes: list[str]) -> Json:
    on_front = {each.name for each in front(search.entrants)}
    failed = [trial for each in search.candidates if (trial := search.verdict(each)) and trial.failed_gates]
    check = search.checks[search.winner.name] if search.winner else None
    timing = next(iter(search.timings.values()), None)
    return {
        "version": 1,
        "goal": search.goal,
        "winner": search.winner and search.winner.name,
        "ties": search.ties,
        "nearest": None if check else min(failed, key=lambda trial: trial.distance).candidate.name,
        "second_half": check and _judged(check.held_out),
        "all_rows": check and _judged(check.whole),
        "batch_sizes": timing and {"latency": timing.latency.rows, "throughput": timing.throughput.rows},
        "threads": search.workload.threads or search.candidates[0].validation.threads,
        "candidates": [
            _row(search, each) | {"front": each.name in on_front}
            for each in search.candidates
            if each.name in search.trials
        ],
        "notes": [*notes, *_notes(search)],
        "seconds": round(search.budget.spent, 1),
    }


def _judged(trial: Trial) -> Json:
    return {
        "score": asdict(trial.score) if trial.score else None,
        "failed_gates": [
            f"{gate.name} is {gate.measured}, and must be {gate.limit}" for gate in trial.failed_gates
        ],
    }


def _row(search: Search, candidate: Candidate) -> Json:
    trial, verdict = search.trials[candidate.name], search.verdict(candidate)
    assert verdict
    row = {"name": candidate.name, "passed": verdict.passed, "error": trial.error, **_judged(trial)}
    if verdict is not trial:
        row["failed_gates"] = [f"on all rows, {gate}" for gate in _judged(verdict)["failed_gates"]]
    row |= dict.fromkeys(("size", "latency_ms", "rows_per_second", "times_fp32"))
    if timing := search.timings.get(candidate.name):
        row["size"] = trial.size
        row["latency_ms"], row["rows_per_second"] = (
            timing.latency.latency_ms,
            timing.throughput.rows_per_second,
        )
        if baseline := search.timings.get(BASELINE):
            row["times_fp32"] = {
                kind: statistics.median(getattr(timing, kind).speedups(getattr(baseline, kind)))
                for kind in ("latency", "throughput")
            }
    return row


def _notes(search: Search) -> list[str]:
    notes = []
    if search.winner and search.ties:
        notes.append(f"{search.winner.name} ties with {', '.join(search.ties)}. A tie goes to {TIE_RULE}.")
    if search.winner and len(search.checks) > 1:
        notes.append("An earlier choice failed on all rows, so the second half has had a part in this one.")
    if untried := [each.name for each in search.due]:
        notes.append(f"The budget left no time for {', '.join(untried)}. Run it again to go on.")
    first = search.candidates[0]
    if first.validation.data is None and first.validation.reference is None:
        notes.append(f"{first.judge} has no `data`, so the rows that were scored and timed are not your own.")
    if len(stems := list(first.draft.build.release)) > 1:
        notes.append(f'The figures are those of "{stems[0]}", the first in `release`. Every gate counts.')
    return notes
