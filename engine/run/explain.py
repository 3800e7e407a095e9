"""Why a step runs: how its key's material differs from the last time."""

import json
from pathlib import Path

from engine.api.findings import Json
from engine.cache.store import Store
from engine.differences import changes
from engine.digests import digest_json
from engine.files import write_atomically
from engine.recipe.build import Build, Task

_PARTS = {
    "code": "the step's code changed",
    "queries": "the query of an address changed",
    "host": "its result holds only for the machine that made it",
}


def remember(store: Store, build: Build, materials: dict[str, Json], staging: Path) -> None:
    """Keep the material of a build's finished steps, by id, for `earlier` to find."""
    before = earlier(store, build)
    if (now := before | materials) != before:
        write_atomically(_history_path(store, build), json.dumps({"version": 1, "steps": now}), staging)


def earlier(store: Store, build: Build) -> dict[str, Json]:
    try:
        history = json.loads(_history_path(store, build).read_bytes())
        return (
            {id: dict(material) for id, material in history["steps"].items()}
            if history["version"] == 1
            else {}
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def why(task: Task, before: Json | None, now: Json, forced: bool) -> list[str]:
    """For a step that does run."""
    return ["--force"] if forced else reasons(task, before, now) or ["its result is no longer in the cache"]


def reasons(task: Task, before: Json | None, now: Json) -> list[str]:
    """Empty if nothing changed. `now` has no "inputs" where they are not known yet."""
    if before is None or before.get("uses") != now["uses"]:
        return ["it has not been built before"]
    found = list(changes(before, now))
    if before.get("options") == now["options"] and before.get("order", now["order"]) != now["order"]:
        found.append("a mapping in its options is in another order")
    found += [text for part, text in _PARTS.items() if before.get(part) != now.get(part)]
    if before.get("platform") != now["platform"]:
        found.append(f"the platform changed from {before.get('platform')} to {now['platform']}")
    inputs = before.get("inputs", {})
    changed = [name for name, digest in now.get("inputs", {}).items() if inputs.get(name) != digest]
    return found + [f"its input from {task.inputs[name]} changed" for name in changed]


def _history_path(store: Store, build: Build) -> Path:
    return store.area("history") / digest_json([str(build.recipe.resolve()), build.name])
