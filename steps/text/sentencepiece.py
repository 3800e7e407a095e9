"""The part of SentencePiece's model file that is read and written here."""

from enum import IntEnum
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

WORD_START = "▁"


class PieceType(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


class ModelType(IntEnum):
    UNIGRAM = 1
    BPE = 2
    WORD = 3
    CHAR = 4


_SCHEMA = """
name: "sentencepiece.proto"
message_type {
  name: "Piece"
  field { number: 1 name: "piece" type: TYPE_STRING }
  field { number: 2 name: "score" type: TYPE_FLOAT }
  field { number: 3 name: "type" type: TYPE_INT32 default_value: "1" }
}
message_type {
  name: "Trainer"
  field { number: 3 name: "model_type" type: TYPE_INT32 default_value: "1" }
  field { number: 24 name: "treat_whitespace_as_suffix" type: TYPE_BOOL }
  field { number: 35 name: "byte_fallback" type: TYPE_BOOL }
}
message_type {
  name: "Normalizer"
  field { number: 2 name: "precompiled_charsmap" type: TYPE_BYTES }
  field { number: 3 name: "add_dummy_prefix" type: TYPE_BOOL default_value: "true" }
  field { number: 4 name: "remove_extra_whitespaces" type: TYPE_BOOL default_value: "true" }
  field { number: 5 name: "escape_whitespaces" type: TYPE_BOOL default_value: "true" }
}
message_type {
  name: "Model"
  field { number: 1 name: "pieces" type_name: "Piece" label: LABEL_REPEATED }
  field { number: 2 name: "trainer" type_name: "Trainer" }
  field { number: 3 name: "normalizer" type_name: "Normalizer" }
}
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))

Model: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Model"))
