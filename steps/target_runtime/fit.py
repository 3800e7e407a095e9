"""Chooses the lowest IR version and opsets at which a runtime has every node."""

from dataclasses import dataclass
from importlib.metadata import version

import onnx
import onnx_ir as ir

from steps.onnx.builder import CONTRIB
from steps.target_runtime.lacks import lack
from steps.target_runtime.runtimes import EXTENSIONS, Runtime, all_runtimes
from steps.target_runtime.uses import Use
from steps.target_runtime.versions import numbers, table

_LOWEST_OPSET = 7  # onnxruntime has no kernels before it.
_FUSED_OPSET = 13  # For a type that has no kernel, a fused operator is expanded into nodes of this opset.
_LOWEST_IR = 4  # Before it, every weight had to be an input too.
# The first element type that each IR version added. onnx numbers types in the order of their arrival.
_FIRST_TYPES = {"float8e4m3fn": 9, "uint4": 10, "float4e2m1": 11, "float8e8m0": 12, "uint2": 13}


@dataclass(frozen=True)
class Fit:
    opsets: dict[str, int]
    lacks: dict[Use, str]


def opset_floor(core: ir.Model, tokenizer: ir.Model | None) -> int:
    """The ONNX opset that a model needs besides what its nodes show."""
    floor = _FUSED_OPSET if any(node.domain == CONTRIB for node in core.graph.all_nodes()) else _LOWEST_OPSET
    joining = tokenizer.opset_imports[""] if tokenizer else 0
    return max(min(floor, core.opset_imports.get("", floor)), joining)


def fit(uses: list[Use], runtime: Runtime, floor: int = _LOWEST_OPSET) -> Fit:
    """Nodes keep their present forms, unless the runtime needs older ones."""
    opsets = {"": floor}
    for use in uses:
        opsets[use.domain] = max(use.since, opsets.get(use.domain, 1))
    opsets = {
        domain: min(opset, runtime.opsets.get(domain, opset)) for domain, opset in sorted(opsets.items())
    }
    # A release may accept its newest opset before it has every kernel for it.
    lowest = min(opsets[""], all_runtimes()[0].opsets[""])
    candidates = [opsets | {"": opset} for opset in range(opsets[""], lowest - 1, -1)]
    return min((_judge(uses, each, runtime) for each in candidates), key=lambda result: len(result.lacks))


def first_runtime(uses: list[Use], after: Runtime) -> Runtime | None:
    """The oldest later one that lacks nothing."""
    later = (each for each in all_runtimes() if not after.reaches(each.version))
    return next((each for each in later if not fit(uses, each).lacks), None)


def lowest_ir_version(uses: list[Use], opsets: dict[str, int]) -> int:
    types = {kind for use in uses for kind in (*use.inputs, *use.outputs) if kind}
    return max(_LOWEST_IR, *map(_ir_for_type, types), *(_ir_for_opset(*opset) for opset in opsets.items()))


def oldest_extensions(uses: list[Use]) -> str | None:
    """A call that no older release was tried with needs the installed one, which checked the tokenizer."""
    installed = version("onnxruntime-extensions")
    needed = [table()["extensions"].get(use.call, installed) for use in uses if use.domain == EXTENSIONS]
    return max(needed, key=numbers, default=None)


def _judge(uses: list[Use], opsets: dict[str, int], runtime: Runtime) -> Fit:
    own = (use for use in dict.fromkeys(uses) if use.domain != EXTENSIONS)
    return Fit(opsets, {use: missing for use in own if (missing := lack(use, opsets[use.domain], runtime))})


def _ir_for_type(kind: str) -> int:
    number = ir.DataType.__members__.get(kind.upper(), 0)
    return max(
        (need for name, need in _FIRST_TYPES.items() if number >= ir.DataType[name.upper()]), default=0
    )


def _ir_for_opset(domain: str, opset: int) -> int:
    """For an opset newer than the installed onnx: the IR version of the first runtime to accept it."""
    if known := onnx.helper.OP_SET_ID_VERSION_MAP.get((domain or "ai.onnx", opset)):
        return known
    return 0 if domain else next(each.ir_version for each in all_runtimes() if each.opsets[""] >= opset)
