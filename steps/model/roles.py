"""The documented names for what a model's inputs and outputs hold, for special tokens, and for pooling."""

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
SpecialRole = Literal[
    "cls_token", "sep_token", "pad_token", "unk_token", "mask_token", "bos_token", "eos_token"
]

Pooling = Literal["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
OutputPrecision = Literal["float32", "int8", "binary"]
