"""Boils one runtime's schemas and kernels down to the entries that `runtimes.Form` reads."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import onnx

from engine import Json
from steps.target_runtime.runtimes import DOMAINS, short_type

_OPEN_ENDED = 2**31 - 1

Kernel = dict[str, set[str]]


def read_forms(schemas: list[Json], kernels: list[Json]) -> dict[str, Json]:
    by_operator = defaultdict(list)
    for kernel in kernels:
        by_operator[kernel["domain"], kernel["name"]].append(kernel)
    return {
        f"{schema['domain']}:{schema['name']}:{schema['since']}": {
            "attributes": {name: _default(text) for name, text in sorted(schema["attributes"].items())},
            "inputs": _parameters(schema["inputs"]),
            "outputs": _parameters(schema["outputs"]),
            "kernels": _kernels(schema, by_operator[schema["domain"], schema["name"]]),
        }
        for schema in schemas
        if schema["domain"] in DOMAINS
    }


def _default(serialized: str) -> Any:
    value = onnx.helper.get_attribute_value(onnx.AttributeProto.FromString(bytes.fromhex(serialized)))
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, int | float) else None


def _parameters(formal: list[tuple[str, str]]) -> str:
    return " ".join(short_type(kind) + "*" * (option == "Variadic") for kind, option in formal)


def _kernels(schema: Json, kernels: list[Json]) -> list[dict[str, str]]:
    allowed = {variable: set(types) for variable, types in sorted(schema["types"].items())}
    found = [
        {name: types & _with_half(kernel["types"].get(name, types)) for name, types in allowed.items()}
        for kernel in kernels
        if _serves(kernel["opsets"], schema["since"])
    ]
    if not found and _needs_no_kernel(schema):
        found = [allowed]
    return [
        {name: " ".join(sorted(map(short_type, types))) for name, types in kernel.items()}
        for kernel in _merged(found)
    ]


def _with_half(types: Collection[str]) -> set[str]:
    """Where there is no float16 kernel, onnxruntime casts to float and back."""
    return {*types, "tensor(float16)"} if "tensor(float)" in types else set(types)


def _serves(opsets: list[int], since: int) -> bool:
    """onnxruntime's rule: a kernel with no last opset does not serve an operator's later forms."""
    first, last = opsets
    return first == since or first < since <= last < _OPEN_ENDED


def _needs_no_kernel(schema: Json) -> bool:
    """onnxruntime makes an initializer of a Constant, and expands a function that it has no kernel for."""
    if schema["domain"] or not onnx.defs.has(schema["name"], schema["since"]):
        return False
    known: Any = onnx.defs.get_schema(schema["name"], schema["since"])  # Its stubs lack these properties.
    return bool(known.name == "Constant" or known.has_function or known.has_context_dependent_function)


def _merged(kernels: list[Kernel]) -> list[Kernel]:
    """Kernels that differ in one type variable alone become one."""
    kernels = sorted(kernels, key=lambda kernel: [sorted(types) for types in kernel.values()])
    for variable in kernels[0] if kernels else ():
        groups: dict[Any, Kernel] = {}
        for kernel in kernels:
            others = tuple(frozenset(types) for name, types in kernel.items() if name != variable)
            group = groups.setdefault(others, dict(kernel))
            group[variable] = group[variable] | kernel[variable]
        kernels = list(groups.values())
    return kernels
