"""The model that is quantized: its description, and the weights that a plan can speak of."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import onnx_ir as ir

from engine import Context
from steps.artifacts import OnnxModel
from steps.backends.shared.former_names import former_names
from steps.backends.shared.fusions import Fusions
from steps.backends.shared.lower import Lowered, lower
from steps.backends.shared.writer import block_scope
from steps.lift.hidden_weights import WEIGHT_NAME, expose_weights
from steps.lift.products import layers_by_depth, loose_groups
from steps.lift.recall import as_exported, recall
from steps.model.tensor import Tensor
from steps.onnx.description import Description
from steps.onnx.normalize import normalize
from steps.onnx.store import read_core
from steps.onnx.values import operands
from steps.quant.groups import Group, groups_of, worth_quantizing
from steps.quant.plan import QuantPlan


@dataclass(frozen=True)
class Subject:
    description: Description
    backend: str
    fusions: Fusions
    has_products: bool
    """Whether every weight is to have a product of its own. float16 takes fused operators as they are."""
    exported: Description | None = None
    """Where the graph is no longer a checkpoint's whole description, the one that it began as."""
    layout: str | None = None

    def build(self, plan: QuantPlan) -> ir.Model:
        return lower(self.description, self.backend, plan, self.fusions).model

    @cached_property
    def float32(self) -> Lowered:
        return lower(self.description, self.backend, {} if self.has_products else None, self.fusions)

    @cached_property
    def nodes(self) -> dict[str, ir.Node]:
        """By id. That of a node which no description covers is its name."""
        return self.float32.nodes | {node.name or "": node for node in self.float32.kept}

    @cached_property
    def parameters(self) -> int:
        return count_parameters(self.float32.model.graph)

    @cached_property
    def groups(self) -> list[Group]:
        return worth_quantizing(self._groups, self.parameters)

    def size(self, tensor: Tensor) -> float:
        """Those that read one matrix count for a part each, since some of them may stay in fp32."""
        return math.prod(tensor.shape) / self._readers[tensor.name]

    def names(self, node: ir.Node) -> list[str]:
        """Of a node and its weights."""
        weights = [value.name for value in operands(node) if value.is_initializer()]
        # In the fused graph, the standard layout's Attention holds this product.
        fused = self.backend == "standard" and (node.name or "").replace(
            "attention/MatMul", "attention/Attention"
        )
        return [
            *filter(None, [node.name, fused or None, node.meta.get(WEIGHT_NAME), *weights]),
            *self._aliases.get(node.name or "", ()),
        ]

    @cached_property
    def layers(self) -> list[set[str]]:
        """The names of each encoder layer's nodes."""
        layers = dict(enumerate(layers_by_depth(self.description.host.graph)))
        names = [node.name or "" for node in self.float32.model.graph]
        for block in (block for encoder in self.description.encoders for block in encoder.blocks):
            layers[block.number] = {
                name for name in names if name.startswith(f"{block_scope(block.number)}/")
            }
        return [layers.get(number, set()) for number in range(max(layers, default=-1) + 1)]

    @cached_property
    def _groups(self) -> list[Group]:
        described = [group for encoder in self.description.encoders for group in groups_of(encoder)]
        loose = loose_groups(self.float32.kept)
        if self.exported and any(block.pre_norm for block in self.exported.encoders[0].blocks):
            loose = [replace(group, origin=group.origin and "spiky") for group in loose]
        return [group for group in described if group.first in self.nodes] + loose

    @cached_property
    def _readers(self) -> Counter[str]:
        return Counter(tensor.name for group in self._groups for tensor in group.weights.values())

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        if self.description.is_whole:
            return former_names(self.description.encoders[0], self.float32, self.backend)
        if not self.exported:
            return {}
        backend = self.layout or "plain"
        lowered = lower(self.exported, backend, {})
        aliases = former_names(self.exported.encoders[0], lowered, backend)
        for id, node in lowered.nodes.items():
            aliases.setdefault(node.name or "", []).append(id)
        return aliases


def open_subject(model: OnnxModel, opset: int, context: Context, *, has_products: bool) -> Subject:
    core = read_core(model)
    if (own := core.opset_imports.get("", opset)) < opset:
        context.note(f"The opset is raised from {own} to {opset}, which quantizing needs.")
    if recalled := recall(model, core, context.note, min_opset=opset):
        description, backend, fusions = recalled[0], recalled[1].backend, Fusions(**recalled[1].fusions)
    else:
        description, backend, fusions = Description(normalize(core, min_opset=opset), []), "plain", Fusions()
    if has_products:
        expose_weights(description.host)
    exported = None if description.is_whole else as_exported(model)
    return Subject(description, backend, fusions, has_products, exported, model.info.layout)


def count_parameters(graph: ir.Graph, dtype: ir.DataType = ir.DataType.FLOAT) -> int:
    tensors = [value.const_value for value in graph.initializers.values()]
    return sum(tensor.size for tensor in tensors if tensor is not None and tensor.dtype == dtype)
