"""nomic-bert: BERT with rotary positions, a gate, and no biases but the norms'."""

from dataclasses import replace

from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import KEYS, UNSUPPORTED
from steps.checkpoint.naming import Naming, layer, modules, side_by_side, weights
from steps.checkpoint.rotary import ROPE_KEYS, WHOLE_HEADS, overruled_ropes, stated_rope, turned
from steps.families import bert
from steps.model.encoder import Block

_LAYER = "{p}encoder.layers.{i}."
_NAMING = Naming(
    {
        **{name: own for name, own in bert.NAMING.names.items() if not name.startswith("layers.")},
        **weights(
            layer(_LAYER + "attn.", query="Wqkv", key="Wqkv", value="Wqkv", attention_out="out_proj")
            | layer(_LAYER + "mlp.", gate="fc12", expand="fc11", contract="fc2")
        ),
        **modules(
            layer(_LAYER, attention_norm="norm1", output_norm="norm2")
            | {"embedding_norm": "{p}emb_ln", "word_head.norm": "cls.predictions.transform.layer_norm"}
        ),
    },
    encoder_scopes=bert.NAMING.encoder_scopes,
    transposed=True,
    slices=side_by_side("query", "key", "value"),
    lacks=("span_head.weight",),
    ignored=("rotary_emb.inv_freq",),
).without("positions", "span_head.weight", "span_head.bias")


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    block = bert.block(checkpoint, number, heads)
    return replace(
        block, attention=turned(block.attention, checkpoint, stated_rope(checkpoint.config, 1000.0))
    )


# transformers ignores these keys of Nomic's own code, and builds what the published text models have.
_NOMICS = {
    "activation_function": ("swiglu", "another feed-forward layer"),
    "causal": (False, "causal attention"),
    "mlp_fc1_bias": (False, "biases in the feed-forward layer"),
    "mlp_fc2_bias": (False, "biases in the feed-forward layer"),
    "moe_every_n_layers": (0, "a mixture of experts"),
    "parallel_block": (False, "attention beside the feed-forward layer"),
    "prenorm": (False, "LayerNorm before each block"),
    "qkv_proj_bias": (False, "biases in attention"),
    "rotary_emb_fraction": (1, "channels that are not turned"),
    "rotary_emb_interleaved": (False, "rotary positions in pairs"),
    "rotary_emb_scale_base": (None, "rotary positions that fade"),
    "rotary_scaling_factor": (None, "rotary positions that change with the length"),
    "use_rms_norm": (False, "RMSNorm"),
}

FAMILIES = {
    ("huggingface", "nomic_bert"): replace(
        bert.BERT,
        naming=_NAMING,
        keys={**KEYS, **ROPE_KEYS},
        unsupported={**UNSUPPORTED, **WHOLE_HEADS, **_NOMICS},
        spellings={
            "hidden_size": ("hidden_size", "n_embd"),
            "intermediate_size": ("intermediate_size", "n_inner"),
            "layer_norm_eps": ("layer_norm_eps", "layer_norm_epsilon"),
            "max_position_embeddings": ("max_position_embeddings", "n_positions"),
            "num_attention_heads": ("num_attention_heads", "n_head"),
            "num_hidden_layers": ("num_hidden_layers", "n_layer"),
            "rope_theta": ("rope_theta", "rotary_emb_base"),
        },
        defaults=bert.DEFAULTS | {"hidden_act": "silu", "max_position_embeddings": 2048},
        overruled=overruled_ropes,
        published_code=r"(.*--)?modeling_hf_nomic_bert\.NomicBert\w+",
        block=_block,
    )
}
