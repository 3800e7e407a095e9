"""What is known of a program, a user's layer or an ONNX file: its config, and what its graph shows."""
