"""`engine plan`"""

import re
import sys
from pathlib import Path
from typing import Any

import click

from engine.cli import flags
from engine.cli.output import columns, error_line, printable, say, styled, terminal_width
from engine.cli.progress import watch
from engine.errors import UsageError
from engine.recipe.load import load_builds
from engine.run.plan import Plan, PlannedBuild, plan
from engine.run.settings import Settings

_WORDS = {
    "cached": ("cached", "cyan"),
    "run": ("will run", "yellow"),
    "maybe": ("may run", None),
    "failed": ("will fail", "red"),
    "skipped": ("skipped", None),
}


@click.command("plan")
@flags.together(flags.recipes, flags.out, flags.cache_dir, flags.selection, flags.offline, flags.remote)
@click.option(
    "--format", "form", type=click.Choice(["text", "mermaid"]), help="How to draw it. Default: text."
)
@flags.as_json
def command(
    paths: tuple[Path, ...], variables: dict[str, str], form: str | None, as_json: bool, **settings: Any
) -> int:
    """Show the steps, which of them would run, and why."""
    if form and as_json:
        raise UsageError("--format and --json contradict each other", hint="Drop one.")
    builds = load_builds(paths, variables)
    with watch() as observer:
        planned = plan(builds, Settings(**settings), observer)
    if as_json:
        click.echo(planned.model_dump_json(indent=2))
    else:
        click.echo(_mermaid(planned) if form == "mermaid" else "\n\n".join(map(_text, planned.builds)))
    for error in planned.errors:
        say(f"\n{error_line(error)}")
    return planned.exit_status


def _text(build: PlannedBuild) -> str:
    rows = [
        [
            step.id,
            styled(f"<- {', '.join(step.inputs.values())}" if step.inputs else "", dim=True),
            styled(*_WORDS[step.status]),
            printable(step.reason),
        ]
        for step in build.steps
    ]
    release = ", ".join(f"{stem} <- {task_id}" for stem, task_id in build.release.items())
    return "\n".join(
        [
            styled(build.name, bold=True),
            *columns(rows, width=terminal_width(sys.stdout)),
            f"  release: {release}",
        ]
    )


def _mermaid(planned: Plan) -> str:
    def label(text: str) -> str:
        return re.sub(r"[^\w .,:=-]", lambda match: f"#{ord(match[0])};", text)

    lines = ["flowchart TD"]
    for number, build in enumerate(planned.builds):
        nodes = {step.id: f"b{number}s{index}" for index, step in enumerate(build.steps)}
        lines.append(f'  subgraph b{number}["{label(build.name)}"]')
        for step in build.steps:
            lines.append(f'    {nodes[step.id]}["{label(step.id)}: {_WORDS[step.status][0]}"]')
            lines += [f"    {nodes[other]} --> {nodes[step.id]}" for other in step.inputs.values()]
        for index, (stem, task_id) in enumerate(build.release.items()):
            lines.append(f'    {nodes[task_id]} --> b{number}r{index}[("{label(stem)}")]')
        lines.append("  end")
    return "\n".join(lines)
