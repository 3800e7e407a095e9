"""Finds the steps that suit a source by building some of them, for `engine init`."""

from contextlib import AbstractContextManager
from dataclasses import replace

from engine import Artifact, EngineError, Json
from engine.commands import Observer, Settings, UsageError, built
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
        info = model.info
        *rewrites, validate = starter.later_steps(info, model)

    # Only trying tells whether a graph from elsewhere is an encoder. The first run finds these cached.
    for step in rewrites:
        try:
            with _built([*steps, step], settings, observer):  # Steps that are left out do not run.
                steps.append(step)
        except EngineError as error:
            steps.append(replace(step, left_out=error.message.splitlines()[0]))
    return starter.for_each_side([*steps, validate], info)


def _built(steps: list[Entry], settings: Settings, observer: Observer) -> AbstractContextManager[Artifact]:
    return built(starter.recipe_text("source", steps), settings, observer)
