"""What one release of onnxruntime lacks to run one node."""

from steps.target_runtime.runtimes import Form, Runtime, all_runtimes
from steps.target_runtime.uses import UNKNOWN, Use
from steps.targets import OLDEST_ONNXRUNTIME, OPERATORS

_CHANGED = {"DFT": 20, "GridSample": 20, "GroupNormalization": 21, "Attention": 24, "BitShift": 28}

Bindings = list[tuple[str, str]]
"""For each of a node's inputs and outputs: the schema's type variable or fixed type, and the node's type."""


def lack(use: Use, opset: int, runtime: Runtime) -> str | None:
    """Names what is missing, in a model of that opset. None if the node runs."""
    if use.domain == OPERATORS:
        return None if runtime.reaches(OLDEST_ONNXRUNTIME) else "the interface that compile's library uses"
    form = runtime.form(use.domain, use.op_type, opset)
    newest = all_runtimes()[-1].form(use.domain, use.op_type, opset)
    # What loads in the newest release with no kernel at all is a function, expanded into other nodes.
    if form is None or (not form.kernels and newest and newest.kernels):
        return use.operator
    if opset < _last_change(use) <= use.since:
        return f"{use.operator} as opset {use.since} defines it"
    for name, value in use.attributes:
        if name not in form.attributes or not runtime.has(f"{use.operator} {name}"):
            return f'the attribute "{name}" of {use.operator}'
        if not runtime.has(f"{use.operator} {name}={value}"):
            return f"{use.operator} with {name}={value}"

    bindings: Bindings = []
    for side, formal, types in (("input", form.inputs, use.inputs), ("output", form.outputs, use.outputs)):
        variables = _variables(formal, len(types))
        for index, kind in enumerate(types):
            if kind and index >= len(variables):
                return f"{side} {index + 1} of {use.operator}"
            if kind and kind != UNKNOWN:
                bindings.append((variables[index], kind))
    if form.kernels and not _has_kernel(form, bindings):
        return f"{use.operator} for {' and '.join(_missing_types(form, bindings))}"
    return None


def _last_change(use: Use) -> int:
    """The last opset, of those after 19, that changed what this node computes. 0 if none did.

    Up to 28, all other revisions only added attributes, inputs or types, and `lack` checks those.
    """
    types = {kind for kind in (*use.inputs, *use.outputs) if kind}
    match use.op_type:
        case _ if use.since > 28:
            return use.since
        case "AveragePool" | "MaxPool" if "ceil_mode" in dict(use.attributes):
            return 22
        case "Cast" | "CastLike" if any(kind.startswith("float8") for kind in types):
            return 24
        case "Mod" if not all("int" in kind for kind in types):
            return 28
    return _CHANGED.get(use.op_type, 0)


def _variables(formal: str, count: int) -> list[str]:
    variables = formal.removesuffix("*").split()
    return variables + variables[-1:] * (count - len(variables)) if formal.endswith("*") else variables


def _has_kernel(form: Form, bindings: Bindings) -> bool:
    return any(
        all(kind in kernel.get(variable, variable).split() for variable, kind in bindings)
        for kernel in form.kernels
    )


def _missing_types(form: Form, bindings: Bindings) -> list[str]:
    """Those that no kernel takes; or all, if only their combination is missing."""
    missing = [binding for binding in bindings if not _has_kernel(form, [binding])]
    return list(dict.fromkeys(kind for _, kind in missing or bindings))
