"""Holds the model to an earlier release."""
