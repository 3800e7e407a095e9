"""DistilBERT."""

from dataclasses import replace
from functools import partial

from steps.checkpoint.keys import HARMLESS
from steps.checkpoint.naming import Naming, layer, modules
from steps.families import bert

_NAMING = Naming(
    {
        **bert.TRANSFORMERS,
        "word_head.bias": ("vocab_projector.bias",),
        "decoder": ("vocab_projector.weight",),
        **modules(
            layer(
                "{p}transformer.layer.{i}.",
                query="attention.q_lin",
                key="attention.k_lin",
                value="attention.v_lin",
                attention_out="attention.out_lin",
                attention_norm="sa_layer_norm",
                expand="ffn.lin1",
                contract="ffn.lin2",
                output_norm="output_layer_norm",
            )
            | {"pre_classifier": "pre_classifier"}
            | {"word_head.transform": "vocab_transform", "word_head.norm": "vocab_layer_norm"}
        ),
    },
    encoder_scopes=("{p}embeddings.", "{p}transformer."),
    transposed=True,
).without("token_types", *bert.POOLER)

FAMILIES = {
    ("huggingface", "distilbert"): replace(
        bert.BERT,
        naming=_NAMING,
        spellings={
            "hidden_size": ("hidden_size", "dim"),
            "intermediate_size": ("hidden_dim",),
            "num_hidden_layers": ("num_hidden_layers", "n_layers"),
            "num_attention_heads": ("num_attention_heads", "n_heads"),
            "hidden_act": ("activation",),
        },
        # Sinusoids are only how its position table starts: the stored one is loaded over them.
        harmless=HARMLESS | {"qa_dropout", "seq_classif_dropout", "sinusoidal_pos_embds"},
        fixed=bert.TANH_POOLER | {"layer_norm_eps": 1e-12},
        pooled=partial(bert.pre_classifier, "relu"),
    )
}
