"""The graph for consumers that tokenize and pool for themselves: the validated core, in their names."""

from typing import NamedTuple

import onnx_ir as ir

from steps.artifacts import ModelInfo
from steps.layouts.parts.layout import Job
from steps.layouts.parts.tokenizer import TextSetup
from steps.onnx.builder import Builder
from steps.onnx.normalize import tidy
from steps.onnx.store import read_core
from steps.tasks import task_named
from steps.text.feeds import role_of

TOKEN_VECTORS, EMBEDDING = "last_hidden_state", "sentence_embedding"
_FED = ("input_ids", "attention_mask", "token_type_ids")
_POOLED = "output_mask"
_AS_IT_IS = "Or use `layout: triton`, which serves the model as it is."


class Graph(NamedTuple):
    model: ir.Model
    repeats_embedding: bool
    """Each token's vector is the text's embedding."""
    activation: str | None
    """By torch's name, what the consumer must apply to `logits` to get a reranker's scores."""

    @property
    def input_names(self) -> list[str]:
        return [str(value.name) for value in self.model.graph.inputs]


def consumer_graph(job: Job, setup: TextSetup, *, applies_sigmoid: bool) -> Graph:
    """`applies_sigmoid` says whether the consumers put a reranker's logit through one themselves."""
    info = job.model.info
    _check_signature(job, info)
    model = read_core(job.model)
    graph, b = model.graph, Builder(model, "package")
    inputs = {role_of(spec): value for spec, value in zip(info.inputs, graph.inputs, strict=True)}
    if "token_type_ids" in inputs and not setup.source.feeds_types:
        # Some consumers feed the template's types whatever the tokenizer's settings say.
        _compute_input(graph, inputs.pop("token_type_ids"), b.op("Mul", inputs["attention_mask"], 0))
    if has_own_mask := _POOLED in inputs:
        _compute_input(graph, inputs.pop(_POOLED), _after_prompt(job, b, inputs["attention_mask"], setup))
    if all(len(spec.shape) < 3 for spec in info.outputs) and not task_named(info.task).by_token:
        _close_cut_rows(b, inputs["input_ids"], inputs["attention_mask"], setup)
    for role, value in inputs.items():
        value.name, value.shape = role, ir.Shape(["batch", "sequence"])

    outputs = {role_of(spec): value for spec, value in zip(info.outputs, graph.outputs, strict=True)}
    repeats, activation = False, None
    if scores := outputs.pop("scores", None):
        logits = _operand(_operand(scores, "Gather"), "Sigmoid") if applies_sigmoid else None
        activation = "Sigmoid" if logits else "Identity"
        logits = outputs["logits"] = b.op("Identity", logits) if logits else b.unsqueeze(scores, 1)
        logits.dtype, logits.shape = ir.DataType.FLOAT, ir.Shape(["batch", 1])
    if embedding := outputs.pop("embedding", None):
        tokens = _averaged_tokens(b, embedding) if info.pooling == ["mean"] and not has_own_mask else None
        repeats, tokens = tokens is None, tokens or _repeated(b, embedding, inputs["attention_mask"])
        tokens.dtype, tokens.shape = ir.DataType.FLOAT, ir.Shape(["batch", "sequence", embedding_width(info)])
        outputs = {TOKEN_VECTORS: tokens, EMBEDDING: embedding}
    graph.outputs.clear()
    for name in sorted(outputs, key=lambda name: name != TOKEN_VECTORS):  # Some read the first output.
        outputs[name].name = name
        graph.outputs.append(outputs[name])
    tidy(model)
    return Graph(model, repeats, activation)


def embedding_width(info: ModelInfo) -> int:
    return next(int(spec.shape[-1]) for spec in info.outputs if spec.role == "embedding")


