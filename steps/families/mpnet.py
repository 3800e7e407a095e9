"""MPNet: RoBERTa with a bias on the scores for each distance."""

from dataclasses import replace

from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.naming import layer, modules
from steps.families import bert, roberta
from steps.model.encoder import Block, DistanceBias
from steps.model.tensor import Tensor

_FARTHEST = 128
"""The bias is the same for all distances from this one on."""

_NAMING = bert.NAMING.without("token_types").plus(
    {
        **roberta.HEADS,
        "relative_bias": ("{p}encoder.relative_attention_bias.weight",),
        **modules(
            layer(
                bert.LAYER + "attention.",
                query="attn.q",
                key="attn.k",
                value="attn.v",
                attention_out="attn.o",
                attention_norm="LayerNorm",
            )
        ),
    }
)


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block, by_bucket = bert.block(checkpoint, number, heads), checkpoint.tensor("relative_bias")
    buckets = [_bucket(distance) for distance in range(-_FARTHEST, _FARTHEST + 1)]
    table = Tensor("bias_by_distance", (len(buckets), heads), lambda: by_bucket.array[buckets])
    return replace(block, attention=replace(block.attention, biases=(DistanceBias(table),)))


def _bucket(distance: int) -> int:
    """For a key that lies `distance` after the query: exact up to 8, then two for each doubling."""
    far = abs(distance)
    bucket = far if far < 8 else min(7 + (far * far // 64).bit_length(), 15)
    return bucket + (16 if distance > 0 else 0)


_MPNET = replace(roberta.ROBERTA, naming=_NAMING, fixed=bert.TANH_POOLER | {"pad_token_id": 1}, block=_block)
FAMILIES = {("huggingface", "mpnet"): _MPNET}
