"""ERNIE 1.0 to 3.0 and UIE: in Baidu's own fluid and dygraph code, in PaddleNLP and in transformers."""

from dataclasses import replace

from steps.checkpoint.naming import Names, Naming, layer, modules
from steps.families import bert

_FLUID = Naming(
    {
        "words": ("word_embedding",),
        "positions": ("pos_embedding",),
        "token_types": ("sent_embedding",),
        "task_types": ("task_embedding",),
        "word_head.bias": ("mask_lm_out_fc.b_0",),
        **modules(
            layer(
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
        **modules(
            layer("encoder_layer_{i}_", attention_norm="post_att", output_norm="post_ffn")
            | {"embedding_norm": "pre_encoder", "word_head.norm": "mask_lm_trans"},
            "_layer_norm_scale",
            "_layer_norm_bias",
        ),
        **modules(
            {"sequence_head": "*cls_out", "token_head": "cls_seq_label_out", "span_head": "cls_mrc_out"},
            "_w",
            "_b",
        ),
    },
    encoder_scopes=("encoder_layer_",),
)

_DYGRAPH = Naming(
    {
        "words": ("{p}word_emb.weight",),
        "positions": ("{p}pos_emb.weight",),
        "token_types": ("{p}sent_emb.weight",),
        "task_types": ("{p}task_emb.weight",),
        "word_head.bias": ("mlm_bias",),
        **modules(
            layer(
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

_TASK_TABLE: Names = {"task_types": ("{p}embeddings.task_type_embeddings.weight",)}

# ERNIE 1.0 uses relu and 2.0 mostly gelu, so there is no default activation.
_BAIDU = replace(
    bert.BERT,
    naming=_FLUID,
    spellings={"type_vocab_size": ("sent_type_vocab_size", "type_vocab_size")},
    defaults={},
    fixed=bert.TANH_POOLER | {"layer_norm_eps": 1e-5, "pad_token_id": 0},
)
FAMILIES = {
    ("fluid", "ernie"): _BAIDU,
    ("dygraph", "ernie"): replace(_BAIDU, naming=_DYGRAPH),
    ("paddlenlp", "ernie"): replace(
        bert.PADDLENLP,
        naming=bert.PADDLENLP_NAMING.plus(_TASK_TABLE),
        fixed=bert.TANH_POOLER | {"layer_norm_eps": 1e-12},
        zero_pad_row=True,
    ),
    ("huggingface", "ernie"): replace(
        bert.BERT, naming=bert.NAMING.plus(_TASK_TABLE), fixed=bert.TANH_POOLER | {"task_id": 0}
    ),
}
