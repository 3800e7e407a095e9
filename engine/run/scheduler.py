"""Runs the steps of all builds as one graph. Steps with the same key run once."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from threading import Event

from engine.cache.result import Result
from engine.cache.session import Cache, LostBlobsError
from engine.digests import digest_json
from engine.errors import EngineError, from_os_error
from engine.execute.local import Done
from engine.run import explain
from engine.run.observer import Observer
from engine.run.settings import Settings
from engine.run.state import BuildState, StepState

MAX_ATTEMPTS = 50

Execute = Callable[[BuildState, StepState, bool, Event], Callable[[], Done]]
"""Given a step, whether it is forced and the signal to stop, the call that runs it in a thread."""


@dataclass(eq=False)
class _Action:
    """A key that must be built, and the steps that wait for it, each with its build's attempt."""

    key: str
    call: Callable[[], Done]
    priority: int
    waiting: list[tuple[BuildState, StepState, int]] = field(default_factory=list)


class Scheduler:
    def __init__(
        self,
        builds: list[BuildState],
        cache: Cache,
        settings: Settings,
        observer: Observer,
        execute: Execute,
        finish: Callable[[BuildState], None],
    ) -> None:
        """`finish` is called for each build as soon as all its steps are done."""
        self._cache, self._settings, self._observer = cache, settings, observer
        self._execute, self._finish = execute, finish
        self._position = {build: index for index, build in enumerate(builds)}
        self._to_advance = deque(build for build in builds if not build.exit_status)
        self._failed = len(self._to_advance) < len(builds)
        self._actions: dict[str, _Action] = {}
        self._queued: list[_Action] = []
        self._running: dict[Future[Done], _Action] = {}
        self._built: set[str] = set()
        self._errors: dict[str, EngineError] = {}
        self._stop = Event()

    def run(self, count_jobs: Callable[[], int]) -> None:
        self._advance_all()
        if not self._queued:
            return
        with ThreadPoolExecutor(jobs := count_jobs()) as executor:
            try:
                while True:
                    self._advance_all()
                    # Earlier builds first, so that releases appear one by one.
                    self._queued.sort(key=lambda action: action.priority)
                    while self._queued and len(self._running) < jobs and not self._halted:
                        action = self._queued.pop(0)
                        build, step, _ = action.waiting[0]
                        self._observer.started(build.build.name, step.task.id, step.reason or "")
                        self._running[executor.submit(action.call)] = action
                    if not self._running:
                        return
                    for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                        self._collect(self._running.pop(future), future)
            finally:
                self._stop.set()

    @property
    def _halted(self) -> bool:
        return self._failed and not self._settings.keep_going

    def _advance_all(self) -> None:
        while self._to_advance and not self._halted:
            self._advance(self._to_advance.popleft())

    def _advance(self, build: BuildState) -> None:
        try:
            while ready := build.order.get_ready():
                for step in (step for id, step in build.steps.items() if id in ready):
                    self._resolve(build, step)
            if not (build.order.is_active() or build.finished or build.exit_status):
                self._finish(build)
                build.finished = True
        except LostBlobsError as error:
            self._start_over(build, error)
        except (EngineError, OSError) as error:
            build.errors.append(from_os_error(error) if isinstance(error, OSError) else error)
            self._failed = True

    def _resolve(self, build: BuildState, step: StepState) -> None:
        try:
            step.material = build.material_of(step)
        except EngineError as error:
            return self._fail(build, step, error)
        key = digest_json(step.material)
        if key in self._errors:
            return self._fail(build, step, self._errors[key])
        forced = step.task.id in self._settings.force and key not in self._built
        if key not in self._actions and not forced and (result := self._cache.look_up(key)):
            self._cache.share(result)
            return self._succeed(build, step, result)

        before = explain.earlier(self._cache.store, build.build).get(step.task.id)
        step.reason, step.result = "; ".join(explain.why(step.task, before, step.material, forced)), None
        if key not in self._actions:
            self._actions[key] = _Action(
                key, self._execute(build, step, forced, self._stop), self._position[build]
            )
            self._queued.append(self._actions[key])
        return self._actions[key].waiting.append((build, step, build.attempt))

    def _collect(self, action: _Action, future: Future[Done]) -> None:
        del self._actions[action.key]
        first = action.waiting[0][1]
        waiting = [(build, step) for build, step, attempt in action.waiting if attempt == build.attempt]
        try:
            done = future.result()
        except LostBlobsError as error:
            for build in dict.fromkeys(build for build, _ in waiting):
                self._start_over(build, error)
        except CancelledError:
            raise KeyboardInterrupt from None
        except (EngineError, OSError) as error:
            self._errors[action.key] = from_os_error(error) if isinstance(error, OSError) else error
            for build, step in waiting:
                self._fail(build, step, self._errors[action.key])
        else:
            if done.built:
                self._built.add(action.key)
                first.status, first.seconds = "built", done.seconds
            for build, step in waiting:
                self._succeed(build, step, done.result, news=step is first)
                self._to_advance.append(build)

    def _succeed(self, build: BuildState, step: StepState, result: Result, *, news: bool = False) -> None:
        news = news or step.status == "skipped"
        step.result = result
        if step.status != "built":
            step.status, step.reason = "cached", None
        build.order.done(step.task.id)
        if news:
            self._observer.finished(build.build.name, step.report())

    def _fail(self, build: BuildState, step: StepState, error: EngineError) -> None:
        step.fail(error)
        self._failed = True
        self._observer.finished(build.build.name, step.report())

    def _start_over(self, build: BuildState, error: LostBlobsError) -> None:
        """Results whose bytes were lost are misses now, so a second pass rebuilds just those."""
        if build.attempt >= MAX_ATTEMPTS:
            build.errors.append(error)
            self._failed = True
        else:
            build.start_over()
            self._to_advance.append(build)
