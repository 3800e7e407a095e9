"""What each task means. A task is one file here, named as the task is, that defines `TASK`."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steps.tasks.parts.task import Task


def task_named(name: str | None) -> "Task":
    """None gives the task of a model of which nothing is known."""
    from steps.tasks.parts.task import Task

    task: Task = import_module(f"{__name__}.{name.replace('-', '_')}").TASK if name else Task()
    return task


def all_tasks() -> dict[str, "Task"]:
    """By name, in the order of their `precedence`."""
    names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if not module.ispkg]
    return {name: task_named(name) for name in sorted(names, key=lambda name: -task_named(name).precedence)}
