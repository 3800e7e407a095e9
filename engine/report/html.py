"""A build's report as one page, with no scripts and nothing to fetch."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING

from engine.report.model import BuildReport, StepReport

if TYPE_CHECKING:
    import jinja2

_BOX_WIDTH, _BOX_HEIGHT = 132, 50
_GAP_X, _GAP_Y = 20, 18


@dataclass(frozen=True)
class _Box:
    step: StepReport
    x: int
    y: int


def render_html(report: BuildReport) -> str:
    boxes = _lay_out(report.steps)
    return template().render(
        report=report,
        gates=[(step, gate) for step in report.steps for gate in step.gates],
        sections=sorted((step for step in report.steps if step.status != "skipped"), key=_urgency),
        boxes=boxes,
        box_width=_BOX_WIDTH,
        box_height=_BOX_HEIGHT,
        width=max((box.x for box in boxes.values()), default=0) + _BOX_WIDTH,
        height=max((box.y for box in boxes.values()), default=0) + _BOX_HEIGHT,
    )


def _urgency(step: StepReport) -> tuple[bool, bool]:
    """Failures come first, then the steps that judged the result."""
    return step.status != "failed", not step.gates


def _lay_out(steps: list[StepReport]) -> dict[str, _Box]:
    """Each step goes to the right of its inputs, and below the steps that are already there."""
    inputs = {step.id: list(step.inputs.values()) for step in steps}
    columns: dict[str, int] = {}
    for name in TopologicalSorter(inputs).static_order():
        columns[name] = max((columns[before] + 1 for before in inputs.get(name, ())), default=0)
    rows: dict[str, int] = {}
    taken: Counter[int] = Counter()
    for step in sorted(steps, key=lambda step: columns[step.id]):
        column = columns[step.id]
        rows[step.id] = max(taken[column], min((rows.get(name, 0) for name in inputs[step.id]), default=0))
        taken[column] = rows[step.id] + 1
    return {
        step.id: _Box(step, columns[step.id] * (_BOX_WIDTH + _GAP_X), rows[step.id] * (_BOX_HEIGHT + _GAP_Y))
        for step in steps
    }


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


@cache
def template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters["figure"] = _figure
    here = Path(__file__)
    return environment.from_string(
        here.with_name("html.jinja").read_text(encoding="utf-8"),
        globals={"style": here.with_name("html.css").read_text(encoding="utf-8")},
    )
