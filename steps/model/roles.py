"""The documented names for what a model's inputs and outputs hold, and for the ways to pool."""

from typing import Literal

TokenRole = Literal["input_ids", "attention_mask", "token_type_ids", "position_ids", "task_type_ids"]
MaskRole = Literal["output_mask", "key_mask"]
"""Inputs that only some tasks take: the tokens that count in the output, and those that others attend to."""
InputRole = Literal[TokenRole, MaskRole]
OutputRole = Literal[
    "last_hidden_state",
    "pooler_output",
    "embedding",
    "logits",
    "start_logits",
    "end_logits",
    "start_prob",
    "end_prob",
]
Role = Literal[InputRole, OutputRole]

Pooling = Literal["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
OutputPrecision = Literal["float32", "int8", "binary"]
