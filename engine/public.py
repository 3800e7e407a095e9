"""What `engine` offers to steps."""

from engine.api.artifact import Artifact, Deliverable, link
from engine.api.context import Context, PinContext
from engine.api.findings import Chart, Gate, Json, Table
from engine.api.markdown import escape_markdown
from engine.api.options import InputPath, Location, Options
from engine.api.step import Step, step
from engine.api.tls import tls_context
from engine.api.written import write_pieces
from engine.digests import digest_file
from engine.errors import EngineError, StepError, did_you_mean
from engine.host import host_id
from engine.release.check import released_models

__all__ = [
    "Artifact",
    "Chart",
    "Context",
    "Deliverable",
    "EngineError",
    "Gate",
    "InputPath",
    "Json",
    "Location",
    "Options",
    "PinContext",
    "Step",
    "StepError",
    "Table",
    "did_you_mean",
    "digest_file",
    "escape_markdown",
    "host_id",
    "link",
    "released_models",
    "step",
    "tls_context",
    "write_pieces",
]
