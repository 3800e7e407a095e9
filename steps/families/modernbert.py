"""ModernBERT: norms first, rotary positions, a gate, and a window in most blocks."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from engine import StepError
from steps.checkpoint.config import Config
from steps.checkpoint.family import Family, OpenCheckpoint
from steps.checkpoint.keys import COUNT, FLAG, HARMLESS, KEYS, NAME, NUMBER, UNSUPPORTED
from steps.checkpoint.naming import Naming, layer, modules
from steps.families import bert
from steps.model.encoder import Block, Pool, Rotary, Stages

_Kind = Literal["full_attention", "sliding_attention"]
_Theta = Annotated[float, Field(gt=1, allow_inf_nan=False), NUMBER]


class _Rope(BaseModel, extra="forbid"):
    rope_type: Literal["default"] = "default"
    rope_theta: _Theta | None = None


# `Wqkv` and `Wi` each hold several linear layers.
_SLICES = {"query": (0, 3), "key": (1, 3), "value": (2, 3), "gate": (0, 2), "expand": (1, 2)}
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
    slices={
        f"layers.{{i}}.{name}.{kind}": cut for name, cut in _SLICES.items() for kind in ("weight", "bias")
    },
    switches={f"{module}.bias": key for key, biased in _BIASED.items() for module in biased},
    lacks=("layers.0.attention_norm.weight", "layers.0.attention_norm.bias"),
)
_KEYS = {
    **KEYS,
    **dict.fromkeys(_BIASED, FLAG),
    **dict.fromkeys(["global_attn_every_n_layers", "local_attention", "sliding_window"], COUNT),
    **dict.fromkeys(["global_rope_theta", "local_rope_theta"], (_Theta, "a number above 1")),
    "classifier_activation": NAME,
    "classifier_pooling": (Literal["cls", "mean"], "cls or mean"),
    "layer_types": (list[_Kind], "a list of full_attention and sliding_attention"),
    "rope_parameters": (
        dict[_Kind, _Rope | None],
        "a rope_theta for each layer type, with the default rope_type",
    ),
}
_SUCCESSORS = {
    "local_attention": "sliding_window",
    "global_attn_every_n_layers": "layer_types",
    "local_rope_theta": "rope_parameters",
    "global_rope_theta": "rope_parameters",
}
_DEFAULT = "the default in transformers"


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    config, block = checkpoint.config, bert.block(checkpoint, number, heads)
    kind, size = _kind(config, number), block.attention.head_size
    if size % 2:
        message = f"{config.says('num_attention_heads')}, so a head has {size} channels, which do not pair up"
        raise StepError(message, hint=config.fix("num_attention_heads"))
    # Each step in float32, as in transformers: at position 8,000 a last bit is a visible angle.
    powers = [np.float32(math.pow(_theta(config, kind), np.float32(i / size))) for i in range(0, size, 2)]
    rotary = Rotary(tuple(float(1 / power) for power in powers), checkpoint.positions)
    window = _newer(config, "sliding_window") or config.get("local_attention") // 2
    return replace(
        block,
        attention=replace(
            block.attention, rotary=rotary, window=window if kind == "sliding_attention" else None
        ),
        attention_norm=block.attention_norm if number else None,
        feed_forward=replace(
            block.feed_forward, gate=checkpoint.linear(f"layers.{number}.gate", f"{number}.gate")
        ),
        pre_norm=True,
    )


def _newer(config: Config, key: str) -> Any:
    """A key of transformers 5. Version 4 ignores it, yet saves it again with a model that it has trained."""
    return None if _is_older(config) else config.get(key)


def _is_older(config: Config) -> bool:
    return str(config.values.get("transformers_version")).startswith("4.")


def _overruled(config: Config) -> dict[str, str]:
    if _is_older(config):
        return {newer: older for older, newer in _SUCCESSORS.items()}
    ropes = config.get("rope_parameters") or {}
    thetas = {"global_rope_theta": "full_attention", "local_rope_theta": "sliding_attention"}
    return {
        older: newer
        for older, newer in _SUCCESSORS.items()
        if (getattr(ropes.get(thetas[older]), "rope_theta", None) if older in thetas else config.get(newer))
    }


def _kind(config: Config, number: int) -> _Kind:
    kinds: list[_Kind] | None = _newer(config, "layer_types")
    if kinds is None:
        config.fill("global_attn_every_n_layers", 3, _DEFAULT)
        return "sliding_attention" if number % config.get("global_attn_every_n_layers") else "full_attention"
    if len(kinds) != (layers := config.get("num_hidden_layers")):
        raise StepError(f"{config.says('layer_types')}, for {layers} layers", hint=config.fix("layer_types"))
    return kinds[number]


def _theta(config: Config, kind: _Kind) -> float:
    """transformers 5 has it under `rope_parameters`. In 4, a local one that is null is the global one."""
    if (rope := (_newer(config, "rope_parameters") or {}).get(kind)) and rope.rope_theta:
        return float(rope.rope_theta)
    is_local = kind == "sliding_attention" and config.values.get("local_rope_theta", ...) is not None
    key, default = ("local_rope_theta", 10_000.0) if is_local else ("global_rope_theta", 160_000.0)
    config.fill(key, default, _DEFAULT)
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
        **{key: entry for key, entry in UNSUPPORTED.items() if key != "position_embedding_type"},
        "partial_rotary_factor": (1, "channels that are not turned"),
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
