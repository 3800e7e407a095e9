"""Measures a model's activations, with the same result on every CPU."""
