"""Changes that turn a fixture graph into a near miss."""

import numpy as np
import onnx_ir as ir

from steps.onnx.builder import Builder
from steps.onnx.normalize import normalize, tidy
from tests.steps.fuse_transformer.support import load_graph


def edited(edit, name="bert-features-eager-17"):
    model = normalize(load_graph(name))
    edit(model.graph, Builder(model).within("edit"))
    tidy(model)
    return model


def nodes(graph, op_type):
    return [node for node in graph if node.op_type == op_type]


def wrap_input(node, index, change):
    node.replace_input_with(index, change(node.inputs[index]))


def scale_scores(factor):
    def edit(graph, b):
        for softmax in nodes(graph, "Softmax"):
            wrap_input(
                softmax.inputs[0].producer(), 0, lambda scores: b.op("Mul", scores, np.float32(factor))
            )

    return edit


def scale_by_length(graph, b):
    length = b.op("Cast", b.op("Shape", graph.inputs[0], start=1), to=1)
    wrap_input(nodes(graph, "Softmax")[0].inputs[0].producer(), 0, lambda scores: b.op("Mul", scores, length))


def sliding_window(graph, b):
    """Wider than the short samples, so only a long one shows it."""
    places = b.op("Range", 0, b.op("Gather", b.op("Shape", graph.inputs[0]), 1), 1)
    far = b.op("Greater", b.op("Abs", b.op("Sub", places, b.op("Unsqueeze", places, [1]))), 15)
    for softmax in nodes(graph, "Softmax"):
        wrap_input(softmax, 0, lambda scores: b.op("Where", far, np.float32(-1e9), scores))


def also_hide_id_7(graph, b):
    hidden = b.op("Unsqueeze", b.op("Equal", graph.inputs[0], 7), [1, 2])
    for softmax in nodes(graph, "Softmax"):
        wrap_input(softmax, 0, lambda scores: b.op("Where", hidden, np.float32(-1e4), scores))


def drop_mask(graph, b):
    for softmax in nodes(graph, "Softmax"):
        wrap_input(softmax, 0, lambda masked: masked.producer().inputs[0])


def weak_mask(graph, b):
    for softmax in nodes(graph, "Softmax"):
        wrap_input(softmax.inputs[0].producer(), 1, lambda mask: b.op("Max", mask, np.float32(-3)))


def softmax_over_queries(graph, b):
    softmax = nodes(graph, "Softmax")[1]
    softmax.outputs[0].replace_all_uses_with(b.op("Softmax", softmax.inputs[0], axis=2))


def heads_not_merged(graph, b):
    merge = nodes(graph, "Softmax")[1].outputs[0].consumers()[0].outputs[0].consumers()[0]
    merge.outputs[0].replace_all_uses_with(b.op("Transpose", merge.inputs[0], perm=[0, 2, 3, 1]))


def capped_scores(graph, b):
    wrap_input(nodes(graph, "Softmax")[1].inputs[0].producer(), 0, lambda scores: b.op("Tanh", scores))


def clipped_activation(graph, b):
    erf = nodes(graph, "Erf")[1]
    while erf.op_type != "MatMul":
        erf = erf.outputs[0].consumers()[0]
    wrap_input(erf, 0, lambda activated: b.op("Min", activated, np.float32(10)))


def silu(graph, b):
    for node in nodes(graph, "Relu"):
        node.outputs[0].replace_all_uses_with(b.op("Mul", node.inputs[0], b.op("Sigmoid", node.inputs[0])))


def scaled_embeddings(graph, b):
    wrap_input(nodes(graph, "LayerNormalization")[0], 0, lambda summed: b.op("Mul", summed, np.float32(3)))


def read_last_position(graph, b):
    (first_token,) = [node for node in graph.outputs[0].consumers() if node.op_type == "Gather"]
    first_token.replace_input_with(1, b.constant("last", -1))


def huge_activations(graph, b):
    """The first feed-forward block computes the same through values 100000 times as large."""
    relu = nodes(graph, "Relu")[0]
    add, down = relu.inputs[0].producer(), relu.outputs[0].consumers()[0]
    for node, index, factor in ((add, 0, 1e5), (add.inputs[1].producer(), 1, 1e5), (down, 1, 1e-5)):
        node.replace_input_with(
            index, b.constant("scaled", node.inputs[index].const_value.numpy() * np.float32(factor))
        )


