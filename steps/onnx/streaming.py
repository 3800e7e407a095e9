"""Reads and writes a model's file without copying its weights about.

For a 440 MB model `ir.load` peaks at 920 MB, and `ir.save` at 1,760 MB.
A nested message is only a tag, a length and its bytes, so each large tensor is handled in its place.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from engine import write_pieces

_LARGE = 2**16
# Shape inference may read these, and cannot do so from a file.
_INDICES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
# Protobuf's wire types. 0 is a varint.
_SIZED, _FIXED_BYTES = 2, {1: 8, 5: 4}
_Piece = bytes | ir.TensorProtocol


def load_streaming(path: Path) -> onnx.ModelProto:
    """A model whose large initializers are external data: they name their own place in its file."""
    proto = onnx.ModelProto()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for graph in _merge_except(proto, "graph", data, range(len(data))):
            for initializer in _merge_except(proto.graph, "initializer", data, graph):
                tensor = proto.graph.initializer.add()
                for raw in list(_merge_except(tensor, "raw_data", data, initializer)):
                    if len(raw) < _LARGE or tensor.data_type in _INDICES:
                        tensor.raw_data = data[raw.start : raw.stop]
                    else:
                        tensor.data_location = onnx.TensorProto.EXTERNAL
                        place = {"location": path.name, "offset": raw.start, "length": len(raw)}
                        for key, value in place.items():
                            tensor.external_data.add(key=key, value=str(value))
    return proto


def save_streaming(model: ir.Model, path: Path) -> None:
    """What `ir.save` writes. External tensors stay references."""
    weights = model.graph.initializers
    large = {name: tensor for name, value in weights.items() if _is_large(tensor := value.const_value)}
    try:
        for name, tensor in large.items():
            assert tensor is not None
            weights[name].const_value = ir.tensor([], tensor.dtype, name)
        proto = ir.to_proto(model)
    finally:
        for name, tensor in large.items():
            weights[name].const_value = tensor

    tensors = [_tensor(stub, large.get(stub.name)) for stub in proto.graph.initializer]
    path.unlink(missing_ok=True)  # The weights may be mapped from the file that is replaced.
    pieces = _message(proto, "graph", [_message(proto.graph, "initializer", tensors)])
    write_pieces(path, (piece if isinstance(piece, bytes) else bytes_of(piece) for piece in pieces))


def bytes_of(tensor: ir.TensorProtocol) -> bytes | memoryview:
    """Without a copy, where that can be."""
    if isinstance(tensor, ir.Tensor) and tensor.dtype.bitwidth >= 8:
        return memory_of(tensor.numpy())
    return tensor.tobytes()


def memory_of(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _merge_except(message: Any, field: str, data: mmap.mmap, span: range) -> Iterator[range]:
    """Parse the bytes in `span` into `message`, but for one field's values, whose places are yielded."""
    skipped = message.DESCRIPTOR.fields_by_name[field].number << 3 | _SIZED
    start = span.start
    while start < span.stop:
        tag, content = _read_varint(data, start)
        if tag & 7 == _SIZED:
            length, content = _read_varint(data, content)
            end = content + length
        else:
            end = content + _FIXED_BYTES[tag & 7] if tag & 7 else _read_varint(data, content)[1]
        if tag == skipped:
            yield range(content, end)
        else:
            message.MergeFromString(data[start:end])
        start = end


def _read_varint(data: mmap.mmap, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    if data[start] < 0x80:
        return data[start], start + 1
    rest, end = _read_varint(data, start + 1)
    return rest << 7 | data[start] & 0x7F, end


def _is_large(tensor: ir.TensorProtocol | None) -> bool:
    if tensor is None or isinstance(tensor, ir.ExternalTensor):
        return False
    return tensor.dtype != ir.DataType.STRING and tensor.nbytes >= _LARGE


def _tensor(stub: onnx.TensorProto, content: ir.TensorProtocol | None) -> list[_Piece]:
    if content is None:
        return [stub.SerializeToString()]
    stub.dims[:] = content.shape.numpy()
    return _message(stub, "raw_data", [[content]])


def _message(message: Any, field: str, contents: list[list[_Piece]]) -> list[_Piece]:
    """A message with `contents` as one field's values. Fields go in the order of their numbers."""
    number = message.DESCRIPTOR.fields_by_name[field].number
    fields = message.ListFields()
    pieces = [
        type(message)(**{f.name: value for f, value in fields if f.number < number}).SerializeToString()
    ]
    for content in contents:
        length = sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in content)
        pieces += [_varint(number << 3 | _SIZED), _varint(length), *content]
    return [
        *pieces,
        type(message)(**{f.name: value for f, value in fields if f.number > number}).SerializeToString(),
    ]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
