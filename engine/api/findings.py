"""What a step measured or decided. Findings go to the terminal and the report, never into a release."""

from typing import Any

from pydantic import Field

from engine.document import Document

Json = dict[str, Any]


class Gate(Document):
    """One check on a step's result. A gate that did not pass ends the build with status 3."""

    name: str
    passed: bool
    measured: str
    limit: str
    hint: str | None = None
    option: str | None = None
    """The step's option that sets the limit. If the recipe has it, the error points there."""


class Table(Document):
    """Rows of plain text. The terminal shows them when the step fails a gate; the report always does."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    report_only: bool = False
    """It does not explain the failure, so the terminal leaves it out."""


class Chart(Document):
    """Labelled values, drawn as bars in the report."""

    title: str
    unit: str
    values: dict[str, float]


class Findings(Document):
    summary: str = ""
    details: Json = Field(default_factory=dict)
    notes: list[str] = Field(default_factory=list)
    gates: list[Gate] = Field(default_factory=list)
    tables: list[Table] = Field(default_factory=list)
    charts: list[Chart] = Field(default_factory=list)

    @property
    def failed_gates(self) -> list[Gate]:
        return [gate for gate in self.gates if not gate.passed]
