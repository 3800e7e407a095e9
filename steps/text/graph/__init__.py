"""The tokenizer as an ONNX graph."""
