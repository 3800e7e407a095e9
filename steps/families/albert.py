"""ALBERT: BERT with narrow embeddings, whose blocks share their weights."""

from dataclasses import replace

from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.keys import COUNT, DISTANCE, HARMLESS, KEYS, UNSUPPORTED
from steps.checkpoint.naming import Naming, layer, modules, torch_norms
from steps.families import bert
from steps.model.encoder import Block

_LAYER = "{p}encoder.albert_layer_groups.{i}.albert_layers.0."
_NAMING = Naming(
    {
        **bert.TRANSFORMERS,
        "word_head.bias": ("predictions.decoder.bias", "predictions.bias"),
        "decoder": ("predictions.decoder.weight",),
        **modules(
            layer(_LAYER + "attention.", query="query", key="key", value="value", attention_out="dense")
            | layer(_LAYER, expand="ffn", contract="ffn_output")
            | {"projection": "{p}encoder.embedding_hidden_mapping_in", "pooler": "{p}pooler"}
            | {"word_head.transform": "predictions.dense"}
        ),
        **torch_norms(
            layer(_LAYER, attention_norm="attention.LayerNorm", output_norm="full_layer_layer_norm")
            | {"word_head.norm": "predictions.LayerNorm"}
        ),
    },
    encoder_scopes=bert.NAMING.encoder_scopes,
    transposed=True,
)


def _block(checkpoint: OpenCheckpoint, number: int, heads: int) -> Block:
    checkpoint.linear("projection")  # It has one even where the two widths are equal.
    return bert.block(checkpoint, number, heads)


FAMILIES = {
    ("huggingface", "albert"): replace(
        bert.BERT,
        naming=_NAMING,
        # The weights do not bound the number of blocks.
        keys={**KEYS, "num_hidden_groups": COUNT, "num_hidden_layers": DISTANCE},
        unsupported={**UNSUPPORTED, "inner_group_num": (1, "several layers in a group")},
        harmless=HARMLESS | {"classifier_dropout_prob"},
        defaults=bert.DEFAULTS | {"hidden_act": "gelu_new", "num_hidden_layers": 12},
        stored_layers="num_hidden_groups",
        block=_block,
    )
}
