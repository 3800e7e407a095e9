"""Inputs to run a model on: the built-in texts, a user's data file, or generated tensors."""

from steps.samples.builtin import builtin_texts, calibration_texts, validation_texts
from steps.samples.data import Arrays, Texts, takes_pairs
from steps.samples.files import read_data
from steps.samples.generated import generated_feeds

__all__ = [
    "Arrays",
    "Texts",
    "builtin_texts",
    "calibration_texts",
    "generated_feeds",
    "read_data",
    "takes_pairs",
    "validation_texts",
]
