"""Gathers what is needed to read a released model's outputs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx_ir as ir

from engine import Json
from steps.artifacts import ProblemType
from steps.lift.signature.tables import origin
from steps.measure.compare import is_per_token
from steps.onnx.files import load
from steps.tasks import task_named
from steps.tasks.parts.reading import MULTI_LABEL, Reading, Template
from steps.text.source import SourceTokenizer

_KEEPS_VALUES = ("Identity", "Cast", "Squeeze", "Reshape", "Transpose")
_NEUTRAL = {"Mul": 1, "Add": 0}


def reading_of(
    entry: Json, last_ops: dict[str, str | None], tokenizer: Callable[[], SourceTokenizer]
) -> Reading:
    """`entry` is the model's in the manifest. The tokenizer is asked for only if it is needed."""
    task, text = task_named(entry["task"]), entry["tokenizer"] or {}
    ranks = {spec.get("role") or spec["name"]: len(spec["shape"]) for spec in entry["signature"]["outputs"]}
    is_placed = task.finds_spans and {"offsets", "input_ids"} <= ranks.keys()
    has_padding = any(is_per_token(role, rank) for role, rank in ranks.items() if role != "offsets")
    return Reading(
        roles=tuple(ranks),
        needs=task.outputs,
        by_token=task.by_token,
        finds_spans=task.finds_spans,
        choosable=task.choices,
        labels=entry["labels"],
        problem_type=problem_type(entry, last_ops),
        last_ops=last_ops,
        max_length=text.get("max_length"),
        stride=text.get("stride"),
        hides_padding=bool(text) and has_padding and "attention_mask" not in ranks,
        kernels=entry.get("runtime", {}).get("kernels", {}).get("libraries", {}),
        template=_template(tokenizer(), text["pairs"]) if is_placed else None,
        continuing=_continuing(tokenizer()) if is_placed else "",
        words=_words(tokenizer(), task.word) if task.word else [],
    )


def is_classifier(entry: Json) -> bool:
    """It has several logits for a text, and `problem_type` says how they are read."""
    outputs = entry["signature"]["outputs"]
    has_several = any(spec.get("role") == "logits" and spec["shape"][1:] not in ([], [1]) for spec in outputs)
    return has_several and task_named(entry["task"]).has_problem_type


def problem_type(entry: Json, last_ops: dict[str, str | None]) -> ProblemType | None:
    has_sigmoids = is_classifier(entry) and "Sigmoid" in (last_ops["logits"], entry.get("activation"))
    return entry.get("problem_type") or (MULTI_LABEL if has_sigmoids else None)


def last_ops_of(entry: Json, graph: Callable[[], Path]) -> dict[str, str | None]:
    """What makes each output of logits, by role. Programs and ONNX files often give chances instead."""
    outputs = entry["signature"]["outputs"]
    roles = {spec["name"]: spec["role"] for spec in outputs if (spec.get("role") or "").endswith("logits")}
    values = load(graph()).graph.outputs if roles else ()
    return {roles[value.name]: _last_op(value) for value in values if value.name in roles}


def _last_op(value: ir.Value) -> str | None:
    """Paddle ends a program by multiplying with 1 and adding 0."""
    node = origin(value, _KEEPS_VALUES).producer()
    if node and (node.name or "").startswith("tokenizer/output/") and (whole := node.inputs[0]):
        return _last_op(whole)
    if node and node.op_type in _NEUTRAL and (first := node.inputs[0]) and (second := node.inputs[1]):
        constant = ir.convenience.get_const_tensor(origin(second, _KEEPS_VALUES))
        if constant is not None and (constant.numpy() == _NEUTRAL[node.op_type]).all():
            return _last_op(first)
    return node.op_type if node else None


def _template(tokenizer: SourceTokenizer, pairs: bool) -> Template:
    parts = tokenizer.template(pairs)
    place = [part.get("seq") for part in parts].index("B" if pairs else "A")
    ids = [index for part in parts for index in part.get("ids", ())]
    return Template(ids, sum(len(part.get("ids", ())) for part in parts[place:]), parts[place]["type_id"])


def _continuing(tokenizer: SourceTokenizer) -> str:
    model = tokenizer.spec["model"]
    if model["type"] != "WordPiece" or not (prefix := model["continuing_subword_prefix"]):
        return ""
    flags = np.zeros(tokenizer.vocab_size, bool)
    flags[[index for token, index in model["vocab"].items() if token.startswith(prefix)]] = True
    return np.packbits(flags).tobytes().hex()


def _words(tokenizer: SourceTokenizer, word: Callable[[SourceTokenizer, int], str]) -> list[str]:
    return [word(tokenizer, index) for index in range(tokenizer.vocab_size)]
