"""How a build differs from its lock."""

from collections.abc import Collection, Iterator, Mapping

from engine.differences import changes
from engine.lock.file import Lock, LockedBuild


def recipe_drift(locked: LockedBuild, now: LockedBuild, all_ids: Mapping[str, object]) -> Iterator[str]:
    """What is known before anything runs. `now` may hold only some of the steps in `all_ids`."""
    for task_id, step in now.steps.items():
        before = locked.steps.get(task_id)
        if before is None:
            yield f"{task_id}: the step is new"
        elif before.uses != step.uses:
            yield f"{task_id}: it uses {step.uses}, not {before.uses}"
        else:
            if before.inputs != step.inputs:
                yield f"{task_id}: its input is {_ids(step.inputs)}, not {_ids(before.inputs)}"
            yield from (f"{task_id}: {change}" for change in changes(dict(before), dict(step)))
    yield from (f"{task_id}: the step is gone" for task_id in locked.steps if task_id not in all_ids)
    if locked.release != now.release:
        yield f"`release` is {now.release}, not {locked.release}"


def gone_builds(lock: Lock, names: Collection[str]) -> Iterator[str]:
    """`names` are those of all builds that the recipe makes without --var."""
    for name, build in lock.builds.items():
        if name not in names and not build.from_var:
            yield f'the recipe no longer makes the build "{name}"'


def unchecked_builds(lock: Lock, names: Collection[str]) -> list[str]:
    """The others that only the lock has. They are no drift, as --var may still make them."""
    return [name for name, build in lock.builds.items() if name not in names and build.from_var]


def first_other_bytes(locked: LockedBuild, now: LockedBuild) -> str | None:
    """What is known afterwards. `now` is in running order, so this names where the difference starts."""
    for task_id, step in now.steps.items():
        before = locked.steps.get(task_id)
        if before and step.output and before.output != step.output:
            return f"{task_id} is the first step whose bytes differ"
    comparable = now.files and now.release == locked.release
    return first_other_file(locked.files, now.files) if comparable else None


def first_other_file(before: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    for name in (*now, *before):
        if before.get(name) != now.get(name):
            change = "is new" if name not in before else "is gone" if name not in now else "differs"
            return f"the released file {name} {change}"
    return None


def _ids(inputs: Mapping[str, str]) -> str:
    return ", ".join(inputs.values()) or "nothing"
