"""EuroBERT: Llama, attending both ways."""

from dataclasses import replace
from typing import Literal

from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import FLAG, UNSUPPORTED
from steps.checkpoint.naming import modules
from steps.families import llama
from steps.model.encoder import FIRST_TOKEN, Block, Pool, Stages

_NAMING = llama.LLAMA.naming.without(*llama.HEADS).plus(
    {"word_head.bias": ("lm_head.bias",), **modules({"pre_classifier": "dense", "classifier": "classifier"})}
)


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block = llama.block(checkpoint, number, heads)
    return replace(block, attention=replace(block.attention, causal=False))


def _pooled(checkpoint: OpenCheckpoint) -> Stages:
    """`late` averages the tokens' logits, which is to average what the last linear layer reads."""
    pooling, dense, mean = (
        checkpoint.config.get("classifier_pooling"),
        checkpoint.linear("pre_classifier"),
        Pool(("mean",)),
    )
    if pooling == "late":
        return dense, "gelu", mean
    return FIRST_TOKEN if pooling == "bos" else mean, dense, "gelu"


FAMILIES = {
    ("huggingface", "eurobert"): replace(
        llama.LLAMA,
        naming=replace(
            _NAMING,
            switches=_NAMING.switches | {"word_head.bias": "mlp_bias"},
            optional=(),
            lacks=("span_head.weight",),
        ),
        keys=llama.SHARED_KEYS
        | dict.fromkeys(["attention_bias", "mlp_bias"], FLAG)
        | {"classifier_pooling": (Literal["bos", "mean", "late"], "bos, mean or late")},
        unsupported={**llama.LLAMA.unsupported, "is_causal": UNSUPPORTED["is_causal"]},
        harmless=llama.LLAMA.harmless | {"mask_token_id"},
        spellings={**llama.LLAMA.spellings, "classifier_pooling": ("classifier_pooling", "clf_pooling")},
        defaults=llama.DEFAULTS
        | {"classifier_pooling": "late", "layer_norm_eps": 1e-5, "max_position_embeddings": 8192},
        published_code=r"(.*--)?modeling_eurobert\.EuroBert\w+",
        block=_block,
        pooled=_pooled,
        words=lambda _checkpoint: (),
    )
}
