"""The document that `--json` prints and `<name>.report.json` holds."""

from typing import Literal

from engine.api.findings import Findings
from engine.document import Document
from engine.errors import Exit

StepStatus = Literal["built", "cached", "failed", "skipped"]


class StepReport(Findings):
    id: str
    uses: str
    status: StepStatus
    inputs: dict[str, str] = {}
    """Input name to step id."""
    key: str | None = None
    digest: str | None = None
    seconds: float = 0.0
    reason: str | None = None
    """Why it ran."""
    measured: Literal["in this run", "in an earlier run", "on another machine"] | None = None
    """Where and when its findings were made."""
    error: str | None = None
    log: str | None = None


class BuildReport(Document):
    version: Literal[1] = 1
    name: str
    status: Literal["ok", "failed", "skipped"]
    exit_status: Exit = Exit.OK
    release: str | None = None
    files: dict[str, int] = {}
    """The size in bytes of each artifact file in the release."""
    unchecked: list[str] = []
    """The entries of `release` whose bytes no step with gates has passed."""
    errors: list[str] = []
    steps: list[StepReport]


class RunReport(Document):
    version: Literal[1] = 1
    builds: list[BuildReport] = []
    errors: list[str] = []
    """Those that belong to no one build."""
    warnings: list[str] = []
    notes: list[str] = []
    exit_status: Exit = Exit.OK
