"""Makes a job of a step whose inputs are built."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from engine.execute.job import Job, pack
from engine.recipe.build import Task
from engine.registry.code import deliverable_code
from engine.registry.plugins import module_name
from engine.run.state import BuildState, StepState

Preload = tuple[str, ...]

_AHEAD = 2  # The next step may be over at once, or need every core.


def job_for(build: BuildState, step: StepState, *, downloads: Path, offline: bool, force: bool) -> Job:
    task = step.task
    sources = {name: build.steps[other] for name, other in task.inputs.items()}
    arguments, paths = pack((task.options, {name: source.kind for name, source in sources.items()}))
    plugins = {module_name(path): path for path in build.build.plugins}
    assert step.material is not None
    return Job(
        material=step.material,
        module=task.step.function.__module__,
        step=task.step.name,
        arguments=arguments,
        paths=paths,
        inputs={name: source.result.files for name, source in sources.items() if source.result},
        plugins={module.partition(".")[0]: path.parent.resolve() for module, path in plugins.items()},
        plugin_modules=tuple(plugins),
        downloads=downloads,
        offline=offline,
        force=force,
        exclusive=task.step.exclusive,
        timeout=task.timeout,
        preload=task.step.preload,
    )


def deliverable_job(build: BuildState, step: StepState, *, downloads: Path) -> Job:
    """Runs no step, and only asks the artifact that `step` built for its deliverable."""
    job, kind = job_for(build, step, downloads=downloads, offline=True, force=False), step.kind
    assert step.result is not None
    return replace(
        job,
        material={**job.material, "deliverable": deliverable_code(kind), "of": step.result.digest},
        module=kind.deliverable_module or job.module,
        step=None,
        arguments=pack(kind)[0],
        inputs={"artifact": step.result.files},
        exclusive=False,
    )


def first_preloads(build: BuildState) -> Iterator[Preload]:
    return _preloads(build, [step.task for step in build.steps.values() if not step.task.inputs], _AHEAD)


def preloads_after(build: BuildState, task_id: str, ahead: int = _AHEAD) -> Iterator[Preload]:
    readers = [step.task for step in build.steps.values() if task_id in step.task.inputs.values()]
    return _preloads(build, readers, ahead)


def _preloads(build: BuildState, tasks: list[Task], ahead: int) -> Iterator[Preload]:
    """Of these and later ones, `ahead` steps deep. A step without any does not count."""
    for task in tasks:
        if task.step.preload:
            yield task.step.preload
        further = ahead - 1 if task.step.preload else ahead
        if further and not task.step.exclusive:  # Importing would disturb a step that measures time.
            yield from preloads_after(build, task.id, further)
