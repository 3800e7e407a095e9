"""jina v2: BERT with a gate, whose scores fall with distance (ALiBi). Its configs call it `bert`."""

import math
from dataclasses import replace
from typing import Literal

from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import HARMLESS, KEYS, UNSUPPORTED
from steps.checkpoint.naming import layer, modules, side_by_side, weights
from steps.families import bert
from steps.model.encoder import Activation, Block, SlopeBias

_MLP = bert.LAYER + "mlp."
_NAMING = replace(
    bert.NAMING.without("positions", "layers.{i}.expand.bias").plus(
        weights(layer(_MLP, gate="gated_layers", expand="gated_layers"))
        | modules(layer(_MLP, contract="wo", output_norm="layernorm"))
    ),
    slices=side_by_side("gate", "expand"),
    ignored=("position_embeddings.weight",),
)
_GATES: dict[str, Activation] = {"geglu": "gelu", "reglu": "relu"}


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block = bert.block(checkpoint, number, heads, checkpoint.activation("feed_forward_type", _GATES))
    return replace(block, attention=replace(block.attention, biases=(SlopeBias(_slopes(heads)),)))


def _slopes(heads: int) -> tuple[float, ...]:
    """A power of two of heads go down to 1/256 in ratio. Any others take slopes halfway between those."""
    usual = 2 ** int(math.log2(heads))
    steps = [*range(2, 2 * usual + 1, 2), *range(1, 2 * (heads - usual), 2)]
    return tuple(2 ** (-4 * step / usual) for step in steps)


FAMILIES = {
    ("huggingface", "jina_bert"): replace(
        bert.BERT,
        naming=_NAMING,
        keys={**KEYS, "feed_forward_type": (Literal["geglu", "reglu"], "geglu or reglu")},
        unsupported={**UNSUPPORTED, "position_embedding_type": ("alibi", "other positions than ALiBi")},
        # `emb_pooler` serves its own `encode`, and not the model's outputs.
        harmless=HARMLESS | {"attn_implementation", "emb_pooler"},
        defaults=bert.DEFAULTS | {"feed_forward_type": "geglu", "max_position_embeddings": 512},
        published_code=r"(jinaai/jina-bert-implementation--)?modeling_bert\.JinaBert\w+",
        claims=lambda values: (
            (values.get("model_type"), values.get("position_embedding_type")) == ("bert", "alibi")
        ),
        block=_block,
    )
}
