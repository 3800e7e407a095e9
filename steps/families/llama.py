"""Llama, as an embedder or a classifier. The other families of its kind say how they differ from it."""

from dataclasses import replace

from engine import StepError
from steps.checkpoint.family import Family, OpenCheckpoint
from steps.checkpoint.keys import COUNT, FLAG, HARMLESS, KEYS, unsupported_but
from steps.checkpoint.naming import Naming, layer, modules, weights
from steps.checkpoint.rotary import ROPE_KEYS, WHOLE_HEADS, Rope, overruled_ropes, stated_rope, turned
from steps.families import bert
from steps.model.encoder import Attention, Block, LastToken, Pool, Stages

LAYER = "{p}layers.{i}."
ATTENTION = layer(LAYER + "self_attn.", query="q_proj", key="k_proj", value="v_proj", attention_out="o_proj")
FEED_FORWARD = layer(LAYER + "mlp.", gate="gate_proj", expand="up_proj", contract="down_proj")
HEAD_NORMS = weights(layer(LAYER + "self_attn.", query_norm="q_norm", key_norm="k_norm"))
HEADS = modules({"classifier": "score", "span_head": "qa_outputs"})

UNBIASED = Naming(
    {
        "words": ("{p}embed_tokens.weight",),
        "decoder": ("lm_head.weight",),
        **weights(ATTENTION | FEED_FORWARD | {"final_norm": "{p}norm"}),
        **weights(layer(LAYER, attention_norm="input_layernorm", output_norm="post_attention_layernorm")),
        **HEADS,
    },
    encoder_scopes=("{p}embed_tokens.", "{p}layers.", "{p}norm."),
    transposed=True,
    optional=("classifier.bias",),
    ignored=("rotary_emb.inv_freq",),
    shares_keys=True,
)


def biased(naming: Naming, **switches: dict[str, str]) -> Naming:
    """With the biases of the modules that each config key turns on."""
    for key, own_names in switches.items():
        added = {f"{name}.bias": key for name in own_names}
        naming = replace(naming.plus(modules(own_names)), switches=naming.switches | added)
    return naming


def block(checkpoint: OpenCheckpoint, number: int, heads: int, rope: Rope | None = None) -> Block:
    config, usual = checkpoint.config, bert.block(checkpoint, number, heads)
    attention = turned(usual.attention, checkpoint, rope or stated_rope(config, 10_000.0))
    _check_key_heads(checkpoint, attention)
    if checkpoint.has(f"layers.{number}.query_norm.weight"):
        query_norm, key_norm = (checkpoint.norm(f"layers.{number}.{role}_norm") for role in ("query", "key"))
        if query_norm.scale.shape != (attention.head_size,):
            source = checkpoint.contents.source_name(query_norm.scale.name)
            message = f"{config.says('head_dim')}, but {source} shows {query_norm.scale.shape[0]}"
            raise StepError(message, hint=config.fix("head_dim"))
        attention = replace(attention, query_norm=query_norm, key_norm=key_norm)
    causal = "is_causal" not in checkpoint.family.keys or config.get("is_causal") is not False
    return replace(usual, attention=replace(attention, causal=causal), pre_norm=True)


def _check_key_heads(checkpoint: OpenCheckpoint, attention: Attention) -> None:
    config, key, count = checkpoint.config, "num_key_value_heads", attention.key.width / attention.head_size
    source = checkpoint.contents.source_name(attention.key.weight.name)
    if count % 1 or attention.heads % count:
        raise StepError(
            f"{config.says('num_attention_heads')}, which does not fit the keys of {source}",
            hint=config.fix("num_attention_heads"),
        )
    config.fill(key, int(count), f"from the shape of {source}")
    if config.get(key) != count:
        raise StepError(f"{config.says(key)}, but {source} shows {count:.0f}", hint=config.fix(key))


def _last_token(checkpoint: OpenCheckpoint) -> Stages:
    if checkpoint.has("classifier.bias"):
        checkpoint.misfit = f"{checkpoint.contents.source_name('classifier.bias')} is a token classifier's"
    pad_id = checkpoint.config.get("pad_token_id")
    return (Pool(("lasttoken",)) if pad_id is None else LastToken(pad_id),)


def _next_word(checkpoint: OpenCheckpoint) -> Stages:
    checkpoint.misfit = "it predicts the next word, and text generation is out of scope"
    return ()


DEFAULTS = {"hidden_act": "silu", "layer_norm_eps": 1e-6, "tie_word_embeddings": False}
SHARED_KEYS = {**KEYS, **ROPE_KEYS, "num_key_value_heads": COUNT}
_UNREAD = ("is_decoder", "position_embedding_type")

LLAMA = Family(
    naming=biased(UNBIASED, attention_bias=ATTENTION, mlp_bias=FEED_FORWARD),
    keys=SHARED_KEYS | dict.fromkeys(["attention_bias", "is_causal", "mlp_bias"], FLAG),
    unsupported={
        **unsupported_but("is_causal", *_UNREAD),
        **WHOLE_HEADS,
        "use_bidirectional_attention": (False, "which transformers ignores here: it takes is_causal: false"),
    },
    harmless=HARMLESS | {"pretraining_tp", *_UNREAD},
    spellings={"layer_norm_eps": ("rms_norm_eps",)},
    defaults=DEFAULTS | {"max_position_embeddings": 2048},
    overruled=overruled_ropes,
    norms="rms",
    block=block,
    pooled=_last_token,
    words=_next_word,
)
FAMILIES = {("huggingface", "llama"): LLAMA}
