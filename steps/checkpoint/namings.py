"""What each library calls the canonical tensors.

`{p}` is the prefix that the encoder gains inside a model with a head, `{i}` a layer's number, `*` any text.
"""

from dataclasses import dataclass, replace

Names = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Naming:
    names: Names
    """Each canonical tensor's spellings, the usual one first."""
    encoder_scopes: tuple[str, ...]
    """An unknown tensor that starts like this would change the encoder's arithmetic."""
    transposed: bool = False
    """Linear weights are [out, in]."""

    def plus(self, names: Names) -> "Naming":
        return replace(self, names=self.names | names)

    def without(self, *names: str) -> "Naming":
        return replace(self, names={key: own for key, own in self.names.items() if key not in names})

    def spell(self, name: str, prefix: str) -> list[str]:
        """The library's spellings of a canonical tensor such as `layers.3.key.bias`."""
        layer = ""
        if name.startswith("layers."):
            _, layer, rest = name.split(".", 2)
            name = f"layers.{{i}}.{rest}"
        return [own.format(p=prefix, i=layer) for own in self.names.get(name, ())]


def _modules(modules: dict[str, str], weight: str = ".weight", bias: str = ".bias") -> Names:
    """The weight and bias of each module. A suffix may list alternatives: `.weight|.gamma`."""
    return {
        f"{name}.{kind}": tuple(own + suffix for suffix in suffixes.split("|"))
        for name, own in modules.items()
        for kind, suffixes in (("weight", weight), ("bias", bias))
    }


def _layer(scope: str, **modules: str) -> dict[str, str]:
    return {f"layers.{{i}}.{name}": scope + own for name, own in modules.items()}


def _torch_norms(modules: dict[str, str]) -> Names:
    # Checkpoints that began in TensorFlow keep its names.
    return _modules(modules, ".weight|.gamma", ".bias|.beta")


FLUID = Naming(
    {
        "words": ("word_embedding",),
        "positions": ("pos_embedding",),
        "token_types": ("sent_embedding",),
        "task_types": ("task_embedding",),
        "word_head.bias": ("mask_lm_out_fc.b_0",),
        **_modules(
            _layer(
                "encoder_layer_{i}_",
                query="multi_head_att_query_fc",
                key="multi_head_att_key_fc",
                value="multi_head_att_value_fc",
                attention_out="multi_head_att_output_fc",
                expand="ffn_fc_0",
                contract="ffn_fc_1",
            )
            | {"pooler": "pooled_fc", "word_head.transform": "mask_lm_trans_fc"},
            ".w_0",
            ".b_0",
        ),
        **_modules(
            _layer("encoder_layer_{i}_", attention_norm="post_att", output_norm="post_ffn")
            | {"embedding_norm": "pre_encoder", "word_head.norm": "mask_lm_trans"},
            "_layer_norm_scale",
            "_layer_norm_bias",
        ),
        **_modules(
            {"sequence_head": "*cls_out", "token_head": "cls_seq_label_out", "span_head": "cls_mrc_out"},
            "_w",
            "_b",
        ),
    },
    encoder_scopes=("encoder_layer_",),
)

DYGRAPH = Naming(
    {
        "words": ("{p}word_emb.weight",),
        "positions": ("{p}pos_emb.weight",),
        "token_types": ("{p}sent_emb.weight",),
        "task_types": ("{p}task_emb.weight",),
        "word_head.bias": ("mlm_bias",),
        **_modules(
            _layer(
                "{p}encoder_stack.block.{i}.",
                query="attn.q",
                key="attn.k",
                value="attn.v",
                attention_out="attn.o",
                attention_norm="ln1",
                expand="ffn.i",
                contract="ffn.o",
                output_norm="ln2",
            )
            | {"embedding_norm": "{p}ln", "pooler": "{p}pooler", "classifier": "classifier"}
            | {"word_head.transform": "mlm", "word_head.norm": "mlm_ln"}
        ),
    },
    encoder_scopes=("{p}encoder_stack.", "{p}rel_pos_bias_emb."),
)

