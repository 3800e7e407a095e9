"""Builds a recipe that a command made up, to look at what comes out."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from engine.api.artifact import Artifact
from engine.errors import Exit, UsageError
from engine.execute.job import StepFailedError
from engine.problems import RecipeError
from engine.recipe.load import load_builds
from engine.run.observer import Observer
from engine.run.runner import open_run
from engine.run.settings import Settings


@contextmanager
def last_artifact(text: str, settings: Settings, observer: Observer) -> Iterator[Artifact]:
    with ExitStack() as stack:
        recipe = Path(stack.enter_context(tempfile.TemporaryDirectory()), "source.yaml")
        recipe.write_text(text, encoding="utf-8")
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
