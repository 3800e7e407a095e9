"""Qwen2 and Qwen3: Llama, with a window if asked. One has three biases, and the other norms each head."""

from dataclasses import replace

from engine import StepError
from steps.checkpoint.config import DEFAULT_IN_TRANSFORMERS, Config
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import COUNT, FLAG, INDEX
from steps.checkpoint.layer_types import LAYER_TYPES, stated_type
from steps.checkpoint.naming import modules
from steps.checkpoint.rotary import overruled_ropes
from steps.families import llama
from steps.model.encoder import Block


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block, span = llama.block(checkpoint, number, heads), _span(checkpoint.config, number)
    if span is None:
        return block
    # A causal window counts the token itself.
    return replace(block, attention=replace(block.attention, window=span - block.attention.causal))


def _span(config: Config, number: int) -> int | None:
    """This layer's `sliding_window`."""
    kind = stated_type(config, number)
    if not config.get("use_sliding_window") or config.values.get("sliding_window", ...) is None:
        if kind == "sliding_attention":
            message = f"{config.says('layer_types')}, but no sliding_window that is in use"
            raise StepError(message, hint=config.fix("use_sliding_window", "true"))
        return None
    config.fill("sliding_window", 4096, DEFAULT_IN_TRANSFORMERS)
    if kind is None:
        config.fill("max_window_layers", 28, DEFAULT_IN_TRANSFORMERS)
    is_local = kind == "sliding_attention" if kind else number >= config.get("max_window_layers")
    return config.get("sliding_window") if is_local else None


def _overruled(config: Config) -> dict[str, str]:
    if not config.get("use_sliding_window"):
        windows = dict.fromkeys(["max_window_layers", "sliding_window"], "use_sliding_window")
    else:
        windows = {"max_window_layers": "layer_types"} if config.get("layer_types") else {}
    return overruled_ropes(config) | windows


_KEYS = llama.SHARED_KEYS | {
    "is_causal": FLAG,
    "layer_types": LAYER_TYPES,
    "max_window_layers": INDEX,
    "sliding_window": COUNT,
    "use_sliding_window": FLAG,
}
_BIASED = {name: own for name, own in llama.ATTENTION.items() if not name.endswith("attention_out")}
_QWEN2 = replace(
    llama.LLAMA,
    naming=llama.UNBIASED.plus(modules(_BIASED)),
    keys=_KEYS,
    defaults=llama.DEFAULTS | {"max_position_embeddings": 32768},
    overruled=_overruled,
    block=_block,
)
FAMILIES = {
    ("huggingface", "qwen2"): _QWEN2,
    ("huggingface", "qwen3"): replace(
        _QWEN2,
        naming=llama.biased(llama.UNBIASED.plus(llama.HEAD_NORMS), attention_bias=llama.ATTENTION),
        keys=_KEYS | {"attention_bias": FLAG},
        defaults={**_QWEN2.defaults, "head_dim": 128},
    ),
}
