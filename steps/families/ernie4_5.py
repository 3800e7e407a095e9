"""ERNIE 4.5's dense model: Llama, with rotary positions that turn neighbouring channels."""

from dataclasses import replace

from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import FLAG
from steps.checkpoint.rotary import from_pairs, stated_rope
from steps.families import llama
from steps.model.encoder import Block


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block = llama.block(checkpoint, number, heads, stated_rope(checkpoint.config, 500_000.0))
    return replace(block, attention=from_pairs(block.attention))


FAMILIES = {
    ("huggingface", "ernie4_5"): replace(
        llama.LLAMA,
        naming=llama.biased(
            llama.UNBIASED.without(*llama.HEADS), use_bias=llama.ATTENTION | llama.FEED_FORWARD
        ),
        keys=llama.SHARED_KEYS | {"is_causal": FLAG, "use_bias": FLAG},
        defaults={
            "head_dim": 128,
            "hidden_act": "silu",
            "layer_norm_eps": 1e-5,
            "max_position_embeddings": 131072,
            "pad_token_id": 0,
        },
        block=_block,
    )
}