_TABLES: Names = {
    "words": ("{p}embeddings.word_embeddings.weight",),
    "positions": ("{p}embeddings.position_embeddings.weight",),
    "token_types": ("{p}embeddings.token_type_embeddings.weight",),
}
TASK_TABLE: Names = {"task_types": ("{p}embeddings.task_type_embeddings.weight",)}
TWO_LAYER_CLASSIFIER = _modules(
    {"pre_classifier": "classifier.dense", "sequence_head": "classifier.out_proj"}
)
ROBERTA_HEADS: Names = {
    **TWO_LAYER_CLASSIFIER,
    **_modules({"word_head.transform": "lm_head.dense", "word_head.norm": "lm_head.layer_norm"}),
    "word_head.bias": ("lm_head.bias", "lm_head.decoder.bias"),
    "decoder": ("lm_head.decoder.weight",),
}
_POOLER = _modules({"pooler": "{p}pooler.dense"})
_POOLER_AND_CLASSIFIER = _POOLER | _modules({"classifier": "classifier"})

PADDLENLP = Naming(
    {
        **_TABLES,
        **_POOLER_AND_CLASSIFIER,
        "word_head.bias": ("cls.predictions.decoder_bias", "cls.predictions.decoder.bias"),
        "decoder": ("cls.predictions.decoder.weight", "cls.predictions.decoder_weight"),
        **_modules(
            _layer(
                "{p}encoder.layers.{i}.",
                query="self_attn.q_proj",
                key="self_attn.k_proj",
                value="self_attn.v_proj",
                attention_out="self_attn.out_proj",
                attention_norm="norm1",
                expand="linear1",
                contract="linear2",
                output_norm="norm2",
            )
            | {"embedding_norm": "{p}embeddings.layer_norm"}
            | {"start_head": "linear_start", "end_head": "linear_end"}
            | {"word_head.transform": "cls.predictions.transform"}
            | {"word_head.norm": "cls.predictions.layer_norm"}
        ),
    },
    encoder_scopes=("{p}embeddings.", "{p}encoder."),
)

_TRANSFORMERS: Names = {
    **_TABLES,
    **_POOLER_AND_CLASSIFIER,
    **_torch_norms({"embedding_norm": "{p}embeddings.LayerNorm"}),
    **_modules({"span_head": "qa_outputs"}),
}
_BERT_LAYER = "{p}encoder.layer.{i}."

BERT = Naming(
    {
        **_TRANSFORMERS,
        "word_head.bias": ("cls.predictions.bias", "cls.predictions.decoder.bias"),
        "decoder": ("cls.predictions.decoder.weight",),
        **_modules(
            _layer(
                _BERT_LAYER,
                query="attention.self.query",
                key="attention.self.key",
                value="attention.self.value",
                attention_out="attention.output.dense",
                expand="intermediate.dense",
                contract="output.dense",
            )
            | {"word_head.transform": "cls.predictions.transform.dense"}
        ),
        **_torch_norms(
            _layer(_BERT_LAYER, attention_norm="attention.output.LayerNorm", output_norm="output.LayerNorm")
            | {"word_head.norm": "cls.predictions.transform.LayerNorm"}
        ),
    },
    encoder_scopes=("{p}embeddings.", "{p}encoder."),
    transposed=True,
)

MPNET = BERT.without("token_types").plus(
    {
        **ROBERTA_HEADS,
        "relative_bias": ("{p}encoder.relative_attention_bias.weight",),
        **_modules(
            _layer(
                _BERT_LAYER + "attention.",
                query="attn.q",
                key="attn.k",
                value="attn.v",
                attention_out="attn.o",
                attention_norm="LayerNorm",
            )
        ),
    }
)

ELECTRA = BERT.without(*_POOLER).plus(
    {
        **TWO_LAYER_CLASSIFIER,
        "word_head.bias": ("generator_lm_head.bias",),
        "decoder": ("generator_lm_head.weight",),
        **_modules({"projection": "{p}embeddings_project"}),
        **_modules({"word_head.transform": "generator_predictions.dense"}),
        **_modules({"word_head.norm": "generator_predictions.LayerNorm"}),
    }
)

DISTILBERT = Naming(
    {
        **_TRANSFORMERS,
        "word_head.bias": ("vocab_projector.bias",),
        "decoder": ("vocab_projector.weight",),
        **_modules(
            _layer(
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
).without("token_types", *_POOLER)
