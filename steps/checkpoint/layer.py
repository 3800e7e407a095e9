"""The encoder as a Paddle layer. Its parameters are made from stored arrays, so none is ever random."""

from collections.abc import Mapping
from pathlib import Path

import paddle
from paddle.nn import functional

from steps.checkpoint.families import Family
from steps.checkpoint.heads import run_head
from steps.checkpoint.operations import ACTIVATE, Tensor, Weights, layer_norm, linear
from steps.checkpoint.plan import ModelPlan
from steps.checkpoint.resolve import Arithmetic
from steps.checkpoint.store import read_contents
from steps.checkpoint.weights import FARTHEST, model_weights

_MASKED = 10000.0


class Encoder(paddle.nn.Layer):  # type: ignore[misc]
    def __init__(self, folder: Path, plan: ModelPlan) -> None:
        super().__init__()
        contents = read_contents(folder)
        self.plan = plan
        self.family = contents.family
        for name, array in model_weights(folder, contents, plan):
            parameter = paddle.base.framework.EagerParamBase(
                shape=array.shape, dtype="float32", name=name, trainable=False
            )
            parameter.get_tensor().set(array, paddle.CPUPlace())
            self.add_parameter(name.replace(".", "/"), parameter)

    def forward(
        self, a: Tensor, b: Tensor = None, c: Tensor = None, d: Tensor = None, e: Tensor = None
    ) -> Tensor:
        """Takes the plan's inputs in its order. Paddle cannot save a function of `*tensors`."""
        return _run(self, (a, b, c, d, e))


def build_layer(folder: Path, plan: ModelPlan) -> Encoder:
    """A layer that takes `plan.inputs` and gives `plan.outputs`, both in order."""
    layer = Encoder(folder, plan)
    layer.eval()
    return layer


# No branch depends on a tensor's values, so Paddle may trace this and need not rewrite its source.
@paddle.jit.not_to_static  # type: ignore[untyped-decorator]
def _run(layer: Encoder, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    plan, arithmetic = layer.plan, layer.plan.arithmetic
    weights = {name.replace("/", "."): parameter for name, parameter in layer.named_parameters()}
    feeds = {spec.name: tensor for spec, tensor in zip(plan.inputs, tensors, strict=False)}
    ids = feeds["input_ids"]
    mask = feeds.get("attention_mask")
    mask = (ids != arithmetic.pad_id if mask is None else mask).astype("float32")

    hidden = _embed(feeds, weights, arithmetic, layer.family)
    biases = [(mask.unsqueeze([1, 2]) - 1) * _MASKED]
    if "bias_by_distance" in weights:
        biases.insert(0, _relative_bias(ids, weights["bias_by_distance"]))
    for number, heads in enumerate(arithmetic.heads):
        name = f"layers.{number}"
        attended = linear(_attend(hidden, biases, weights, name, heads), weights, f"{name}.attention_out")
        hidden = layer_norm(hidden + attended, weights, f"{name}.attention_norm", arithmetic.epsilon)
        expanded = ACTIVATE[arithmetic.activation](linear(hidden, weights, f"{name}.expand"))
        contracted = linear(expanded, weights, f"{name}.contract")
        hidden = layer_norm(hidden + contracted, weights, f"{name}.output_norm", arithmetic.epsilon)
    return tuple(run_head(hidden, mask, weights, plan, layer.family))


def _embed(feeds: Mapping[str, Tensor], weights: Weights, arithmetic: Arithmetic, family: Family) -> Tensor:
    total = functional.embedding(feeds["input_ids"], weights["words"])
    total = total + functional.embedding(
        _position_rows(feeds, arithmetic.pad_id, family), weights["positions"]
    )
    for name, table in (("token_type_ids", "token_types"), ("task_type_ids", "task_types")):
        if name in feeds:
            total = total + functional.embedding(feeds[name], weights[table])
    total = layer_norm(total, weights, "embedding_norm", arithmetic.epsilon)
    return linear(total, weights, "projection") if "projection.weight" in weights else total


def _position_rows(feeds: Mapping[str, Tensor], pad_id: int, family: Family) -> Tensor:
    ids = feeds["input_ids"]
    if "position_ids" in feeds:
        counted, offset = feeds["position_ids"], family.first_position
    elif family.positions == "skip_padding":
        real = (ids != pad_id).astype("int64")
        counted, offset = real.cumsum(axis=1) * real, pad_id
    else:
        counted, offset = paddle.ones_like(ids).cumsum(axis=1), family.first_position - 1
    return counted + paddle.full([], offset, "int64") if offset else counted


def _relative_bias(ids: Tensor, by_distance: Tensor) -> Tensor:
    """[1, heads, query, key]."""
    places = paddle.arange(paddle.shape(ids)[1], dtype="int64").unsqueeze(0)
    distances = (places.unsqueeze(1) - places.unsqueeze(2)).clip(-FARTHEST, FARTHEST)
    rows = distances + paddle.full([], FARTHEST, "int64")
    return functional.embedding(rows, by_distance).transpose([0, 3, 1, 2])


def _attend(hidden: Tensor, biases: list[Tensor], weights: Weights, name: str, heads: int) -> Tensor:
    size = weights[f"{name}.query.bias"].shape[0] // heads

    def split(projection: str, order: list[int]) -> Tensor:
        return linear(hidden, weights, f"{name}.{projection}").reshape([0, 0, heads, size]).transpose(order)

    scores = paddle.matmul(split("query", [0, 2, 1, 3]) * size**-0.5, split("key", [0, 2, 3, 1]))
    for bias in biases:
        scores = scores + bias
    context = paddle.matmul(functional.softmax(scores, axis=-1), split("value", [0, 2, 1, 3]))
    return context.transpose([0, 2, 1, 3]).reshape([0, 0, heads * size])
