"""ModernBERT: norms first, rotary positions, a gate, and a window in most blocks."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from steps.checkpoint.config import DEFAULT_IN_TRANSFORMERS, Config
from steps.checkpoint.family import Family, OpenCheckpoint
from steps.checkpoint.keys import COUNT, FLAG, HARMLESS, KEYS, NAME, unsupported_but
from steps.checkpoint.layer_types import LAYER_TYPES, LayerType, stated_type
from steps.checkpoint.naming import Naming, layer, modules, side_by_side
from steps.checkpoint.rotary import THETA, WHOLE_HEADS, Rope, Theta, turned
from steps.families import bert
from steps.model.encoder import Block, Pool, Stages


class _Rope(BaseModel, extra="forbid"):
    rope_type: Literal["default"] = "default"
    rope_theta: Theta | None = None


_ATTENTION = layer("{p}layers.{i}.attn.", query="Wqkv", key="Wqkv", value="Wqkv", attention_out="Wo")
_FEED_FORWARD = layer("{p}layers.{i}.mlp.", gate="Wi", expand="Wi", contract="Wo")
_NORMS = layer("{p}layers.{i}.", attention_norm="attn_norm", output_norm="mlp_norm") | {
    "embedding_norm": "{p}embeddings.norm",
    "final_norm": "{p}final_norm",
    "neck_norm": "head.norm",
}
_BIASED = {
    "attention_bias": _ATTENTION,
    "mlp_bias": _FEED_FORWARD,
    "norm_bias": _NORMS,
    "classifier_bias": ["neck"],
    "decoder_bias": ["word_head"],
}

_NAMING = Naming(
    {
        "words": ("{p}embeddings.tok_embeddings.weight",),
        "decoder": ("decoder.weight",),
        "word_head.bias": ("decoder.bias",),
        **modules(_ATTENTION | _FEED_FORWARD | _NORMS | {"neck": "head.dense", "classifier": "classifier"}),
    },
    encoder_scopes=("{p}embeddings.", "{p}layers.", "{p}final_norm."),
    transposed=True,
    slices=side_by_side("query", "key", "value") | side_by_side("gate", "expand"),
    switches={f"{module}.bias": key for key, biased in _BIASED.items() for module in biased},
    lacks=("layers.0.attention_norm.weight", "layers.0.attention_norm.bias"),
)
_KEYS = {
    **KEYS,
    **dict.fromkeys(_BIASED, FLAG),
    **dict.fromkeys(["global_attn_every_n_layers", "local_attention", "sliding_window"], COUNT),
    **dict.fromkeys(["global_rope_theta", "local_rope_theta"], THETA),
    "classifier_activation": NAME,
    "classifier_pooling": (Literal["cls", "mean"], "cls or mean"),
    "layer_types": LAYER_TYPES,
    "rope_parameters": (
        dict[LayerType, _Rope | None],
        "a rope_theta for each layer type, with the default rope_type",
    ),
}
_SUCCESSORS = {
    "local_attention": "sliding_window",
    "global_attn_every_n_layers": "layer_types",
    "local_rope_theta": "rope_parameters",
    "global_rope_theta": "rope_parameters",
}


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    config, block = checkpoint.config, bert.block(checkpoint, number, heads)
    kind = _kind(config, number)
    attention = turned(block.attention, checkpoint, Rope(rope_theta=_theta(config, kind)))
    window = _newer(config, "sliding_window") or config.get("local_attention") // 2
    return replace(
        block,
        attention=replace(attention, window=window if kind == "sliding_attention" else None),
        attention_norm=block.attention_norm if number else None,
        pre_norm=True,
    )


def _newer(config: Config, key: str) -> Any:
    """A key of transformers 5. Version 4 ignores it, yet saves it again with a model that it has trained."""
    return None if config.is_older else config.get(key)


def _overruled(config: Config) -> dict[str, str]:
    if config.is_older:
        return {newer: older for older, newer in _SUCCESSORS.items()}
    ropes = config.get("rope_parameters") or {}
    thetas = {"global_rope_theta": "full_attention", "local_rope_theta": "sliding_attention"}
    return {
        older: newer
        for older, newer in _SUCCESSORS.items()
        if (getattr(ropes.get(thetas[older]), "rope_theta", None) if older in thetas else config.get(newer))
    }


def _kind(config: Config, number: int) -> LayerType:
    if not config.is_older and (kind := stated_type(config, number)):
        return kind
    config.fill("global_attn_every_n_layers", 3, DEFAULT_IN_TRANSFORMERS)
    return "sliding_attention" if number % config.get("global_attn_every_n_layers") else "full_attention"


def _theta(config: Config, kind: LayerType) -> float:
    """transformers 5 has it under `rope_parameters`. In 4, a local one that is null is the global one."""
    if (rope := (_newer(config, "rope_parameters") or {}).get(kind)) and rope.rope_theta:
        return float(rope.rope_theta)
    is_local = kind == "sliding_attention" and config.values.get("local_rope_theta", ...) is not None
    key, default = ("local_rope_theta", 10_000.0) if is_local else ("global_rope_theta", 160_000.0)
    config.fill(key, default, DEFAULT_IN_TRANSFORMERS)
    return float(config.get(key))


def _neck(checkpoint: OpenCheckpoint) -> Stages:
    return (
        checkpoint.linear("neck"),
        checkpoint.activation("classifier_activation"),
        checkpoint.norm("neck_norm"),
    )


_MODERNBERT = Family(
    naming=_NAMING,
    keys=_KEYS,
    unsupported={
        **unsupported_but("position_embedding_type"),
        **WHOLE_HEADS,
        "rope_scaling": ({}, "scaled rotary positions"),
    },
    harmless=HARMLESS
    | {
        "embedding_dropout",
        "initializer_cutoff_factor",
        "mlp_dropout",
        "position_embedding_type",
        "sparse_pred_ignore_index",
        "sparse_prediction",
    }
    | {"deterministic_flash_attn", "reference_compile", "repad_logits_with_grad", "rope_theta"},
    spellings={"hidden_act": ("hidden_activation",), "layer_norm_eps": ("norm_eps",)},
    defaults={
        "classifier_activation": "gelu",
        "classifier_pooling": "cls",
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-5,
        "local_attention": 128,
        "max_position_embeddings": 8192,
        "pad_token_id": 50283,
    },
    overruled=_overruled,
    block=_block,
    pooled=lambda checkpoint: (Pool((checkpoint.config.get("classifier_pooling"),)), *_neck(checkpoint)),
    per_token=_neck,
    words=_neck,
)
FAMILIES = {("huggingface", "modernbert"): _MODERNBERT}
