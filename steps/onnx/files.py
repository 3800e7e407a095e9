"""Loads and saves ONNX files, whether their weights are inside them or beside them."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from engine import StepError, write_pieces
from steps.onnx.streaming import bytes_of, load_streaming, save_streaming

# Protobuf cannot hold 2 GiB; the rest is room for the graph itself, and for a tokenizer.
INLINE_LIMIT = 2**31 - 2**27
_PAGE = 4096


def load(path: Path) -> ir.Model:
    """Load a file that a step wrote. The weights are mapped here, as onnx-ir refuses a hard-linked file."""
    model = ir.from_proto(load_streaming(path))

    @cache
    def mapped(location: str) -> np.memmap:
        file = (path.parent / location).resolve()
        if location != path.name and not file.is_relative_to(path.parent.resolve()):
            raise StepError(f'{path.name} keeps its weights in "{location}", outside its folder')
        return np.memmap(file, np.uint8, mode="c")

    for tensor, replace in _tensors(model):
        if isinstance(tensor, ir.ExternalTensor):
            start = tensor.offset or 0
            replace(_filled(tensor, np.asarray(mapped(str(tensor.location))[start : start + tensor.nbytes])))
    return model


def _filled(tensor: ir.TensorProtocol, raw: NDArray[np.uint8]) -> ir.TensorProtocol:
    shape = ir.Shape(tensor.shape.numpy())
    if tensor.dtype.bitwidth < 8:
        return ir.PackedTensor(raw, tensor.dtype, shape=shape, name=tensor.name)
    return ir.Tensor(raw.view(tensor.dtype.numpy()).reshape(shape.numpy()), name=tensor.name)


def save(
    model: ir.Model,
    path: Path,
    *,
    external: bool = False,
    threshold: int = 1024,
    data_name: str | None = None,
) -> Path | None:
    """Save a graph, with its weights beside it if asked or if they are too large to go inside.

    Returns their file, if any. By default it is named by its content, so that a release can rename the
    graph's file without rewriting it, and the models of one release cannot clash.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    ir.external_data.load_to_model(model)
    outside = external or sum(tensor.nbytes for tensor, _ in _tensors(model)) >= INLINE_LIMIT
    moved = [
        (tensor, replace)
        for tensor, replace in _tensors(model)
        if outside and tensor.nbytes >= threshold and not _is_read_while_loading(tensor)
    ]
    if not moved:
        save_streaming(model, path)
        return None
    data, offsets = _write_data([tensor for tensor, _ in moved], path.parent, data_name)
    try:
        for (tensor, replace), offset in zip(moved, offsets, strict=True):
            shape, name = ir.Shape(tensor.shape.numpy()), tensor.name or ""
            replace(ir.ExternalTensor(data.name, offset, tensor.nbytes, tensor.dtype, shape=shape, name=name))
        save_streaming(model, path)
    finally:
        for tensor, replace in moved:
            replace(tensor)
    return data


def _is_read_while_loading(tensor: ir.TensorProtocol) -> bool:
    """Shape inference reads axes, shapes and scalars, and cannot do so from another file."""
    return tensor.dtype == ir.DataType.STRING or tensor.size <= 8


def _write_data(tensors: list[ir.TensorProtocol], folder: Path, name: str | None) -> tuple[Path, list[int]]:
    unnamed, offsets = folder / "weights.part", []

    def pieces() -> Iterator[bytes | memoryview]:
        end = 0
        for tensor in tensors:
            # On a page boundary, a runtime can map a tensor in place of copying it.
            gap = -end % (_PAGE if tensor.nbytes >= _PAGE else 16)
            offsets.append(end + gap)
            end += gap + tensor.nbytes
            yield from (bytes(gap), bytes_of(tensor))

    digest = write_pieces(unnamed, pieces())
    return unnamed.replace(folder / (name or f"weights-{digest[:16]}.data")), offsets


def _tensors(model: ir.Model) -> Iterator[tuple[ir.TensorProtocol, Callable[[ir.TensorProtocol], None]]]:
    """Each initializer and tensor attribute, with a function that puts another tensor in its place."""

    def set_attribute(node: ir.Node, name: str, tensor: ir.TensorProtocol) -> None:
        node.attributes[name] = ir.AttrTensor(name, tensor)

    for graph in model.graphs():
        for value in graph.initializers.values():
            if value.const_value is not None:
                yield value.const_value, partial(setattr, value, "const_value")
    for node in model.graph.all_nodes():
        for name, attr in list(node.attributes.items()):
            if attr.type == ir.AttributeType.TENSOR:
                yield attr.as_tensor(), partial(set_attribute, node, name)
