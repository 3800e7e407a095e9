"""Puts a tokenizer graph in front of a model's core.

The tokenizer graph has one output for each of the core's inputs, of the same name; those that can be exposed,
named `TOKENS` and their role; and `ROWS`. Its standard ops mean the same in every opset from its own on.
"""

from collections.abc import Iterator

import onnx_ir as ir

from engine import StepError
from steps.artifacts import WINDOWS, TextInput
from steps.onnx.builder import Builder

TOKENS = "tokenizer/tokens/"
ROWS = "tokenizer/rows"
"""How many texts came in. For none, the core is fed one row, as most kernels refuse an empty batch."""


def join(tokenizer: ir.Model, core: ir.Model, text: TextInput) -> ir.Model:
    """Feed `core` from `tokenizer`, and append the tensors that are exposed. Both models are used up."""
    _merge_versions(tokenizer, core)
    front, graph = tokenizer.graph, core.graph
    if text.stride is not None:
        _rename_batch_axis(graph)
    produced = {value.name: value for value in front.outputs}
    texts, nodes = list(front.inputs), list(front)
    front.outputs.clear()
    front.inputs.clear()
    front.remove(nodes)

    fed = {value: produced[value.name] for value in graph.inputs if not value.is_initializer()}
    for old, new in fed.items():
        old.replace_all_uses_with(new)
    graph.inputs.clear()
    graph.inputs.extend(texts)
    body = list(graph)
    graph.remove(body)
    graph.extend([*nodes, *body])

    results = [(value.name, fed.get(value, value), value.shape) for value in graph.outputs]
    results += [(spec.name, produced[TOKENS + spec.name], ir.Shape(spec.shape)) for spec in text.exposed]
    bounds = _row_bounds(core, produced[ROWS])
    graph.outputs.clear()
    for name, value, shape in results:
        # A result that has no axis, or may have none, has no rows to drop.
        node = ir.node("Slice", [value, *bounds]) if shape else ir.node("Identity", [value])
        node.name = f"tokenizer/output/{name}"
        output = node.outputs[0]
        output.name, output.type, output.shape = name, value.type, shape
        graph.append(node)
        graph.outputs.append(output)
    _make_names_unique(graph)
    return core


def _merge_versions(tokenizer: ir.Model, core: ir.Model) -> None:
    for domain, version in tokenizer.opset_imports.items():
        if core.opset_imports.get(domain, version) < version and any(
            node.domain == domain for node in core.graph.all_nodes()
        ):
            raise StepError(
                f"the model uses {domain or 'ONNX'} opset {core.opset_imports[domain]}, "
                f"and the tokenizer needs {version} or later",
                hint="Export the model with a later opset.",
            )
        core.opset_imports[domain] = max(version, core.opset_imports.get(domain, version))
    core.ir_version = max(core.ir_version, tokenizer.ir_version)


def _rename_batch_axis(graph: ir.Graph) -> None:
    """onnxruntime takes axes of one name to be of one size, and there are more windows than texts."""
    batch = {value.shape[0] for value in graph.inputs if value.shape and not value.is_initializer()}
    for value in _values(graph):
        if value.shape:
            value.shape = ir.Shape([WINDOWS if size in batch else size for size in value.shape])


def _row_bounds(model: ir.Model, rows: ir.Value) -> list[ir.Value]:
    """The start and end of a slice that keeps nothing for an empty batch, and all for any other."""
    b = Builder(model, scope="tokenizer/output")
    return [b.constant("start", [0]), b.op("Mul", rows, 2**32)]


def _make_names_unique(graph: ir.Graph) -> None:
    """The model's inputs and outputs keep their names; any other value or node that clashes is numbered."""
    public = [*graph.inputs, *graph.outputs]
    if len({value.name for value in public}) < len(public):
        raise StepError(
            f"the model's inputs and outputs would share a name: {', '.join(str(v.name) for v in public)}",
            hint="Rename the output with `rename` in export.",
        )
    _number_repeats(list(dict.fromkeys([*public, *_values(graph)])))
    _number_repeats(list(graph.all_nodes()))


def _values(graph: ir.Graph) -> Iterator[ir.Value]:
    for scope in (graph, *graph.subgraphs()):
        yield from (*scope.inputs, *scope.initializers.values())
        yield from (value for node in scope for value in node.outputs)


def _number_repeats(items: list[ir.Value] | list[ir.Node]) -> None:
    taken, seen = {item.name for item in items}, set()
    for item in items:
        if item.name and item.name in seen:
            item.name = next(
                name for n in range(1, len(items) + 1) if (name := f"{item.name}.{n}") not in taken
            )
            taken.add(item.name)
        seen.add(item.name)
