"""Spells nodes as an older runtime needs them, without changing what they compute."""

from collections import Counter

import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass

from steps.onnx.builder import CONTRIB
from steps.onnx.values import attribute
from steps.target_runtime.runtimes import BIAS_BROADCAST, Runtime, all_runtimes

_BIAS_INPUT = 5


def replace_nodes(model: ir.Model, runtime: Runtime) -> Counter[str]:
    """Returns how many nodes of each kind were changed."""
    changes: Counter[str] = Counter()
    for node in list(model.graph.all_nodes()):
        match node.domain, node.op_type:
            case "", "Gelu" if runtime.opsets[""] < 20:
                _use_contrib_gelu(node)
                model.opset_imports[CONTRIB] = 1
                changes[f"Gelu as {CONTRIB}.{node.op_type}"] += 1
            case "com.microsoft", "Attention" | "MultiHeadAttention" if not runtime.has(BIAS_BROADCAST):
                if any(node.inputs[_BIAS_INPUT : _BIAS_INPUT + 1]):
                    _expand_bias(node)
                    model.opset_imports.setdefault("", runtime.opsets[""])
                    changes[f"{node.op_type} with its bias expanded to the batch"] += 1
    if changes:
        NameFixPass()(model)
    return changes


def set_versions(model: ir.Model, ir_version: int, opsets: dict[str, int], runtime: Runtime) -> None:
    """Declare the versions, and keep each attribute's value where the runtime's defaults are others."""
    for node in model.graph.all_nodes():
        present = all_runtimes()[-1].form(node.domain, node.op_type, model.opset_imports[node.domain])
        wanted = runtime.form(node.domain, node.op_type, opsets[node.domain])
        if present is None or wanted is None:
            continue
        for name, default in present.attributes.items():
            if name not in wanted.attributes:
                node.attributes.pop(name, None)  # At its default, or the node was refused.
            elif name not in node.attributes and default not in (None, wanted.attributes[name]):
                node.attributes[name] = ir.convenience.convert_attribute(name, default)
    model.ir_version = ir_version
    used = {"", *(node.domain for node in model.graph.all_nodes())}
    model.opset_imports.clear()
    model.opset_imports.update({domain: opset for domain, opset in opsets.items() if domain in used})


def _use_contrib_gelu(node: ir.Node) -> None:
    node.domain = CONTRIB
    node.op_type = "FastGelu" if attribute(node, "approximate") == "tanh" else "Gelu"
    node.attributes.clear()


def _expand_bias(node: ir.Node) -> None:
    """Older kernels take a bias of [1, heads, ...] or [batch, 1, ...] without a word, and answer wrongly."""
    name = f"{node.name or node.outputs[0].name}/bias"

    def add(op_type: str, *inputs: ir.Value | None, **attributes: int | ir.TensorProtocol) -> ir.Value:
        made = ir.node(op_type, inputs, attributes, name=f"{name}/{op_type}")
        made.outputs[0].name = made.name
        node.prepend(made)
        return made.outputs[0]

    def numbers(*values: int) -> ir.Value:
        return add("Constant", value=ir.tensor(values, ir.DataType.INT64))

    batch = add("Gather", add("Shape", node.inputs[0]), numbers(0))
    shape = add("Concat", batch, numbers(attribute(node, "num_heads"), 1, 1), axis=0)
    node.replace_input_with(_BIAS_INPUT, add("Expand", node.inputs[_BIAS_INPUT], shape))
