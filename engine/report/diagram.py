"""A build's steps and their inputs, drawn in SVG."""

from collections import Counter
from graphlib import TopologicalSorter

from markupsafe import Markup

from engine.report.markup import lines, tag
from engine.report.model import StepReport

_WIDTH, _HEIGHT = 132, 50
_GAP_X, _GAP_Y = 20, 18
_LONGEST_ID = 16

_Corner = tuple[int, int]


def diagram(steps: list[StepReport]) -> Markup:
    corners = _lay_out(steps)
    width = max((x for x, _ in corners.values()), default=0) + _WIDTH + 4
    height = max((y for _, y in corners.values()), default=0) + _HEIGHT + 4
    arrows = [
        _arrow(corners[source], corners[step.id])
        for step in steps
        for source in step.inputs.values()
        if source in corners
    ]
    return tag(
        "svg",
        lines(*arrows, *(_box(step, corners[step.id]) for step in steps)),
        width=width,
        viewBox=f"-2 -2 {width} {height}",
        role="img",
        aria_label="The steps and their inputs",
    )


def _lay_out(steps: list[StepReport]) -> dict[str, _Corner]:
    """Each step goes to the right of its inputs, and below the steps that are already there."""
    inputs = {step.id: list(step.inputs.values()) for step in steps}
    columns: dict[str, int] = {}
    for name in TopologicalSorter(inputs).static_order():
        columns[name] = max((columns[before] + 1 for before in inputs.get(name, ())), default=0)
    rows: dict[str, int] = {}
    taken: Counter[int] = Counter()
    for name in sorted(inputs, key=columns.__getitem__):
        column = columns[name]
        rows[name] = max(taken[column], min((rows.get(before, 0) for before in inputs[name]), default=0))
        taken[column] = rows[name] + 1
    return {name: (columns[name] * (_WIDTH + _GAP_X), rows[name] * (_HEIGHT + _GAP_Y)) for name in inputs}


def _arrow(source: _Corner, target: _Corner) -> Markup:
    x, y, to = source[0] + _WIDTH, source[1] + _HEIGHT // 2, target[1] + _HEIGHT // 2
    return tag("path", d=f"M{x} {y} C{x + 10} {y} {x + 2} {to} {x + 12} {to} H{target[0]} m-5 -4 l5 4 l-5 4")


def _box(step: StepReport, corner: _Corner) -> Markup:
    label = step.id if len(step.id) <= _LONGEST_ID else f"{step.id[: _LONGEST_ID - 1]}…"
    took = f", {step.seconds:.1f} s" if step.status in ("built", "failed") else None
    return tag(
        "g",
        tag("title", step.id),
        tag("rect", width=_WIDTH, height=_HEIGHT, rx=6),
        tag("text", label, x=9, y=21),
        tag("text", step.status, took, x=9, y=39, class_="status"),
        class_=step.status,
        transform=f"translate({corner[0]} {corner[1]})",
    )