def guard_against_nan(graph, b):
    """How newer exporters spell scaled_dot_product_attention."""
    for softmax in nodes(graph, "Softmax"):
        wrap_input(
            softmax.inputs[0].producer(),
            1,
            lambda m: b.op("Where", b.op("Less", m, np.float32(0)), np.float32(-np.inf), m),
        )
        (mixing,) = softmax.outputs[0].consumers()
        wrap_input(mixing, 0, lambda weights: b.op("Where", b.op("IsNaN", weights), np.float32(0), weights))


def one_projection(graph, b):
    """Value, query and key come from one Gemm on flat tokens, in that order."""
    for norm in nodes(graph, "LayerNormalization")[:3:2]:
        x = norm.outputs[0]
        products = sorted(
            (node for node in x.consumers() if node.op_type == "MatMul"),
            key=lambda n: ("value" not in n.name, "key" in n.name),
        )
        adds = [product.outputs[0].consumers()[0] for product in products]
        weight = np.concatenate([product.inputs[1].const_value.numpy().T for product in products])
        bias = np.concatenate([add.inputs[0].const_value.numpy() for add in adds])
        joint = b.op(
            "Gemm", b.op("Reshape", x, [-1, 18]), weight * 2, bias * 4, transB=1, alpha=0.5, beta=0.25
        )
        for add, part in zip(adds, b.ops("Split", joint, outputs=3, axis=1), strict=True):
            add.outputs[0].replace_all_uses_with(b.op("Reshape", part, b.op("Shape", x)))


def flat_norms(graph, b):
    """Each LayerNorm is spelt out on flat tokens, with a reciprocal."""
    for norm in nodes(graph, "LayerNormalization"):
        x, scale, bias = norm.inputs
        flat = b.op("Reshape", x, [-1, 18])
        centred = b.op("Sub", flat, b.op("ReduceMean", flat, axes=[1]))
        variance = b.op("ReduceMean", b.op("Mul", centred, centred), axes=[-1])
        inverse = b.op("Reciprocal", b.op("Sqrt", b.op("Add", np.float32(1e-3), variance)))
        result = b.op(
            "Reshape", b.op("Add", bias, b.op("Mul", scale, b.op("Mul", inverse, centred))), b.op("Shape", x)
        )
        result.type, result.shape = norm.outputs[0].type, norm.outputs[0].shape
        norm.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)


def constant_task_row(graph, b):
    row = np.linspace(-1, 1, 18, dtype=np.float32).reshape(1, 1, 18)
    wrap_input(nodes(graph, "LayerNormalization")[0], 0, lambda summed: b.op("Add", summed, row))


def read_inside_a_layer(graph, b):
    middle = nodes(graph, "LayerNormalization")[1].outputs[0]
    (first_token,) = [node for node in graph.outputs[0].consumers() if node.op_type == "Gather"]
    wrap_input(first_token, 0, lambda last: b.op("Add", last, middle))


def label_from_plain_mean(graph, b):
    """The label is 0 for any input that is likely to be tried."""
    scores = b.op("Add", graph.outputs.pop(), np.eye(18, dtype=np.float32)[0] * 100)
    label = b.op("ArgMax", scores, axis=1, keepdims=0)
    label.type, label.shape = ir.TensorType(ir.DataType.INT64), ir.Shape(["batch"])
    graph.outputs.append(label)


def only_output(change):
    def edit(graph, b):
        states = graph.outputs[0]
        result = change(b, states)
        result.type, result.shape = states.type, states.shape
        graph.outputs[:] = [result]

    return edit


def scaled_output(factor):
    return only_output(lambda b, states: b.op("Mul", states, np.float32(factor)))


rare_tags = only_output(lambda b, states: b.op("Sigmoid", b.op("Sub", states, np.float32(12))))
small_sums_from_the_end = only_output(
    lambda b, states: b.op("Mul", b.op("CumSum", states, 1, reverse=1), np.float32(1e-8))
)


def many_tables(graph, b):
    """As LayoutLM has for its coordinates."""
    for seed in range(3):
        rows = b.op(
            "Gather", np.random.default_rng(seed).standard_normal((60, 18), np.float32), graph.inputs[0]
        )
        wrap_input(
            nodes(graph, "LayerNormalization")[0], 0, lambda summed, rows=rows: b.op("Add", summed, rows)
        )
