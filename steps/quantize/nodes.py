"""Puts new nodes in the place of old ones."""

import onnx_ir as ir


def replace(old: ir.Value, new: ir.Value) -> None:
    """`new` takes over the name, type and readers of `old`."""
    name, old.name = old.name, f"{old.name}/replaced"
    new.name, new.type, new.shape = name, old.type, old.shape
    ir.convenience.replace_all_uses_with(old, new, replace_graph_outputs=True)
