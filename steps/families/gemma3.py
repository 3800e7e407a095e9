"""Gemma 3's text model, which EmbeddingGemma is: Llama with norms on both sides of a branch, and windows."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from steps.checkpoint.config import DEFAULT_IN_TRANSFORMERS, Config
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import COUNT, FLAG, NUMBER
from steps.checkpoint.layer_types import LAYER_TYPES, LayerType, stated_type
from steps.checkpoint.naming import layer, weights
from steps.checkpoint.rotary import ROPE, THETA, AnyRope, Rope, reads_parameters, with_theta
from steps.families import llama
from steps.model.encoder import Block, Embeddings

_NORMS = layer(
    llama.LAYER,
    attention_result_norm="post_attention_layernorm",
    output_norm="pre_feedforward_layernorm",
    output_result_norm="post_feedforward_layernorm",
)
_NAMING = llama.UNBIASED.without("span_head.weight", "span_head.bias").plus(
    llama.HEAD_NORMS | weights(_NORMS)
)
_THETAS: dict[LayerType, tuple[str, float]] = {
    "full_attention": ("rope_theta", 1_000_000.0),
    "sliding_attention": ("rope_local_base_freq", 10_000.0),
}


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    config, kind = checkpoint.config, _kind(checkpoint.config, number)
    block, causal = (
        llama.block(checkpoint, number, heads, _rope(config, kind)),
        not config.get("use_bidirectional_attention"),
    )
    window = config.get("sliding_window") - 1 if causal else config.get("sliding_window") // 2
    return replace(
        block,
        attention=replace(
            block.attention,
            scale=config.get("query_pre_attn_scalar") ** -0.5,
            causal=causal,
            window=window if kind == "sliding_attention" else None,
        ),
        attention_result_norm=checkpoint.norm(f"layers.{number}.attention_result_norm"),
        feed_forward_result_norm=checkpoint.norm(f"layers.{number}.output_result_norm"),
    )


def _kind(config: Config, number: int) -> LayerType:
    if kind := stated_type(config, number):
        return kind
    config.fill("sliding_window_pattern", 6, DEFAULT_IN_TRANSFORMERS)
    return "sliding_attention" if (number + 1) % config.get("sliding_window_pattern") else "full_attention"


def _parameters(config: Config) -> dict[LayerType, Rope | None]:
    return (reads_parameters(config) and config.get("rope_parameters")) or {}


def _rope(config: Config, kind: LayerType) -> Rope:
    """`rope_scaling` is for the global layers alone."""
    rope = _parameters(config).get(kind) or Rope()
    if kind == "full_attention" and (scaling := config.get("rope_scaling")):
        rope = rope.model_copy(update=scaling.model_dump(exclude_unset=True))
    return with_theta(rope, config, *_THETAS[kind])


def _overruled(config: Config) -> dict[str, str]:
    ropes = _parameters(config)
    found = {
        key: "rope_parameters"
        for kind, (key, _) in _THETAS.items()
        if getattr(ropes.get(kind), "rope_theta", None)
    }
    if not reads_parameters(config):
        found["rope_parameters"] = "rope_theta"
    return found | ({"sliding_window_pattern": "layer_types"} if config.get("layer_types") else {})


def _scaled(_checkpoint: OpenCheckpoint, usual: Embeddings) -> Embeddings:
    [words] = usual.lookups
    table = replace(words.table, read=lambda: words.table.read() * np.float32(words.table.shape[1] ** 0.5))
    return replace(usual, lookups=(replace(words, table=table),))


FAMILIES = {
    ("huggingface", "gemma3_text"): replace(
        llama.LLAMA,
        naming=replace(
            llama.biased(_NAMING, attention_bias=llama.ATTENTION),
            lacks=("span_head.weight", "token_head.weight"),
        ),
        keys=llama.SHARED_KEYS
        | dict.fromkeys(["attention_bias", "use_bidirectional_attention"], FLAG)
        | dict.fromkeys(["sliding_window", "sliding_window_pattern"], COUNT)
        | {
            "layer_types": LAYER_TYPES,
            "query_pre_attn_scalar": (
                Annotated[float, Field(gt=0, allow_inf_nan=False), NUMBER],
                "a number above 0",
            ),
            "rope_local_base_freq": THETA,
            "rope_parameters": (dict[LayerType, AnyRope | None], f"for each layer type {ROPE[1]}"),
        },
        unsupported={
            **{
                key: entry
                for key, entry in llama.LLAMA.unsupported.items()
                if key != "use_bidirectional_attention"
            },
            "attn_logit_softcapping": (None, "capped scores"),
            "final_logit_softcapping": (None, "capped logits"),
            "is_causal": (None, "Gemma says this with use_bidirectional_attention"),
        },
        # Only the model with images reads these.
        harmless=llama.LLAMA.harmless
        | {"image_token_id", "mm_tokens_per_image", "text_config", "vision_config"},
        spellings={**llama.LLAMA.spellings, "hidden_act": ("hidden_activation",)},
        defaults={
            "head_dim": 256,
            "hidden_act": "gelu_pytorch_tanh",
            "layer_norm_eps": 1e-6,
            "max_position_embeddings": 131072,
            "pad_token_id": 0,
            "query_pre_attn_scalar": 256,
            "sliding_window": 4096,
        },
        overruled=_overruled,
        norms="rms_from_one",
        embeddings=_scaled,
        block=_block,
    )
}
