"""DeBERTa-v2 and v3: BERT, whose queries and keys also meet a vector for their distance."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from engine import StepError
from steps.checkpoint.config import Config
from steps.checkpoint.family import ACTIVATIONS, POOLER_ACTIVATIONS, OpenCheckpoint
from steps.checkpoint.keys import FLAG, HARMLESS, KEYS, NAME, NUMBER, UNSUPPORTED
from steps.checkpoint.naming import layer, modules, torch_norms
from steps.families import bert
from steps.model.encoder import FIRST_TOKEN, Block, ContentBias, Linear, Norm, Stages
from steps.model.functions import exact_product, layer_norm
from steps.model.tensor import Array, Tensor

_SELF = bert.LAYER + "attention.self."
_OWN_PROJECTIONS = modules(layer(_SELF, distance_query="pos_query_proj", distance_key="pos_key_proj"))
_DISTANCES = {"distances": ("{p}encoder.rel_embeddings.weight",)} | torch_norms(
    {"distance_norm": "{p}encoder.LayerNorm"}
)
_NEWER_WORD_HEAD = {"word_head.bias": ("lm_predictions.lm_head.bias",)} | modules(
    {
        "word_head.transform": "lm_predictions.lm_head.dense",
        "word_head.norm": "lm_predictions.lm_head.LayerNorm",
    }
)
_NAMING = replace(
    bert.NAMING.without(*bert.POOLER).plus(
        modules(layer(_SELF, query="query_proj", key="key_proj", value="value_proj"))
        | modules({"pre_classifier": "pooler.dense"})
        | {name: bert.NAMING.names[name] + own for name, own in _NEWER_WORD_HEAD.items()}
        | _OWN_PROJECTIONS
        | _DISTANCES
    ),
    optional=("positions", "token_types", *_OWN_PROJECTIONS, *_DISTANCES),
    ignored=("_embeddings._weight",),  # What pre-training shared with its generator.
)


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    config, block = checkpoint.config, bert.block(checkpoint, number, heads)
    if config.get("position_biased_input"):
        checkpoint.tensor("positions")
    kinds = set(config.get("pos_att_type") or ())
    attention = replace(block.attention, scale=(block.attention.head_size * (1 + len(kinds))) ** -0.5)
    if not (kinds and config.get("relative_attention")):
        return replace(block, attention=attention)
    stored = checkpoint.tensor("distances")
    norm = checkpoint.norm("distance_norm") if "layer_norm" in (config.get("norm_rel_ebd") or ()) else None

    def table(kind: str, role: str, shared: Linear) -> Tensor | None:
        if kind not in kinds:
            return None
        own = f"layers.{number}.distance_{role}"
        linear = shared if config.get("share_att_key") else checkpoint.linear(own)
        return Tensor(own, (stored.shape[0], attention.width), lambda: _projected(stored, norm, linear))

    bias = ContentBias(
        _rows(checkpoint), table("c2p", "key", attention.key), table("p2c", "query", attention.query)
    )
    return replace(block, attention=replace(attention, biases=(bias,)))


def _projected(distances: Tensor, norm: Norm | None, linear: Linear) -> Array:
    x = distances.read().astype(np.float64)
    if norm:
        x = layer_norm(x, norm.scale.array, norm.bias.array if norm.bias else None, norm.epsilon)
    product = exact_product(x, linear.weight.read())
    return (product + linear.bias.array if linear.bias else product).astype(np.float32)


def _rows(checkpoint: OpenCheckpoint) -> tuple[int, ...]:
    """With buckets, half of each side's rows are exact, and the rest grow in ratio."""
    config, contents = checkpoint.config, checkpoint.contents
    buckets, stated = (max(config.get(key) or 0, 0) for key in ("position_buckets", "max_relative_positions"))
    reach_key = "max_relative_positions" if stated else "max_position_embeddings"
    key, farthest, exact = "position_buckets" if buckets else reach_key, config.get(reach_key), buckets // 2
    side = buckets or farthest
    if checkpoint.has("distances") and contents.size("distances", 0) != 2 * side:
        found = f"{contents.source_name('distances')} shows {contents.size('distances', 0) / 2:g}"
        raise StepError(f"{config.says(key)}, but {found}", hint=config.fix(key))
    if farthest > _FARTHEST or (buckets and (buckets % 2 or not 1 < exact < farthest - 1)):
        message = f"{config.says(key)} and {config.shown(reach_key)}, which is not implemented"
        raise StepError(
            message, hint="It takes an even number of buckets, of which half lie within that reach."
        )

    def bucket(far: int) -> int:
        if not buckets or far <= exact:
            return far
        # In float32, as in transformers, since some distances lie on the edge of a bucket.
        own, whole = (np.float32(math.log(np.float32(each / exact))) for each in (far, farthest - 1))
        return exact + math.ceil(own / whole * np.float32(exact - 1))

    before = [min(side + bucket(far), 2 * side - 1) for far in range(farthest, 0, -1)]
    return (*before, *(max(side - bucket(far), 0) for far in range(farthest + 1)))


def _pooled(checkpoint: OpenCheckpoint) -> Stages:
    dense = checkpoint.linear("pre_classifier")
    return FIRST_TOKEN, dense, checkpoint.activation("pooler_hidden_act", ACTIVATIONS | POOLER_ACTIVATIONS)


def _words(checkpoint: OpenCheckpoint) -> Stages:
    """`legacy` says under which of two names transformers looks for this head."""
    config, source = checkpoint.config, checkpoint.contents.source_name("word_head.transform.weight")
    if ("lm_predictions" in source) == (config.get("legacy") is not False):
        checkpoint.misfit = f"transformers reads {source} only with legacy: {str('cls.' in source).lower()}"
    return bert.word_head(None, checkpoint)


def _unread(config: Config) -> tuple[str, ...]:
    return () if config.get("position_biased_input") else ("positions",)


def _split(value: Any) -> Any:
    return (
        [part.strip() for part in value.lower().split("|") if part.strip()]
        if isinstance(value, str)
        else value
    )


_FARTHEST = 2**16
_OR_NONE = (Annotated[int, Field(le=_FARTHEST), NUMBER], f"a whole number up to {_FARTHEST}")
_KEYS = {
    **KEYS,
    **dict.fromkeys(["legacy", "position_biased_input", "relative_attention", "share_att_key"], FLAG),
    **dict.fromkeys(["max_relative_positions", "position_buckets"], _OR_NONE),
    "norm_rel_ebd": (
        Annotated[list[Literal["layer_norm", "none"]], BeforeValidator(_split)],
        "layer_norm or none",
    ),
    "pooler_hidden_act": NAME,
    "pos_att_type": (Annotated[list[Literal["c2p", "p2c"]], BeforeValidator(_split)], "c2p, p2c or both"),
}

FAMILIES = {
    ("huggingface", "deberta-v2"): replace(
        bert.BERT,
        naming=_NAMING,
        keys=_KEYS,
        unsupported={**UNSUPPORTED, "conv_kernel_size": (0, "a convolution beside the first layer")},
        harmless=HARMLESS
        | {"cls_dropout", "conv_act", "conv_groups", "pooler_dropout", "pooler_hidden_size"},
        spellings={"head_dim": ("attention_head_size",)},
        defaults=bert.DEFAULTS
        | {
            "layer_norm_eps": 1e-7,
            "max_position_embeddings": 512,
            "pooler_hidden_act": "gelu",
            "position_biased_input": True,
        },
        unread=_unread,
        block=_block,
        pooled=_pooled,
        words=_words,
    )
}
