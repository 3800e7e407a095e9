"""Reading, writing, rewriting and running ONNX graphs."""