def _check_signature(job: Job, info: ModelInfo) -> None:
    if info.kernels:
        raise job.refuse(
            "cannot take a compiled model: its consumers load no operator library",
            f"Package the model before compile: give it a validate with `from: quantize`. {_AS_IT_IS}",
        )
    roles = list(map(role_of, info.inputs))
    hint = f"Export it with the default `inputs`, and fuse it without `input_int32`. {_AS_IT_IS}"
    for spec in info.inputs:
        is_free = len(spec.shape) == 2 and not any(isinstance(size, int) for size in spec.shape)
        if role_of(spec) not in (*_FED, _POOLED) or spec.dtype != "int64" or not is_free:
            raise job.refuse(
                f'cannot feed the input "{spec.name}", {spec.dtype} {spec.shape}: '
                f"its consumers give int64 {', '.join(_FED)}, of any batch and length",
                hint,
            )
    if missing := [role for role in _FED[:2] if role not in roles]:
        raise job.refuse(f"needs a model that takes {missing[0]}", hint)
    if info.output_precision:
        raise job.refuse(
            f"cannot keep `output_precision: {info.output_precision}`: its consumers pool float32 vectors",
            f"Remove it from export, and have the consumer round them. {_AS_IT_IS}",
        )
    for spec in info.outputs:
        if spec.dtype != "float32" or (spec.role == "embedding" and not isinstance(spec.shape[-1], int)):
            raise job.refuse(
                f'cannot give the output "{spec.name}", {spec.dtype} {spec.shape}: '
                "its consumers read float32 of a known width",
                f"Package a model with float32 outputs. {_AS_IT_IS}",
            )


def _after_prompt(job: Job, b: Builder, mask: ir.Value, setup: TextSetup) -> ir.Value:
    if setup.callers_prompt:
        raise job.refuse(
            "cannot tell a caller's prompt from the text, and this model does not pool its prompt",
            "Remove `prompt_by_caller`.",
        )
    is_after = b.op("Greater", b.op("CumSum", mask, 1), setup.source.prompt_length)
    return b.op("Mul", b.op("Cast", is_after, to=ir.DataType.INT64), mask)


def _close_cut_rows(b: Builder, ids: ir.Value, mask: ir.Value, setup: TextSetup) -> None:
    """transformers.js cuts a long row after it added the closing token. A full row gets that back."""
    single, pair = (setup.source.template(pairs)[-1].get("ids", [])[-1:] for pairs in (False, True))
    if not single or single != pair:
        return
    readers = list(ids.uses())
    is_full = b.op("Equal", b.reduce("ReduceSum", mask, 1), setup.max_length)
    is_last = b.op("Equal", b.op("Mul", b.op("CumSum", mask, 1), mask), setup.max_length)
    closed = b.op("Where", b.op("And", is_full, is_last), single[0], ids)
    for node, index in readers:
        node.replace_input_with(index, closed)


def _compute_input(graph: ir.Graph, given: ir.Value, computed: ir.Value) -> None:
    given.replace_all_uses_with(computed)
    graph.inputs.remove(given)


def _averaged_tokens(b: Builder, embedding: ir.Value) -> ir.Value | None:
    """The token vectors whose mean `embedding` is, if all that follows their mean is a division."""
    total, length = _operand(embedding, "Div"), None
    if inner := _operand(total, "Div"):
        total, length = inner, _operand(embedding, "Div", 1)
    tokens = _operand(_operand(total, "ReduceSum"), "Mul")
    if tokens is None:
        return None
    return b.op("Div", tokens, b.unsqueeze(length, 1)) if length else b.op("Identity", tokens)


def _repeated(b: Builder, embedding: ir.Value, mask: ir.Value) -> ir.Value:
    """The first, the mean and the largest of equal vectors are all that vector."""
    shape = b.op("Concat", b.op("Shape", mask), [1], axis=0)
    return b.op("Expand", b.unsqueeze(embedding, 1), shape)


def _operand(value: ir.Value | None, op_type: str, index: int = 0) -> ir.Value | None:
    node = value.producer() if value else None
    return node.inputs[index] if node and node.op_type == op_type else None
