"""Infers what each input and output holds. What the user states comes first, then names, then structure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

import onnx_ir as ir

from engine import StepError, did_you_mean
from steps.artifacts import TensorSpec
from steps.lift.signature.tables import EmbeddingTable, origin
from steps.model.roles import InputRole, OutputRole

_OTHER_NAMES = {
    "input_ids": ("src_ids", "token_ids", "input_word_ids"),
    "attention_mask": ("input_mask", "att_mask", "attn_mask", "mask"),
    "token_type_ids": ("sent_ids", "segment_ids", "input_type_ids", "type_ids"),
    "position_ids": ("pos_ids",),
    "task_type_ids": ("task_ids",),
    "last_hidden_state": ("sequence_output", "token_embeddings"),
    "pooler_output": ("pooled_output",),
    "embedding": ("sentence_embedding",),
}
_TABLE_NAMES = {
    "input_ids": ("word_emb",),
    "token_type_ids": ("sent_emb", "token_type_emb"),
    "position_ids": ("pos_emb", "position_emb"),
    "task_type_ids": ("task_emb", "task_type_emb"),
}
_KEEPS_CHANCES = ("Identity", "Cast", "Squeeze", "Reshape", "Transpose", "Gather", "Slice", "Split", "Mul")
_MAX_TOKEN_TYPES = 4
_MIN_POSITIONS = 32


class _Roles(dict[str, str]):
    """Role by name."""

    def offer(self, role: str, specs: Iterable[TensorSpec]) -> None:
        """Give a role that is still free to the one of `specs` that has none. A tie is not broken."""
        names = {spec.name for spec in specs} - self.keys()
        if len(names) == 1 and role not in self.values():
            self[names.pop()] = role


def check_stated(stated: Mapping[str, str], inputs: list[TensorSpec], outputs: list[TensorSpec]) -> None:
    names = [spec.name for spec in inputs + outputs]
    if unknown := next((name for name in stated if name not in names), None):
        raise StepError(
            f'the model has no input or output "{unknown}"', hint=did_you_mean(unknown, names), option="roles"
        )
    for spec in (spec for spec in inputs + outputs if spec.name in stated):
        role, side = stated[spec.name], "input" if spec in inputs else "output"
        allowed = get_args(InputRole if spec in inputs else OutputRole)
        if role not in allowed:
            problem, hint = f"it is an {side}", f"An {side} can be {', '.join(allowed)}."
        elif list(stated.values()).count(role) > 1:
            problem, hint = "that role is given twice", "Remove one."
        elif spec in inputs and not _is_per_token(spec):
            problem, hint = (
                f"its shape is {spec.shape}",
                "It must be [batch, sequence] or [batch, sequence, 1].",
            )
        else:
            continue
        raise StepError(f'"{spec.name}" cannot be {role}: {problem}', hint=hint, option="roles")


def input_roles(
    inputs: list[TensorSpec],
    tables: list[EmbeddingTable],
    stated: Mapping[str, str],
    former: Mapping[str, str],
    has_tokenizer: bool,
) -> Mapping[str, str]:
    specs = [spec for spec in inputs if _is_per_token(spec)]
    lookups = [(spec, table) for spec in specs for table in tables if table.input == spec.name]
    roles = _by_name(specs, get_args(InputRole), stated, former)
    for role, parts in _TABLE_NAMES.items():
        roles.offer(role, (spec for spec, table in lookups if any(part in table.name for part in parts)))
    if has_tokenizer and lookups:
        most = max(table.rows for _, table in lookups)
        roles.offer("input_ids", (spec for spec, table in lookups if table.rows == most))
    if "input_ids" not in roles.values():
        return stated
    roles.offer("token_type_ids", (spec for spec, table in lookups if table.rows <= _MAX_TOKEN_TYPES))
    roles.offer("position_ids", (spec for spec, table in lookups if table.rows >= _MIN_POSITIONS))
    if lookups:
        indices = [spec for spec, _ in lookups]
        length = next(spec.shape[1] for spec in specs if roles.get(spec.name) == "input_ids")
        alike = (spec for spec in specs if not isinstance(spec.shape[1], int) or spec.shape[1] == length)
        roles.offer("attention_mask", (spec for spec in alike if spec not in indices))
    return roles


def output_roles(
    graph: ir.Graph,
    outputs: list[TensorSpec],
    hidden_size: int | None,
    stated: Mapping[str, str],
    former: Mapping[str, str],
) -> Mapping[str, str]:
    roles = _by_name(outputs, get_args(OutputRole), stated, former)
    if hidden_size is None:
        return roles
    floats = [spec for spec in outputs if spec.dtype.startswith("float") and len(spec.shape) in (2, 3)]
    roles.offer("last_hidden_state", (spec for spec in floats if spec.shape[2:] == [hidden_size]))
    roles.offer("pooler_output", (spec for spec in floats if spec.shape[1:] == [hidden_size]))
    sized = [spec for spec in floats if isinstance(spec.shape[-1], int)]
    roles.offer("logits", (spec for spec in sized if spec.shape[-1] != hidden_size))
    per_token = [spec for spec in floats if len(spec.shape) == 2 and spec not in sized]
    if len(per_token) == 2:
        values = {value.name: value for value in graph.outputs}
        kind = "prob" if all(_is_sigmoid(values[spec.name]) for spec in per_token) else "logits"
        roles.offer(f"start_{kind}", per_token[:1])
        roles.offer(f"end_{kind}", per_token[1:])
    return roles


def _by_name(
    specs: list[TensorSpec], wanted: Sequence[str], stated: Mapping[str, str], former: Mapping[str, str]
) -> _Roles:
    """A present name counts before a former one."""
    roles = _Roles(stated)
    for names in ({spec.name: spec.name for spec in specs}, former):
        spelt = {key: name.lower().removesuffix(":0") for key, name in names.items()}
        for role in wanted:
            known = (role, *_OTHER_NAMES.get(role, ()))
            roles.offer(role, (spec for spec in specs if spelt.get(spec.name) in known))
    return roles


def _is_sigmoid(output: ir.Value) -> bool:
    node = origin(output, _KEEPS_CHANCES).producer()
    return node is not None and node.op_type == "Sigmoid"


def _is_per_token(spec: TensorSpec) -> bool:
    return len(spec.shape) >= 2 and spec.shape[2:] in ([], [1])
