"""gte: BERT with rotary positions and a gate. Its makers' own code calls it `new`."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from steps.checkpoint.config import Config
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import HARMLESS, KEYS, NUMBER, UNSUPPORTED
from steps.checkpoint.naming import Naming, layer, modules, side_by_side, weights
from steps.checkpoint.rotary import ROPE_KEYS, THETA, WHOLE_HEADS, Rope, overruled_ropes, stated_rope, turned
from steps.families import bert
from steps.model.encoder import Block

_NAMING = Naming(
    {
        **bert.TRANSFORMERS,
        "word_head.bias": ("lm_head.decoder.bias",),
        "decoder": ("lm_head.decoder.weight",),
        **weights(layer(bert.LAYER + "mlp.", expand="up_gate_proj", gate="up_gate_proj")),
        **modules(
            layer(
                bert.LAYER + "attention.",
                query="qkv_proj",
                key="qkv_proj",
                value="qkv_proj",
                attention_out="o_proj",
            )
            | layer(bert.LAYER, attention_norm="attn_ln", contract="mlp.down_proj", output_norm="mlp_ln")
            | {"word_head.transform": "lm_head.dense", "word_head.norm": "lm_head.norm"}
        ),
    },
    encoder_scopes=bert.NAMING.encoder_scopes,
    transposed=True,
    slices=side_by_side("query", "key", "value") | side_by_side("expand", "gate"),
    lacks=("span_head.weight",),
).without("positions", "span_head.weight", "span_head.bias")


class _Ntk(BaseModel, extra="forbid"):
    type: Literal["ntk"]
    factor: Annotated[float, Field(ge=1, allow_inf_nan=False), NUMBER]
    mixed_b: None = None


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block, config = bert.block(checkpoint, number, heads), checkpoint.config
    if checkpoint.contents.model_type == "new":
        rope = _own_rope(config, block.attention.head_size)
    else:
        rope = stated_rope(config, 160_000.0)
    return replace(block, attention=turned(block.attention, checkpoint, rope))


def _own_rope(config: Config, size: int) -> Rope:
    """Its scaling holds at every length."""
    factor = ntk.factor if (ntk := config.get("rope_scaling")) else 1
    return Rope(rope_type="linear", rope_theta=config.get("rope_theta") * factor, factor=factor ** (2 / size))


_GTE = replace(
    bert.BERT,
    naming=_NAMING,
    keys={**KEYS, **ROPE_KEYS},
    unsupported={
        **UNSUPPORTED,
        **WHOLE_HEADS,
        "layer_norm_type": ("layer_norm", "RMSNorm"),
        "logn_attention_scale": (False, "scores that grow with the length"),
        "pack_qkv": (True, "three projections in place of qkv_proj"),
        "position_embedding_type": ("rope", "a table of positions"),
    },
    harmless=HARMLESS | {"logn_attention_clip1", "unpad_inputs", "use_memory_efficient_attention"},
    defaults=bert.DEFAULTS | {"max_position_embeddings": 8192, "pad_token_id": 1},
    overruled=overruled_ropes,
    published_code=r"(.*--)?modeling\.New\w+",
    block=_block,
    words=lambda checkpoint: bert.word_head("gelu", checkpoint),
)
FAMILIES = {
    ("huggingface", "gte"): _GTE,
    ("huggingface", "new"): replace(
        _GTE,
        keys={**KEYS, "rope_theta": THETA, "rope_scaling": (_Ntk, "the type ntk with a factor")},
        defaults=bert.DEFAULTS | {"max_position_embeddings": 2048, "rope_theta": 10_000.0},
        overruled=lambda _config: {},
        words=bert.BERT.words,
    ),
}
