"""Holds what the model finds to what its source or a baseline finds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine import Context, Gate, Json, Table
from steps.artifacts import Precision
from steps.measure.drop import Drop, paired_drop
from steps.measure.ranking import Ranking, overlaps, query_scores
from steps.validate.baseline.limits import against, of_baseline
from steps.validate.checks.drops import check_drop, drop_table
from steps.validate.checks.gates import at_least
from steps.validate.options import ValidateOptions
from steps.validate.retrieval.plan import TOP, Plan
from steps.validate.retrieval.searchers import Readers, VectorSearcher

_OVERLAP: dict[Precision, float] = {"fp32": 0.98, "fp16": 0.95, "int8": 0.8, "int4": 0.6}
_SHOWN_QUERIES, _SHOWN_CHARACTERS = 5, 100


@dataclass(frozen=True)
class Retrieval:
    plan: Plan
    options: ValidateOptions
    context: Context

    @cached_property
    def _own(self) -> list[Ranking]:
        return self.plan.searcher.rankings(self.plan.model)

    def check_source(self, precision: Precision) -> list[Json]:
        """Gives the figures of the metric, each way that it was measured."""
        options, details = self.options, self.context.findings.details
        gates_overlap = self.plan.metric is None or options.min_agreement is not None
        limit = _overlap_limit(options, precision) if gates_overlap else None
        searcher = self.plan.searcher
        found = self._compare(self.plan.source, isinstance(searcher, VectorSearcher), options, limit)
        counts = {
            "queries": len(searcher.searches.queries),
            "documents": len(searcher.searches.corpus.numbers),
        }
        details["retrieval"] = counts | found
        if self.plan.metric:
            details["metric"] = found["own"]["metric"]
        return [way["metric"] for way in found.values() if "metric" in way]

    def check_baseline(self) -> None:
        plan, findings, baseline = self.plan, self.context.findings, self.options.baseline
        if baseline is None or plan.baseline is None:
            return
        options = against(baseline, self.options)
        gates_overlap = plan.metric is None or baseline.min_agreement is not None
        limit = _overlap_limit(options, plan.baseline_precision) if gates_overlap else None
        crosses = baseline.same_index and self._fits_index(plan.baseline)
        findings.details["baseline"] = self._compare(plan.baseline, crosses, options, limit)

    def _fits_index(self, baseline: Readers) -> bool:
        searcher = self.plan.searcher
        if not isinstance(searcher, VectorSearcher):
            return False
        new, old = searcher.width(self.plan.model.queries), searcher.width(baseline.documents)
        if new != old:
            hint = "The new queries cannot search the old index. If you index anew, set `same_index: false`."
            shown = {"measured": f"{new} values", "limit": f"the baseline's {old}", "hint": hint}
            self.context.findings.gates.append(
                Gate(name="vector size", passed=False, option="baseline", **shown)
            )
        return new == old

    def _compare(self, other: Readers, crosses: bool, options: ValidateOptions, limit: float | None) -> Json:
        """The model's queries on its own documents and, if `crosses`, on the other's."""
        plan, findings, name = self.plan, self.context.findings, other.documents.name
        searches, is_baseline = plan.searcher.searches, other is plan.baseline
        expected = plan.searcher.rankings(other)
        ways = {"own": (f" against {name}" if is_baseline else "", self._own)}
        if crosses:
            crossed = plan.searcher.rankings(Readers(plan.model.queries, other.documents))
            ways["crossed"] = f" on {name}'s documents", crossed
        first_gate, drops, figures = len(findings.gates), dict[str, Drop](), dict[str, Json]()
        for way, (suffix, found) in ways.items():
            figures[way] = {}
            if plan.metric and searches.grades:
                label = plan.metric + suffix
                before, after = (
                    query_scores(plan.metric, each, searches.grades) for each in (expected, found)
                )
                drops[label] = paired_drop(before, after)
                figures[way]["metric"] = check_drop(
                    label, drops[label], options, self.context, name.capitalize()
                )
            label, shares = f"overlap@{TOP}{suffix}", overlaps(expected, found, TOP)
            drops[label] = paired_drop(np.ones(len(shares)), shares)
            figures[way]["overlap"] = self._check_overlap(label, drops[label], limit)
        if is_baseline:
            findings.gates[first_gate:] = [of_baseline(gate) for gate in findings.gates[first_gate:]]
        tables = [drop_table(drops, f"Retrieval against {name}", name.removeprefix("the "))]
        tables += self._changed_queries(expected, name)
        for table in tables:
            table.report_only = all(gate.passed for gate in findings.gates[first_gate:])
        findings.tables += tables
        return figures

    def _check_overlap(self, label: str, drop: Drop, limit: float | None) -> Json:
        share, low, high = round(drop.model, 12), 1 - drop.high, 1 - drop.low
        if limit is not None:
            hint = "To accept it as it is, set min_agreement. Judgements would tell whether it is any worse."
            self.context.findings.gates.append(at_least(label, share, limit, "min_agreement", hint))
            if low < limit <= high:
                self.context.note(
                    f"The data is too small to tell whether {label} reaches {limit:g}: over {drop.examples} "
                    f"queries it is {share:.4f}, with a 95% interval of {low:.4f} to {high:.4f}."
                )
        return {"name": label, "value": share, "interval": [low, high]}

    def _changed_queries(self, expected: list[Ranking], name: str) -> list[Table]:
        searches, shares = self.plan.searcher.searches, overlaps(expected, self._own, TOP)
        rows = [
            [searches.query_ids[at], searches.queries[at][:_SHOWN_CHARACTERS], f"{shares[at]:.1f}"]
            for at in np.argsort(shares, kind="stable")[:_SHOWN_QUERIES]
            if shares[at] < 1
        ]
        title = f"Queries whose results are least like {name}'s"
        return [Table(title=title, columns=["id", "query", f"overlap@{TOP}"], rows=rows)] if rows else []


def _overlap_limit(options: ValidateOptions, precision: Precision) -> float:
    return _OVERLAP[precision] if options.min_agreement is None else options.min_agreement
