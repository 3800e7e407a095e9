"""Judges whether a model's recorded answers are its source's."""

from dataclasses import dataclass

from engine import Context, StepError, Table
from steps.artifacts import ModelInfo
from steps.measure.agreement import agreement
from steps.measure.compare import Closeness, compare, worst_rows
from steps.samples.batches import Batch
from steps.tasks.parts.decisions import Decider
from steps.validate.checks import gates
from steps.validate.checks.limits import Limits
from steps.validate.references import Reference
from steps.validate.running.recordings import Recording
from steps.validate.suite import Suite

_SHOWN_ROWS = 5


@dataclass(frozen=True)
class Parity:
    """Each check adds its gates, details and tables to the step's findings."""

    reference: Reference
    info: ModelInfo
    model: Recording
    limits: Limits
    context: Context

    @property
    def suite(self) -> Suite:
        return self.reference.suite

    @property
    def source(self) -> Recording:
        return self.reference.answers

    def check_values(self) -> tuple[Batch, bool]:
        """Gives the worst input's batch, and whether the answers are sound enough for the other checks."""
        findings, batches = self.context.findings, self.suite.batches
        findings.gates.append(gates.shapes_gate(batches.all, self.model.run))
        if failed := [batch for batch in batches.all if batch.digest in self.model.run.failures]:
            return failed[0], False
        closeness = self.compare(self.model, batches.main)
        probes = compare(
            self.reference.probes.answers(batches.probes), self.model.answers(batches.probes), self.info
        )
        soundness = zip(gates.soundness_gates(closeness), gates.soundness_gates(probes), strict=True)
        findings.gates += [probed if main.passed else main for main, probed in soundness]
        is_sound = all(gate.passed for gate in findings.gates[-2:])
        if is_sound:
            findings.gates += gates.closeness_gates(closeness, self.limits)
            findings.details["outputs"] = {name: _figures(each) for name, each in closeness.items()}
        worst = worst_rows(closeness)[:_SHOWN_ROWS]
        findings.tables.append(self._worst_inputs(closeness, worst))
        row = self.suite.rows[worst[0]]
        return next(batch for batch in batches.main if row in batch.rows), is_sound

    def check_empty_text(self) -> None:
        """Every service gets one some day. It is no gate, as a model may never have been trained on one."""
        empty = self.suite.batches.empty
        if empty is None:
            return
        if empty.digest in self.model.run.failures:
            self.context.note(
                "The model cannot run an empty text, though the source can. That is no gate: do not give it "
                f"empty texts. onnxruntime says: {self.model.run.failures[empty.digest]}"
            )
            return
        closeness = compare(self.reference.probes.answers([empty]), self.model.answers([empty]), self.info)
        for name, each in closeness.items():
            is_within = (
                each.cosine >= self.limits.cosine if each.is_vector else each.error <= self.limits.row_error
            )
            if not is_within and each.source_finite.all():
                self.context.note(
                    f"On an empty text, {name} has a cosine of {each.cosine:.3f} and an error of "
                    f"{each.error:.2f}, which is past the limits. That is no gate: do not give it empty "
                    "texts, or exclude more in quantize."
                )

    def check_agreement(self, decider: Decider) -> None:
        findings, batches = self.context.findings, self.suite.batches.main
        found = agreement(self.source.answers(batches), self.model.answers(batches), decider)
        if found is None:
            if self.limits.agreement_is_set:
                raise StepError(
                    "min_agreement cannot be measured: the source makes no choice between these inputs",
                    hint="Give data with rows that it scores differently.",
                    option="min_agreement",
                )
            self.context.note(
                "The source makes no choice between these inputs, so agreement was not measured."
            )
            return
        findings.gates.append(gates.agreement_gate(found, decider, self.limits))
        findings.details["agreement"] = {
            "measure": decider.measure,
            "value": found.share,
            "near_ties_aside": found.clear_share,
        }
        if changes := list(found.changes.items())[:_SHOWN_ROWS]:
            rows = [[self.suite.show(self.suite.rows[position]), *change] for position, change in changes]
            findings.tables.append(
                Table(title="Changed answers", columns=["input", "source", "model"], rows=rows)
            )

    def compare(self, model: Recording, batches: list[Batch]) -> dict[str, Closeness]:
        return compare(
            self.source.answers(batches), model.answers(batches), self.reference.info, self.limits.rtol
        )

    def _worst_inputs(self, closeness: dict[str, Closeness], positions: list[int]) -> Table:
        rows = []
        for position in positions:
            broken = [name for name, each in closeness.items() if not each.row_error[position] >= 0]
            name = (
                broken[0] if broken else max(closeness, key=lambda name: closeness[name].row_error[position])
            )
            each = closeness[name]
            figures = [
                f"{each.row_cosine[position]:.5f}",
                f"{each.row_error[position]:.3g}",
                f"{each.difference[position]:.3g}",
            ]
            if broken:
                figures = ["", "not finite" if each.same_shape[position] else "another shape", ""]
            rows.append([self.suite.show(self.suite.rows[position]), name, *figures])
        return Table(
            title="Worst inputs", columns=["input", "output", "cosine", "error", "difference"], rows=rows
        )


def _figures(closeness: Closeness) -> dict[str, float]:
    cosines = {"min_cosine": closeness.cosine, "mean_cosine": float(closeness.row_cosine.mean())}
    return {
        **(cosines if closeness.is_vector else {"cosine": closeness.cosine}),
        "error": closeness.error,
        "max_difference": float(closeness.difference.max()),
    }
