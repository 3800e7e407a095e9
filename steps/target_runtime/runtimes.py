"""What each release of onnxruntime has: IR version, opsets, operators, and their CPU kernels."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

from steps.onnx.builder import CONTRIB
from steps.target_runtime.versions import known_versions, minor, numbers, table

DOMAINS = ("", "ai.onnx.ml", CONTRIB)
EXTENSIONS = "ai.onnx.contrib"
BIAS_BROADCAST = "attention broadcasts its bias"


@dataclass(frozen=True)
class Form:
    """An operator as it is from one opset on."""

    since: int
    attributes: dict[str, Any]
    """Each with its default, where that is a number or a string."""
    inputs: str
    """A type variable or a type for each, between spaces. One that ends in `*` repeats."""
    outputs: str
    kernels: list[dict[str, str]]
    """For each kernel, the types that each variable may take, between spaces."""


@dataclass(frozen=True)
class Runtime:
    version: str
    ir_version: int
    opsets: dict[str, int]

    def form(self, domain: str, operator: str, opset: int) -> Form | None:
        """What a node means in a model of that opset. None if this release has no such operator."""
        for since, history in _histories().get((domain, operator), []):
            entry = next((history[version] for version in reversed(history) if self.reaches(version)), None)
            if entry and since <= opset:
                return Form(since, **entry)
        return None

    def has(self, behaviour: str) -> bool:
        """False if a trial showed that this release lacks it."""
        return self.reaches(table()["behaviours"].get(behaviour, self.version))

    def reaches(self, version: str) -> bool:
        return numbers(self.version) >= numbers(version)


def runtime(version: str) -> Runtime:
    return Runtime(minor(version), **table()["runtimes"][minor(version)])


@cache
def all_runtimes() -> list[Runtime]:
    """Oldest first."""
    return [runtime(version) for version in known_versions()]


def short_type(name: str) -> str:
    """`float` for `tensor(float)`."""
    return re.sub(r"\btensor\((\w+)\)", r"\1", name.replace(" ", ""))


@cache
def _histories() -> dict[tuple[str, str], list[tuple[int, dict[str, Any]]]]:
    """Each operator's forms, newest first. A form has an entry for each release that changed it."""
    histories = defaultdict(list)
    for key, history in table()["operators"].items():
        domain, operator, since = key.split(":")
        histories[domain, operator].append((int(since), history))
    return {operator: sorted(forms, reverse=True) for operator, forms in histories.items()}
