"""Brings any exporter's graph to one plain form, without changing what it computes."""

import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from engine import StepError
from steps.onnx.probe import Probe, ProbeError
from steps.onnx.values import constant

# Operators whose result is the same on every CPU, so that folding them keeps a build reproducible.
_EXACT = {
    *("Abs", "Add", "And", "Cast", "CastLike", "Concat", "ConstantOfShape", "Div", "Equal", "Expand"),
    *("Flatten", "Gather", "Greater", "Less", "Max", "Min", "Mul", "Neg", "Not", "Or", "Range", "Reshape"),
    *("Shape", "Slice", "Split", "Sqrt", "Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze", "Where"),
}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}
_SMALL = 1024


def normalize(model: ir.Model, *, min_opset: int = 0) -> ir.Model:
    """The model with every constant a folded initializer, every name unique, and no node that does nothing.

    An opset below `min_opset` is raised to it. `model` is used up.
    """
    model.ir_version = max(model.ir_version, 4)  # Before 4, each initializer had to be an input too.
    declared = [value.shape and value.shape.copy() for value in model.graph.outputs]
    passes.RemoveInitializersFromInputsPass()(model)
    passes.InlinePass()(model)
    passes.TopologicalSortPass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.NameFixPass()(model)
    for value in model.graph.initializers.values():
        if (
            isinstance(tensor := value.const_value, ir.serde.TensorProtoTensor)
            and tensor.dtype.is_floating_point()
        ):
            value.const_value = ir.Tensor(
                tensor.numpy(), tensor.dtype, name=value.name
            )  # Or each read copies.
    if model.opset_imports.get("", min_opset) < min_opset:
        model = _raise_opset(model, min_opset)
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.IdentityEliminationPass()(model)
    _fold_constants(model)
    _bypass_idle_nodes(model.graph)
    passes.DeduplicateInitializersPass(size_limit=16)(model)
    passes.CommonSubexpressionEliminationPass()(model)
    tidy(model)
    for value, shape in zip(model.graph.outputs, declared, strict=True):
        value.shape = shape  # Inference renames free axes.
    return model


def tidy(model: ir.Model) -> None:
    """After a rewrite: order the nodes, drop what nothing reads, and make names unique."""
    passes.TopologicalSortPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.RemoveUnusedOpsetsPass()(model)
    passes.NameFixPass()(model)


def _raise_opset(model: ir.Model, opset: int) -> ir.Model:
    """onnx's converter copies its input and cannot take 2 GB, so it sees the weights as inputs."""
    graph = model.graph
    weights = {
        name: value.const_value
        for name, value in graph.initializers.items()
        if value.const_value is not None and value.const_value.size > _SMALL
    }
    for name in weights:
        graph.inputs.append(graph.initializers.pop(name))
    try:
        converted = ir.from_proto(onnx.version_converter.convert_version(ir.to_proto(model), opset))
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise StepError(
            f"cannot convert the model from opset {model.opset_imports['']} to {opset}: {error}",
            hint=f"Export it with opset {opset} or later, and without optimising it.",
        ) from None
    for value in list(converted.graph.inputs):
        if value.name in weights:
            converted.graph.inputs.remove(value)
            value.const_value = weights[value.name]
            converted.graph.register_initializer(value)
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    converted.ir_version = max(model.ir_version, needed)
    passes.NameFixPass()(converted)
    return converted


def _fold_constants(model: ir.Model) -> None:
    graph = model.graph
    known = set(graph.initializers.values())
    foldable = []
    for node in graph:
        exact = node.domain == "" and node.op_type in _EXACT
        inner = not any(output.is_graph_output() for output in node.outputs)
        if exact and inner and known.issuperset(filter(None, node.inputs)):
            foldable.append(node)
            known.update(node.outputs)
    try:
        results = Probe(model, (output for node in foldable for output in node.outputs))({})
    except ProbeError as error:
        raise StepError(f"onnxruntime cannot compute the model's constants: {error}") from None
    for node in foldable:
        sources = [value.const_value for value in node.inputs if value is not None]
        if any(source is None for source in sources):
            continue
        if sum(results[output].size for output in node.outputs) > sum(s.size for s in sources if s) + _SMALL:
            continue  # Expand and the like: the result would enlarge the file.
        for output in node.outputs:
            folded = ir.val(output.name, const_value=ir.tensor(results[output], name=output.name))
            output.replace_all_uses_with(folded)
            graph.register_initializer(folded)
        graph.remove(node, safe=True)


def _bypass_idle_nodes(graph: ir.Graph) -> None:
    for node in graph:
        source = _passed_through(node)
        if source is not None and not node.outputs[0].is_graph_output():
            node.outputs[0].replace_all_uses_with(source)


def _passed_through(node: ir.Node) -> ir.Value | None:
    """The input that a node returns unchanged: x + 0, x * 1, or Dropout outside training."""
    if node.op_type == "Dropout":
        training = node.inputs[2] if len(node.inputs) > 2 else None
        flag = constant(training)
        return node.inputs[0] if training is None or (flag is not None and not flag) else None
    if node.op_type not in _NEUTRAL:
        return None
    left, right = node.inputs
    for source, other in [(left, right), (right, left)][: 2 if node.op_type in ("Add", "Mul") else 1]:
        number = constant(other)
        if source is None or number is None or number.size != 1 or number.item() != _NEUTRAL[node.op_type]:
            continue
        # Broadcasting against [1] would give a scalar one more axis.
        if number.ndim == 0 or (source.shape is not None and len(source.shape) >= number.ndim):
            return source
    return None
