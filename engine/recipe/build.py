"""A checked recipe, ready to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from engine.api.options import Options
from engine.api.step import Step
from engine.problems import Place


@dataclass(frozen=True, eq=False)
class Task:
    """One use of a step in a build."""

    id: str
    step: Step
    options: Options
    inputs: Mapping[str, str]
    """Input name to task id."""
    timeout: float | None
    place: Place
    option_places: Mapping[str, Place]


@dataclass(frozen=True, eq=False)
class Build:
    name: str
    recipe: Path
    tasks: Mapping[str, Task]
    """By id, each after its inputs."""
    release: Mapping[str, str]
    """File stem to task id."""
    plugins: tuple[Path, ...]
    place: Place
    """Where it is named."""
    siblings: frozenset[str] | None = None
    """The names of all builds of its recipe. None if --var set a variable, which may give other ones."""

    def leading_to(self, task_id: str) -> set[str]:
        """The ids of a task and of all that it needs."""
        needed = {task_id}
        for task in reversed(list(self.tasks.values())):
            if task.id in needed:
                needed.update(task.inputs.values())
        return needed
