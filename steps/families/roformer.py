"""RoFormer: BERT, with rotary positions that turn neighbouring channels."""

from dataclasses import replace

import numpy as np

from engine import StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import HARMLESS, UNSUPPORTED
from steps.checkpoint.naming import modules
from steps.checkpoint.rotary import Rope, from_pairs, turned
from steps.families import bert
from steps.model.encoder import Block, Rotary

_NAMING = bert.NAMING.without("positions", *bert.POOLER).plus(
    {
        **bert.TWO_LAYER_CLASSIFIER,
        "sinusoids": ("{p}encoder.embed_positions.weight",),
        **modules({"projection": "{p}embeddings_project"}),
    }
)
_FLOAT32_NOISE = 1e-5


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block = bert.block(checkpoint, number, heads)
    attention = turned(block.attention, checkpoint, Rope(rope_theta=10_000.0))
    if attention.rotary and checkpoint.has("sinusoids"):
        attention = replace(attention, rotary=_as_stored(checkpoint, attention.rotary))
    return replace(block, attention=from_pairs(attention))


def _as_stored(checkpoint: OpenCheckpoint, rotary: Rotary) -> Rotary:
    """transformers turns by the stored table, which saving in 16 bits rounds."""
    stored, config = checkpoint.tensor("sinusoids"), checkpoint.config
    angles = np.outer(np.arange(stored.shape[0]), rotary.frequencies)
    usual = np.hstack([np.sin(angles), np.cos(angles)])
    source = checkpoint.contents.source_name("sinusoids")
    if stored.shape != usual.shape:
        raise StepError(
            f"{source} is not the table of sines and cosines for {config.shown('num_attention_heads')}",
            hint="If that number is right, export the model to ONNX with its own library and load that file.",
        )
    if np.abs(stored.array - usual).max() <= _FLOAT32_NOISE:
        return rotary
    if stored.shape[0] < config.get(key := "max_position_embeddings"):
        raise StepError(f"{config.says(key)}, but {source} shows {stored.shape[0]}", hint=config.fix(key))
    return replace(rotary, table=stored)


FAMILIES = {
    ("huggingface", "roformer"): replace(
        bert.BERT,
        naming=_NAMING,
        unsupported={
            **UNSUPPORTED,
            "norm_type": ("layer_norm", "RoFormerV2's norms"),
            "rotary_value": (False, "rotary positions on the values"),
        },
        harmless=HARMLESS | bert.SUMMARY_KEYS,
        defaults=bert.DEFAULTS | {"max_position_embeddings": 1536},
        block=_block,
        pooled=lambda checkpoint: bert.pre_classifier(checkpoint.activation(), checkpoint),
    )
}
