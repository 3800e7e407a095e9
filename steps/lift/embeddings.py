"""Recognises the embeddings before the first layer."""

import math

import numpy as np
import onnx_ir as ir

from steps.lift.flow import (
    Flow,
    Mismatch,
    argument,
    either_way,
    expect,
    made_by,
    source,
)
from steps.lift.linears import read_linear
from steps.lift.norms import read_norm
from steps.model.encoder import Embeddings, Given, Lookup
from steps.model.tensor import Array, Tensor
from steps.onnx.values import attribute, constant


def read_embeddings(flow: Flow, output: ir.Value, tokens: ir.Value) -> Embeddings:
    projection = None
    if output in flow.hidden:  # ELECTRA and ALBERT embed narrowly, then widen.
        output, projection = read_linear(flow, output, "projection")
    summed, norm = read_norm(flow, output)
    lookups: list[Lookup] = []
    offset: Array | None = None
    for term in _terms(summed):
        if (vector := flow.vector(term, beside=summed)) is not None:
            offset = vector if offset is None else offset + vector
        else:
            lookups.append(_lookup(flow, term, tokens, norm.scale.shape[0], f"table.{len(lookups)}"))
    if not any(isinstance(lookup.indices, Given) and lookup.indices.per_token for lookup in lookups):
        raise Mismatch(summed, "expected a word embedding")
    return Embeddings(tuple(lookups), norm, None if offset is None else Tensor.of(offset), projection)


def _terms(value: ir.Value) -> list[ir.Value]:
    add = made_by(value, "Add")
    return [term for side in either_way(add)[0] for term in _terms(side)] if add else [value]


def _lookup(flow: Flow, term: ir.Value, tokens: ir.Value, width: int, id: str) -> Lookup:
    gather = expect(term, "Gather", role="a lookup in an embedding table")
    table = constant(gather.inputs[0])
    if table is None or table.shape[1:] != (width,) or attribute(gather, "axis", 0) != 0:
        raise Mismatch(gather, "expected a lookup in a constant table")
    if table.dtype != np.float32:
        raise Mismatch(gather, f"its table is {table.dtype}, not float32")
    grids = [flow.shape(tokens, sample)[:2] for sample in (0, 1)]
    shapes = [flow.shape(term, sample)[:-1] for sample in (0, 1)]
    per_token = all(shape in (grid, (math.prod(grid),)) for shape, grid in zip(shapes, grids, strict=True))
    per_position = all(shape in ((1, grid[1]), grid[1:]) for shape, grid in zip(shapes, grids, strict=True))
    if not per_token and not per_position:
        raise Mismatch(source(term), "expected a lookup for each token or for each position")
    return Lookup(
        id, Tensor.of(table, argument(gather).name or ""), flow.given(argument(gather, 1), per_token)
    )
