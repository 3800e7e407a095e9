"""Writing a lock, and rebuilding against one."""

from dataclasses import replace
from pathlib import Path

from engine.errors import RefusedError, UsageError
from engine.lock.drift import first_other_bytes, first_other_file, recipe_drift
from engine.lock.file import Lock, LockedBuild, lock_path, read_lock, write_lock
from engine.problems import shown
from engine.recipe.build import Build
from engine.release.check import listed_digests, verify_release
from engine.release.contents import SUMS
from engine.release.manifest import MANIFEST, Manifest
from engine.report.model import RunReport
from engine.run.observer import Observer
from engine.run.prepare import read_locks
from engine.run.runner import open_run
from engine.run.settings import Settings
from engine.run.state import BuildState


def lock(builds: list[Build], settings: Settings, observer: Observer, *, update: bool) -> RunReport:
    """Build, and write the lock of each recipe whose builds all succeed. `update` resolves sources afresh."""
    recipes = _by_recipe(builds)
    made: dict[str, LockedBuild] = {}

    def keep(state: BuildState) -> None:
        made[state.build.name] = state.as_locked()

    pins = read_locks(builds)
    with open_run(builds, settings, observer, {} if update else pins) as this:
        report = this.carry_out(keep)
    for recipe, own in recipes.items():
        if all(build.name in made for build in own):
            entries = {build.name: made[build.name] for build in own}
            write_lock(recipe, Lock(builds=entries) if own[0].siblings else _added_to_lock(recipe, entries))
            report.notes.append(f"wrote {shown(lock_path(recipe))}")
    return report


def _by_recipe(builds: list[Build]) -> dict[Path, list[Build]]:
    recipes: dict[Path, list[Build]] = {}
    owners: dict[Path, Path] = {}
    for build in builds:
        if (owner := owners.setdefault(lock_path(build.recipe), build.recipe)) != build.recipe:
            message = f"{shown(owner)} and {shown(build.recipe)} would share {shown(lock_path(owner))}"
            raise UsageError(message, hint="Rename one of them.")
        recipes.setdefault(build.recipe, []).append(build)
    return recipes


def _added_to_lock(recipe: Path, entries: dict[str, LockedBuild]) -> Lock:
    """With --var, a run has only some of a recipe's builds, or ones that it would not make otherwise."""
    lock = read_lock(recipe) or Lock()
    for name, entry in entries.items():
        entry.from_var = name not in lock.builds or lock.builds[name].from_var
        lock.builds[name] = entry
    return lock


def verify(builds: list[Build], settings: Settings, observer: Observer) -> RunReport:
    """Rebuild with an empty cache. Compare with the lock or, without one, with the release in `out`."""
    expected = dict(read_locks(builds))
    against = {build.name: shown(lock_path(build.recipe)) for build in builds}
    released: dict[str, dict[str, str]] = {}
    for build in (build for build in builds if build.name not in expected):
        release = settings.out / build.name
        if not (release / MANIFEST).exists():
            message = f"{build.name} has no lock and no release in {shown(settings.out)} to compare with"
            raise UsageError(message, hint=f"Run `engine lock {shown(build.recipe)}` first.")
        verify_release(release)
        expected[build.name], against[build.name] = LockedBuild.of(Manifest.read(release)), shown(release)
        released[build.name] = listed_digests(release)

    def compare(state: BuildState) -> None:
        name, now = state.build.name, state.as_locked()
        found = [*filter(None, [first_other_bytes(expected[name], now)])]
        found += recipe_drift(expected[name], now, now.steps)
        if not found and name in released:
            files = {file: digest for file, digest in state.contents().digests.items() if file != SUMS}
            found += filter(None, [first_other_file(released[name], files)])
        if found:
            hint = "Rebuild with the recipe, the sources and the tool versions that are recorded there."
            raise RefusedError(
                "\n".join([f"the rebuild of {name} differs from {against[name]}", *found]), hint=hint
            )

    with open_run(builds, replace(settings, keep_going=True), observer, expected, cold=True) as this:
        report = this.carry_out(compare)
    report.notes += [
        f"{b.name} has the same bytes as {against[b.name]}" for b in report.builds if b.status == "ok"
    ]
    return report
