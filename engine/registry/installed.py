"""Steps from installed packages, the built-in ones among them."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module, metadata
from types import ModuleType

from engine.api.step import Step
from engine.errors import UsageError

DISTRIBUTION = "onnx-recipe-engine"
NOT_INSTALLED = "not installed"


@cache
def entry_points() -> tuple[metadata.EntryPoint, ...]:
    return tuple(metadata.entry_points(group="engine.steps"))


@cache
def installed_steps() -> Mapping[str, Step]:
    """An entry point names a step, a module of steps, or a package whose modules hold steps."""
    steps: dict[str, Step] = {}
    for entry in entry_points():
        try:
            found = list(_steps_of(entry.load()))
        except Exception as error:
            owner = entry.dist.name if entry.dist else entry.value
            message = f"the steps of {owner} cannot be loaded: {type(error).__name__}: {error}"
            raise UsageError(message, hint="Reinstall or remove that package.") from error
        for step in found:
            if (first := steps.setdefault(step.name, step)) is not step:
                modules = f"{first.function.__module__} and {step.function.__module__}"
                raise UsageError(f'{modules} both define the step "{step.name}"', hint="Uninstall one.")
    return dict(sorted(steps.items()))


@cache
def tool_version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return NOT_INSTALLED


def tool_versions(step: Step) -> dict[str, str]:
    """The versions of a step's tools, of the package that it comes from, and of the engine."""
    package = step.function.__module__.partition(".")[0]
    owners = [_owner(entry) for entry in entry_points() if entry.module.partition(".")[0] == package]
    return {name: tool_version(name) for name in sorted({DISTRIBUTION, *step.tools, *owners})}


def steps_in(module: ModuleType) -> list[Step]:
    return [value for value in vars(module).values() if isinstance(value, Step)]


@cache
def _owner(entry: metadata.EntryPoint) -> str:
    return entry.dist.name if entry.dist else DISTRIBUTION


def _steps_of(target: Step | ModuleType) -> Iterator[Step]:
    if isinstance(target, Step):
        yield target
        return
    yield from steps_in(target)
    for module in pkgutil.iter_modules(getattr(target, "__path__", [])):
        if not module.name.startswith("_"):
            yield from steps_in(import_module(f"{target.__name__}.{module.name}"))
