"""Puts a tokenizer graph in front of a model's core."""

import onnx_ir as ir


def join(tokenizer: ir.Model, core: ir.Model, exposed: list[str]) -> ir.Model:
    """Feed each input of `core` from the tokenizer's output of that name. Both arguments are used up."""
    front, graph = tokenizer.graph, core.graph
    produced = {value.name: value for value in front.outputs}
    texts, initializers, nodes = list(front.inputs), list(front.initializers.values()), list(front)
    front.outputs.clear()
    front.inputs.clear()
    front.initializers.clear()
    front.remove(nodes)

    for value in graph.inputs:
        value.replace_all_uses_with(produced[value.name])
    graph.inputs.clear()
    graph.inputs.extend(texts)
    for initializer in initializers:
        graph.register_initializer(initializer)
    graph.insert_before(graph[0], nodes)
    graph.outputs.extend(produced[name] for name in exposed)
    for domain, version in tokenizer.opset_imports.items():
        core.opset_imports.setdefault(domain, version)
    core.ir_version = max(core.ir_version, tokenizer.ir_version)
    return core
