"""The description of an encoder, and its arithmetic in NumPy."""
