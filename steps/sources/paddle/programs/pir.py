"""Reads and cuts down a PIR program as the JSON that it is, since Paddle aborts on a damaged one."""

import json
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from engine import Json, StepError
from steps.files.text_files import read_json
from steps.sources.paddle.programs import Outline

Op = Json
"""`#` is its type, `A` its attributes, `I` its operands and `O` its results. `%` numbers a value."""

_PARAMETER = "p"
_INPUTS = ("data", "feed")
_OUTPUTS = ("fetch", "shadow_output")
_DTYPE_KINDS = {"f": "float", "i": "int", "ui": "uint", "bf": "bfloat"}
# Above the numbers of any program's own values.
_FIRST_FETCH_VALUE = 2**30


@dataclass(frozen=True)
class PirProgram:
    header: Json
    ops: list[Op]

    @classmethod
    def read(cls, path: Path) -> Self:
        document = read_json(path)
        try:
            program = cls(document["base_code"], document["program"]["regions"][0]["blocks"][0]["ops"])
            program.outline()
        except (LookupError, TypeError, AttributeError):
            raise StepError(
                f"{path} is not a Paddle program", hint="Name the .json file that paddle.jit.save wrote."
            ) from None
        return program

    def write(self, path: Path) -> None:
        region = {"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": self.ops}]}
        path.write_text(json.dumps({"base_code": self.header, "program": {"regions": [region]}}), "utf-8")

    @property
    def input_ops(self) -> list[Op]:
        return _in_order([op for op in self.ops if op_type(op) in _INPUTS])

    @property
    def output_ops(self) -> list[Op]:
        return _in_order([op for op in self.ops if op_type(op) in _OUTPUTS])

    @property
    def parameters(self) -> dict[str, list[int]]:
        """Each saved weight's shape, in the order of the ops. The first of `OA` says whether it is saved."""
        return {op["A"][3]: op["O"]["TT"]["D"][1] for op in self.ops if op["#"] == _PARAMETER and op["OA"][0]}

    def input_types(self) -> list[tuple[str, list[int | None]]]:
        """Each input's NumPy type and shape, with None for a free axis."""
        types = [op["O"][0]["TT"]["D"] for op in self.input_ops]
        return [
            (dtype_name(kind), [None if size < 0 else size for size in shape]) for kind, shape, *_ in types
        ]

    def outline(self) -> Outline:
        return Outline(
            inputs=[attribute(op, "name") for op in self.input_ops],
            outputs=[attribute(op, "name") or attribute(op, "output_name") for op in self.output_ops],
            weights=dict(sorted(self.parameters.items())),
            ops={op_type(op) for op in with_nested(self.ops)},
        )

    def pruned(self, outputs: Sequence[int]) -> Self:
        """Only what the outputs at these positions need, with the outputs in this order."""
        chosen = [self.output_ops[position] for position in outputs]
        needed = _operands(chosen)
        kept = []
        for op in reversed(self.ops):
            if op_type(op) in _OUTPUTS:
                continue
            # An op that ends in "_" works in place, so it matters if what it is given does.
            has_effect = any(op_type(inner).endswith("_") for inner in with_nested([op]))
            is_silent = not _results(op) or (op_type(op) != "batch_norm_" and has_effect)
            if needed & _results(op) or (is_silent and needed & _operands([op])):
                kept.append(op)
                needed |= _operands([op])
        fetches = [_fetch(self._result(op["I"][0]["%"]), at) for at, op in enumerate(chosen)]
        return replace(self, ops=[*reversed(kept), *fetches])

    def first(self, count: int) -> Self:
        """The first ops alone, made a program by an output that is its first input."""
        value = self.input_ops[0]["O"][0]
        body = [op for op in self.ops[:count] if op_type(op) not in _OUTPUTS]
        inputs = [op for op in self.ops[count:] if op_type(op) in _INPUTS]
        return replace(self, ops=[*inputs, *body, _fetch(value, 0)])

    def _result(self, number: int) -> Json:
        return next(value for op in self.ops for value in _values(op) if value["%"] == number)


def op_type(op: Op) -> str:
    """Without the number of its dialect."""
    return str(op["#"].rpartition(".")[2])


def inner_types(op: Op) -> list[str]:
    """The types of the ops in the branches or the body of an `if` or a `while`."""
    return sorted({op_type(inner) for inner in with_nested([op]) if inner is not op} - {"yield"})


def dtype_name(element: Json) -> str:
    """NumPy's name for an element type such as 0.t_f32."""
    code = element["#"].removeprefix("0.t_")
    kind = code.rstrip(string.digits)
    return str(_DTYPE_KINDS.get(kind, kind) + code.removeprefix(kind))


def make_attribute(name: str, kind: str, content: Any) -> Json:
    return {"N": name, "AT": {"#": kind, "D": content}}


def _fetch(value: Json, position: int) -> Op:
    return {
        "#": "1.fetch",
        "A": [
            make_attribute("name", "0.a_str", f"fetch_name_{position}"),
            make_attribute("col", "0.a_i32", position),
        ],
        "I": [{"%": value["%"]}],
        "O": [{"%": _FIRST_FETCH_VALUE + position, "TT": value["TT"]}],
        "OA": [],
    }


def attribute(op: Op, name: str) -> Any:
    return next((entry["AT"]["D"] for entry in op["A"] if entry["N"] == name), None)


def _in_order(ops: list[Op]) -> list[Op]:
    return sorted(ops, key=lambda op: attribute(op, "col") or 0)


def with_nested(ops: list[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        for region in op.get("regions", []):
            for block in region["blocks"]:
                yield from with_nested(block["ops"])


def _values(op: Op) -> list[Json]:
    return [op["O"]] if op["#"] == _PARAMETER else list(op["O"])


def _results(op: Op) -> set[int]:
    return {value["%"] for value in _values(op)} - {0}


def _operands(ops: list[Op]) -> set[int]:
    """The number 0 stands for an optional value that is absent."""
    return {value["%"] for op in with_nested(ops) for value in op.get("I", [])} - {0}
