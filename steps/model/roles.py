"""The documented names for what a model's inputs and outputs hold."""

from typing import Literal

InputRole = Literal["input_ids", "attention_mask", "token_type_ids", "position_ids", "task_type_ids"]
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
