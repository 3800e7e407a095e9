"""T5's encoder, as in sentence-T5 and GTR: norms first, no biases, and a score for each distance."""

import math
from dataclasses import replace

import numpy as np

from engine import StepError, did_you_mean
from steps.checkpoint.config import Config
from steps.checkpoint.family import ACTIVATIONS, Family, OpenCheckpoint
from steps.checkpoint.keys import DISTANCE, FLAG, HARMLESS, KEYS, NAME, unsupported_but
from steps.checkpoint.naming import Naming, layer, modules, weights
from steps.families import bert
from steps.model.encoder import Activation, Block, DistanceBias, Stages
from steps.model.tensor import Tensor

_ATTENTION, _FEED_FORWARD = "{p}encoder.block.{i}.layer.0.", "{p}encoder.block.{i}.layer.1."
_NAMING = Naming(
    {
        "words": ("{p}shared.weight", "{p}encoder.embed_tokens.weight"),
        "relative_bias": ("{p}encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight",),
        **weights(
            layer(_ATTENTION + "SelfAttention.", query="q", key="k", value="v", attention_out="o")
            | layer(_ATTENTION, attention_norm="layer_norm")
            | layer(
                _FEED_FORWARD,
                gate="DenseReluDense.wi_0",
                contract="DenseReluDense.wo",
                output_norm="layer_norm",
            )
            | {"final_norm": "{p}encoder.final_layer_norm"}
        ),
        "layers.{i}.expand.weight": tuple(
            f"{_FEED_FORWARD}DenseReluDense.{own}.weight" for own in ("wi", "wi_1")
        ),
        **modules({"classifier": "classifier"}),
    },
    encoder_scopes=("{p}encoder.",),
    transposed=True,
    optional=("layers.{i}.gate.weight",),
    # T5's own heads for these run its decoder.
    lacks=("sequence_head.weight", "span_head.weight"),
)


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    is_gated, activation = _feed_forward(checkpoint)
    block, by_bucket = bert.block(checkpoint, number, heads, activation), checkpoint.tensor("relative_bias")
    buckets = _buckets(checkpoint.config)
    table = Tensor("bias_by_distance", (len(buckets), heads), lambda: by_bucket.array[buckets])
    gate = checkpoint.linear(f"layers.{number}.gate", f"{number}.gate") if is_gated else None
    return replace(
        block,
        attention=replace(block.attention, scale=1.0, biases=(DistanceBias(table),)),
        feed_forward=replace(block.feed_forward, gate=gate),
        pre_norm=True,
    )


def _feed_forward(checkpoint: OpenCheckpoint) -> tuple[bool, Activation]:
    """transformers derives two keys from `feed_forward_proj`, saves them, and lets them win when it loads."""
    config = checkpoint.config
    kind, is_gated = config.get("feed_forward_proj"), config.get("is_gated_act")
    is_gated = kind.startswith("gated-") if is_gated is None else is_gated
    if config.get("hidden_act"):
        return is_gated, checkpoint.activation()
    name = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")
    if name not in ACTIVATIONS:
        message = f"{config.says('feed_forward_proj')}, which is not implemented"
        raise StepError(message, hint=did_you_mean(name, ACTIVATIONS))
    return is_gated, ACTIVATIONS[name]


def _buckets(config: Config) -> list[int]:
    """For each distance. Each side has half of them: half of those are exact, and the rest grow in ratio."""
    key, side = "relative_attention_max_distance", int(config.get("relative_attention_num_buckets")) // 2
    farthest, exact = config.get(key), side // 2
    if not 0 < exact < farthest:
        raise StepError(f"{config.says(key)}, which does not suit {2 * side} buckets", hint=config.fix(key))

    def bucket(far: int) -> int:
        if far < exact:
            return far
        # In float32, as in transformers, since some distances lie on the edge of a bucket.
        share = np.float32(math.log(np.float32(far / exact))) / np.float32(math.log(farthest / exact))
        return min(exact + int(share * np.float32(side - exact)), side - 1)

    return [bucket(abs(distance)) + side * (distance > 0) for distance in range(-farthest, farthest + 1)]


def _no_words(checkpoint: OpenCheckpoint) -> Stages:
    checkpoint.misfit = "T5 predicts words with its decoder, and text generation is out of scope"
    return ()


FAMILIES = {
    ("huggingface", "t5"): Family(
        naming=_NAMING,
        keys={
            **KEYS,
            "feed_forward_proj": NAME,
            "is_gated_act": FLAG,
            "relative_attention_max_distance": DISTANCE,
        },
        unsupported=unsupported_but("relative_attention_num_buckets"),
        harmless=HARMLESS
        | {"dropout_rate", "initializer_factor"}
        | {"decoder_start_token_id", "num_decoder_layers", "scale_decoder_outputs"},
        spellings={
            "head_dim": ("head_dim", "d_kv"),
            "hidden_act": ("dense_act_fn",),
            "hidden_size": ("hidden_size", "d_model"),
            "intermediate_size": ("d_ff",),
            "layer_norm_eps": ("layer_norm_epsilon",),
            "num_attention_heads": ("num_attention_heads", "num_heads"),
            "num_hidden_layers": ("num_hidden_layers", "num_layers"),
        },
        defaults={
            "feed_forward_proj": "relu",
            "head_dim": 64,
            "layer_norm_eps": 1e-6,
            "pad_token_id": 0,
            "relative_attention_max_distance": 128,
        },
        overruled=lambda config: {"feed_forward_proj": "dense_act_fn"} if config.get("hidden_act") else {},
        norms="rms",
        block=_block,
        pooled=lambda _checkpoint: (),
        words=_no_words,
    )
}
