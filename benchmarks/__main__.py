"""The command: python -m benchmarks --help"""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import click

from benchmarks import report, workloads
from benchmarks.accuracy import measure_cosines, measure_tasks
from benchmarks.builds import measure_builds
from benchmarks.methods import measure_methods
from benchmarks.modernbert import measure_excludes, measure_modernbert
from benchmarks.paths import measure_paths
from benchmarks.speed import measure_memory, measure_speed
from benchmarks.tools import Subject, Tools
from engine import Table

_USUAL_PARTS = ("speed", "memory", "cosine", "tasks", "builds")
_SLOW_PARTS = ("methods", "modernbert", "excludes", "paths")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*_USUAL_PARTS, *_SLOW_PARTS]))
@click.option("--sst2", type=_FILE, required=True, help="SST-2's dev split: text, tab, label; no header.")
@click.option("--stsb", type=_FILE, help="The STS Benchmark's dev split: two texts and a score; no header.")
@click.option(
    "--work", type=click.Path(path_type=Path), default="build/benchmarks", help="Kept between runs."
)
@click.option("--olive-python", type=_FILE, help="Of an environment with Olive. By default one is made.")
@click.option("--openvino-python", type=_FILE, help="Of one with OpenVINO and NNCF. By default one is made.")
@click.option("--model", "models", multiple=True, default=("minilm", "bert-base"), help="A name in recipes/.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Timed turns for each model and workload.")
@click.option("--update", type=_FILE, help="A page to write the tables into, such as docs/benchmarks.md.")
def main(
    parts: tuple[str, ...],
    sst2: Path,
    stsb: Path | None,
    work: Path,
    olive_python: Path | None,
    openvino_python: Path | None,
    models: tuple[str, ...],
    rounds: int,
    update: Path | None,
) -> None:
    """Measure this project beside Olive and OpenVINO. By default: speed, memory, cosine, tasks and builds."""
    parts = parts or _USUAL_PARTS
    if "tasks" in parts and stsb is None:
        raise click.UsageError("The tasks part needs --stsb.")
    subjects = [Subject(name) for name in models]
    if missing := [str(subject.recipe) for subject in subjects if not subject.recipe.exists()]:
        raise click.UsageError(f"There is no {', '.join(missing)}.")
    work.mkdir(parents=True, exist_ok=True)
    pythons = {"olive": olive_python, "openvino": openvino_python}
    tools = Tools(work.absolute(), {peer: path and path.absolute() for peer, path in pythons.items()})
    sentences = [row[0] for row in workloads.read_rows(sst2)]

    def each_subject(measure: Callable[..., Iterable[Table]], *more: int) -> Iterable[Table]:
        return chain.from_iterable(measure(tools, subject, sentences, *more) for subject in subjects)

    # Generators: only those asked for do any work.
    tables = {
        "speed": each_subject(measure_speed, rounds),
        "memory": each_subject(measure_memory),
        "paths": each_subject(measure_paths, rounds),
        "modernbert": measure_modernbert(tools, sentences, rounds),
        "excludes": measure_excludes(tools, sentences),
        "cosine": each_subject(measure_cosines),
        "methods": each_subject(measure_methods, rounds),
        "tasks": measure_tasks(tools, sst2, stsb) if stsb else [],
        "builds": measure_builds(tools, subjects, rounds),
    }
    for part in parts:
        text = report.markdown(tables[part])
        click.echo(f"{text}\n")
        if update:
            # The page keeps the speeds of each kind of CPU.
            report.update(
                update, " ".join([part, *report.features()[-1:]]) if part == "speed" else part, text
            )


if __name__ == "__main__":
    main()
