"""Finds the steps that suit a source by building some of them, for `engine init`."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from engine.api.artifact import Artifact
from engine.api.findings import Json
from engine.errors import EngineError, Exit, UsageError
from engine.execute.job import StepFailedError
from engine.recipe.load import load_builds
from engine.recipe.problems import RecipeError
from engine.run.observer import Observer
from engine.run.runner import open_run
from engine.run.settings import Settings
from steps.artifacts import Checkpoint, OnnxModel, Task
from steps.commands import starter
from steps.commands.starter import Entry


def steps_for(loading: Json, task: Task | None, settings: Settings, observer: Observer) -> list[Entry]:
    """`loading` has the options of `load`."""
    with _built([Entry("load", loading)], settings, observer) as loaded:
        if isinstance(loaded, Checkpoint):
            return starter.checkpoint_steps(loading, loaded, task)
        if task and isinstance(loaded, OnnxModel):
            raise UsageError(
                "--task does not apply to an ONNX file, whose outputs are fixed", hint="Drop it."
            )
        steps = starter.first_steps(loading, loaded, task)
    with _built(steps, settings, observer) as model:
        assert isinstance(model, OnnxModel)
        *rewrites, validate = starter.later_steps(model.info, model)

    # Only trying tells whether a graph from elsewhere is an encoder. The first run finds these cached.
    for step in rewrites:
        try:
            with _built([*steps, step], settings, observer):  # Steps that are left out do not run.
                steps.append(step)
        except EngineError as error:
            steps.append(replace(step, left_out=error.message.splitlines()[0]))
    return [*steps, validate]


@contextmanager
def _built(steps: list[Entry], settings: Settings, observer: Observer) -> Iterator[Artifact]:
    """The last step's artifact."""
    with ExitStack() as stack:
        recipe = Path(stack.enter_context(tempfile.TemporaryDirectory()), "source.yaml")
        recipe.write_text(starter.recipe_text("source", steps), encoding="utf-8")
        try:
            builds = load_builds([recipe])
        except RecipeError as error:
            raise UsageError(error.problems[0].message, hint=error.problems[0].hint) from None
        run = stack.enter_context(open_run(builds, settings, observer, {}))
        [build] = run.states
        last, folder = list(build.steps.values())[-1], run.cache.temporary()
        report = run.carry_out(
            lambda _: run.cache.materialise(last.result.files if last.result else {}, folder)
        )
        if report.exit_status == Exit.INTERRUPTED:
            raise KeyboardInterrupt
        if failure := next(iter(build.all_errors), None):
            if isinstance(failure, StepFailedError):
                failure.hint = failure.hint_with_log
            raise failure
        yield last.kind(folder)
