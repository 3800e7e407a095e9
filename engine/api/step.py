"""A step is a typed function. Its signature is its contract, and is checked when it is defined."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, overload

from engine.api.artifact import Artifact
from engine.api.context import Context, PinContext
from engine.api.findings import Json
from engine.api.options import Options
from engine.errors import UsageError

Kinds = tuple[type[Artifact], ...]


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    function: Callable[..., Artifact]
    inputs: Mapping[str, Kinds]
    options: type[Options]
    output: Kinds
    tools: tuple[str, ...]
    gives: Callable[[Any], Kinds] | None
    pin: Callable[[Any, PinContext], Json | None] | None
    host_bound: Callable[[Any], bool] | None
    exclusive: bool
    preload: tuple[str, ...] = ()
    writes_once: bool = False

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    def __call__(self, inputs: Mapping[str, Artifact], options: Options, context: Context) -> Artifact:
        extras = {"options": options, "context": context}
        wanted = inspect.signature(self.function).parameters
        return self.function(**inputs, **{name: value for name, value in extras.items() if name in wanted})


@overload
def step(function: Callable[..., Artifact], /) -> Step: ...


@overload
def step(
    *,
    tools: Iterable[str] = (),
    gives: Callable[[Any], Kinds] | None = None,
    pin: Callable[[Any, PinContext], Json | None] | None = None,
    host_bound: Callable[[Any], bool] | None = None,
    exclusive: bool = False,
    preload: Iterable[str] = (),
    writes_once: bool = False,
) -> Callable[[Callable[..., Artifact]], Step]: ...


def step(
    function: Callable[..., Artifact] | None = None,
    /,
    *,
    tools: Iterable[str] = (),
    gives: Callable[[Any], Kinds] | None = None,
    pin: Callable[[Any, PinContext], Json | None] | None = None,
    host_bound: Callable[[Any], bool] | None = None,
    exclusive: bool = False,
    preload: Iterable[str] = (),
    writes_once: bool = False,
) -> Step | Callable[[Callable[..., Artifact]], Step]:
    """Make a step of a function that takes artifacts, `options` and `context`, and returns an artifact.

    Args:
        tools: The distributions whose versions can change the result. They are part of the cache key.
        gives: Narrows the kinds of artifact returned, given the options, for checking before a run.
        pin: Names the exact version of whatever remote thing the options refer to. It runs before the
            cache lookup, on every run and in the parent process, so it must be quick and import little.
            Its result is part of the cache key and of the manifest. Call `context.progress` before asking a
            server, and the run does other work while it waits.
        host_bound: Whether, given the options, the result holds only on the machine that made it.
        exclusive: Run with no other step running, as timing needs.
        preload: Installed modules that the function imports when it runs. Its process then starts early, and
            imports them while earlier steps work.
        writes_once: It never changes a file that `write_pieces` wrote, so the cache need not hash that again.
    """

    def define(function: Callable[..., Artifact]) -> Step:
        name = function.__name__
        hints = get_type_hints(function)
        parameters = inspect.signature(function).parameters
        options = hints.get("options", None if "options" in parameters else Options)
        if not (isinstance(options, type) and issubclass(options, Options)):
            raise _bad_signature(function, 'argument "options"', "a subclass of engine.Options")
        if hints.get("context") is not Context or "context" not in parameters:
            raise _bad_signature(function, 'argument "context"', "engine.Context")
        inputs = {
            parameter: _kinds(function, f'argument "{parameter}"', hints.get(parameter))
            for parameter in parameters
            if parameter not in ("options", "context")
        }
        output = _kinds(function, "result", hints.get("return"))
        versioned, running = tuple(sorted(tools)), (exclusive, tuple(preload), writes_once)
        return Step(name, function, inputs, options, output, versioned, gives, pin, host_bound, *running)

    return define(function) if function else define


def _kinds(function: Callable[..., Artifact], part: str, hint: Any) -> Kinds:
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not all(isinstance(kind, type) and issubclass(kind, Artifact) for kind in kinds):
        raise _bad_signature(function, part, "a subclass of engine.Artifact, or a union of them")
    return kinds


def _bad_signature(function: Callable[..., Artifact], part: str, wanted: str) -> UsageError:
    code = function.__code__
    return UsageError(
        f'step "{function.__name__}" ({code.co_filename}:{code.co_firstlineno}) has a wrong signature',
        hint=f"Its {part} must be annotated as {wanted}.",
    )
