"""Writes a model as one file without gathering its weights in memory.

Protobuf holds three copies of a model while it serialises it. A nested message is only a tag, a length and
its bytes, so the large tensors can be written in their places one by one instead. The bytes are the same.
"""

from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

_LARGE = 2**16
_Piece = bytes | ir.TensorProtocol


def save_streaming(model: ir.Model, path: Path) -> None:
    """What `ir.save` writes for a model with no external data."""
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
    with path.open("wb") as file:
        for piece in _message(proto, "graph", [_message(proto.graph, "initializer", tensors)]):
            file.write(piece if isinstance(piece, bytes) else piece.tobytes())


def _is_large(tensor: ir.TensorProtocol | None) -> bool:
    return tensor is not None and tensor.dtype != ir.DataType.STRING and tensor.nbytes >= _LARGE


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
        pieces += [_varint(number << 3 | 2), _varint(length), *content]
    return [
        *pieces,
        type(message)(**{f.name: value for f, value in fields if f.number > number}).SerializeToString(),
    ]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
