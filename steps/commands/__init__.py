"""The verbs of `engine` that need models."""
