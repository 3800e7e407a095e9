"""A run from start to end: prepare, schedule, release, report."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import TYPE_CHECKING

from engine.cache.remote import Remote
from engine.cache.result import Result
from engine.cache.session import Cache
from engine.cache.store import Store
from engine.errors import Exit, RefusedError, from_os_error, worst
from engine.execute.local import Done, execute
from engine.execute.standby import Standby
from engine.host import default_jobs
from engine.lock.drift import first_other_bytes
from engine.lock.file import lock_path
from engine.problems import shown
from engine.recipe.build import Build
from engine.registry.code import code_digest, deliverable_code
from engine.registry.installed import tool_versions
from engine.release.early import EarlyDigests
from engine.release.manifest import Manifest, StepRecord
from engine.release.publish import publish, refuse_foreign_folder, refuse_unusable_folder
from engine.report.model import BuildReport, RunReport, StepReport
from engine.report.write import write_reports
from engine.run import explain
from engine.run.jobs import deliverable_job, first_preloads, job_for, preloads_after
from engine.run.keys import Specs
from engine.run.meanwhile import Chore
from engine.run.observer import Observer, StepListener, WarningOnce
from engine.run.prepare import Locks, check_locks, read_locks, require_builds, select, specify
from engine.run.scheduler import Scheduler
from engine.run.settings import Settings
from engine.run.state import BuildState, StepState

if TYPE_CHECKING:
    from engine.execute.cluster import Cluster


def run(builds: list[Build], settings: Settings | None = None, observer: Observer | None = None) -> RunReport:
    """Build and release. What goes wrong in a build is in the report; wrong settings raise `EngineError`."""
    settings, builds = settings or Settings(), require_builds(builds)
    locks = read_locks(builds)
    if settings.until is None:
        refuse_unusable_folder(settings.out)
        for build in builds:
            refuse_foreign_folder(settings.out / build.name)

    with ExitStack() as stack:
        hasher = ThreadPoolExecutor(1)
        stack.callback(hasher.shutdown, cancel_futures=True)
        earlier = EarlyDigests(hasher)
        if settings.until is None:
            for build in builds:
                earlier.start(settings.out / build.name)
        this = stack.enter_context(open_run(builds, settings, observer or Observer(), locks, eager=True))
        this.check_locks()
        report = this.carry_out(partial(this.release, earlier))

    for build_report in report.builds:
        # A report describes the last attempt at a release.
        if build_report.status != "skipped" and settings.until is None:
            try:
                write_reports(build_report, settings.out)
            except OSError as error:
                report.errors.append(
                    f"the report of {build_report.name} was not written: {from_os_error(error)}"
                )
                report.exit_status = worst([report.exit_status, Exit.FAILED])
    return report


@dataclass
class Run:
    """Builds that are ready to be scheduled."""

    states: list[BuildState]
    settings: Settings
    observer: WarningOnce
    cache: Cache
    specs: Specs
    locks: Locks
    cluster: "Cluster | None"
    standby: Standby

    def check_locks(self) -> None:
        check_locks(self.states, self.locks, self.settings.locked, self.observer.warn)

    def carry_out(self, finish: Callable[[BuildState], None]) -> RunReport:
        interrupted = False

        def end(state: BuildState) -> None:
            self._renew_deliverables(state)
            finish(state)

        try:
            Scheduler(self.states, self.cache, self.settings, self.observer, self._call_for, end).run(
                self._jobs
            )
        except KeyboardInterrupt:
            interrupted = True
        for state in self.states:
            done = {id: step.result.material for id, step in state.steps.items() if step.result}
            with suppress(OSError):  # Only the next explanation suffers.
                explain.remember(self.cache.store, state.build, done, self.cache.folder)
        return RunReport(
            builds=[state.report() for state in self.states],
            warnings=self.observer.warnings,
            exit_status=Exit.INTERRUPTED
            if interrupted
            else worst(state.exit_status for state in self.states),
        )

    def release(self, earlier: EarlyDigests, state: BuildState) -> None:
        name = state.build.name
        if name in self.locks and (difference := first_other_bytes(self.locks[name], state.as_locked())):
            message = f"{name} differs from {shown(lock_path(state.build.recipe))}"
            if self.settings.locked:
                hint = "Compare the machines and plugins, or accept the new bytes with `engine lock`."
                raise RefusedError(f"{message}\n{difference}", hint=hint)
            self.observer.warn(f"{message}: {difference}")
        if self.settings.until is None:
            contents = state.contents()
            publish(contents, self.settings.out / name, self.cache, earlier.digest, self.observer.warn)
            state.released = shown(self.settings.out / name)
            state.files = {file: blob.size for file, blob in contents.blobs.items()}

    def _jobs(self) -> int:
        return self.settings.jobs or (self.cluster.slots if self.cluster else default_jobs())

    def _renew_deliverables(self, build: BuildState) -> None:
        """Ask again what a release holds of an artifact, if the module that says so changed since."""
        for step in (step for id, step in build.steps.items() if id in build.build.release.values()):
            if step.result and step.result.deliverable_code != deliverable_code(step.kind):
                job = deliverable_job(build, step, downloads=self.specs.downloads)
                listener = StepListener(self.observer, build.build.name, step.task.id)
                done = execute(
                    job, self.cache, listener, Event(), partial(self.specs.recheck, job.module, {})
                )
                step.result = step.result.model_copy(update={"deliverable": done.result.deliverable})

    def _call_for(self, build: BuildState, step: StepState, force: bool, stop: Event) -> Callable[[], Done]:
        assert step.spec is not None
        job = job_for(build, step, downloads=self.specs.downloads, offline=self.settings.offline, force=force)
        listener = StepListener(self.observer, build.build.name, step.task.id)
        recheck = partial(self.specs.recheck, job.module, step.spec.files)
        # A step with no inputs reads this machine's files and credentials; a host-bound one measures it.
        if self.cluster and job.inputs and "host" not in job.material and not step.task.options.other_files():
            return partial(self.cluster.execute, job, listener, stop, recheck)
        standby = None if self.cluster else self.standby
        later_preloads = list(preloads_after(build, step.task.id))
        return partial(execute, job, self.cache, listener, stop, recheck, standby, later_preloads)


@contextmanager
def open_run(
    builds: list[Build],
    settings: Settings,
    observer: Observer,
    locks: Locks,
    *,
    cold: bool = False,
    eager: bool = False,
) -> Iterator[Run]:
    """Open the cache, and settle each step's sources. `locks` supplies pins. A `cold` run has no results.

    Meanwhile an `eager` one starts the first processes of a new build, unless others may have built it.
    """
    settings.check()
    states, store, watcher = select(builds, settings), Store(settings.cache_dir), WarningOnce(observer)
    own_folders = [settings.out, settings.cache_dir]
    specs = Specs(store.area("downloads"), settings.offline, own_folders, _chores(states))
    with ExitStack() as stack:
        if cold:
            store = Store(stack.enter_context(store.run_folder()) / "cold", within=store)
        remote = cluster = None
        if settings.remote_cache:
            remote = Remote(settings.remote_cache, writable=not settings.remote_read_only, warn=watcher.warn)
        cache = Cache(store, stack.enter_context(store.run_folder()), watcher.warn, remote)
        if settings.scheduler:
            from engine.execute.cluster import connect

            cluster = stack.enter_context(connect(settings.scheduler, cache))
        standby = stack.enter_context(closing(Standby(cache)))
        if eager and states and not remote and not cluster and not explain.earlier(store, states[0].build):
            standby.start(first_preloads(states[0]))
        for state in states:
            specify(state, specs, locks.get(state.build.name), watcher)
        yield Run(states, settings, watcher, cache, specs, locks, cluster, standby)


def _chores(states: list[BuildState]) -> Iterator[Chore]:
    for step in {step.task.step for state in states for step in state.steps.values()}:
        yield from (partial(code_digest, step), partial(tool_versions, step))
        yield from (partial(deliverable_code, kind) for kind in step.output)
    yield from (kind.model_rebuild for kind in (Result, StepRecord, Manifest, StepReport, BuildReport))
