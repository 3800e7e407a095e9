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
_BFLOAT16_STEP = 2**-7
_BITS_BEYOND_FLOAT16 = 2**13 - 1


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block = bert.block(checkpoint, number, heads)
    attention = turned(block.attention, checkpoint, Rope(rope_theta=10_000.0))
    if number == 0 and attention.rotary and checkpoint.has("sinusoids"):
        _check_sinusoids(checkpoint, attention.rotary)
    return replace(block, attention=from_pairs(attention))


def _check_sinusoids(checkpoint: OpenCheckpoint, rotary: Rotary) -> None:
    """transformers turns by the stored table, which no training should have changed."""
    stored = checkpoint.tensor("sinusoids").array
    angles = np.outer(np.arange(len(stored)), rotary.frequencies)
    usual = np.hstack([np.sin(angles), np.cos(angles)])
    if stored.shape != usual.shape or np.abs(stored - usual).max() > _BFLOAT16_STEP:
        source, config = checkpoint.contents.source_name("sinusoids"), checkpoint.config
        raise StepError(
            f"{source} is not the table of sines and cosines for {config.shown('num_attention_heads')}",
            hint="If that number is right, export the model to ONNX with its own library and load that file.",
        )
    if not (stored.view(np.uint32) & _BITS_BEYOND_FLOAT16).any():
        checkpoint.note(
            "the stored sines and cosines were rounded to 16 bits; this model computes exact ones, so its "
            "outputs differ slightly from transformers'"
        )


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
