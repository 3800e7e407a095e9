"""What paddle2onnx calls a checkpoint's nodes and weights. Recipes name nodes so."""

from collections import Counter

import onnx_ir as ir

from steps.backends.shared.lower import Lowered
from steps.model.encoder import Encoder, Linear

# Attention's own two products come after these.
_BEFORE_A_PRODUCT = (".key", ".value")


def former_names(encoder: Encoder, lowered: Lowered, backend: str) -> dict[str, list[str]]:
    """By the name that a node has now. Fusing leaves only the head's nodes with such names."""
    is_fused = backend != "plain"
    names: dict[ir.Node, list[str]] = {}
    counts: Counter[str] = Counter()
    for node in lowered.model.graph:
        if node.op_type not in ("MatMul", "Gather") and (
            not is_fused or (node.name or "").startswith("head/")
        ):
            names[node] = [f"{node.op_type}.{counts[node.op_type]}"]
            counts[node.op_type] += 1
    head = {stage for output in encoder.head for stage in output.stages}
    for part in encoder.weighted:
        op_type, tensor = ("MatMul", part.weight) if isinstance(part, Linear) else ("Gather", part.table)
        if part.id in lowered.nodes and (part in head or not is_fused):
            names[lowered.nodes[part.id]] = [f"{op_type}.{counts[op_type]}", tensor.name.replace(".", "/")]
        counts[op_type] += 1 + part.id.endswith(_BEFORE_A_PRODUCT)
    return {node.name or "": former for node, former in names.items()}
