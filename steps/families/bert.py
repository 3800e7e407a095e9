"""BERT, in transformers and in PaddleNLP. The other families of its age say how they differ from it."""

from dataclasses import replace
from functools import partial

from steps.checkpoint.family import Family, OpenCheckpoint
from steps.checkpoint.naming import Names, Naming, layer, modules, torch_norms
from steps.model.encoder import (
    FIRST_TOKEN,
    Activation,
    Attention,
    Block,
    FeedForward,
    Linear,
    Stages,
)

_TABLES: Names = {
    "words": ("{p}embeddings.word_embeddings.weight",),
    "positions": ("{p}embeddings.position_embeddings.weight",),
    "token_types": ("{p}embeddings.token_type_embeddings.weight",),
}
TWO_LAYER_CLASSIFIER = modules({"pre_classifier": "classifier.dense", "sequence_head": "classifier.out_proj"})
POOLER = modules({"pooler": "{p}pooler.dense"})
_POOLER_AND_CLASSIFIER = POOLER | modules({"classifier": "classifier"})

PADDLENLP_NAMING = Naming(
    {
        **_TABLES,
        **_POOLER_AND_CLASSIFIER,
        "word_head.bias": ("cls.predictions.decoder_bias", "cls.predictions.decoder.bias"),
        "decoder": ("cls.predictions.decoder.weight", "cls.predictions.decoder_weight"),
        **modules(
            layer(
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

TRANSFORMERS: Names = {
    **_TABLES,
    **_POOLER_AND_CLASSIFIER,
    **torch_norms({"embedding_norm": "{p}embeddings.LayerNorm"}),
    **modules({"span_head": "qa_outputs"}),
}
_GATE = "layers.{i}.gate.weight"
LAYER = "{p}encoder.layer.{i}."

NAMING = Naming(
    {
        **TRANSFORMERS,
        # Untied, transformers 5 saves both, and the decoder adds its own.
        "word_head.bias": ("cls.predictions.decoder.bias", "cls.predictions.bias"),
        "decoder": ("cls.predictions.decoder.weight",),
        **modules(
            layer(
                LAYER,
                query="attention.self.query",
                key="attention.self.key",
                value="attention.self.value",
                attention_out="attention.output.dense",
                expand="intermediate.dense",
                contract="output.dense",
            )
            | {"word_head.transform": "cls.predictions.transform.dense"}
        ),
        **torch_norms(
            layer(LAYER, attention_norm="attention.output.LayerNorm", output_norm="output.LayerNorm")
            | {"word_head.norm": "cls.predictions.transform.LayerNorm"}
        ),
    },
    encoder_scopes=("{p}embeddings.", "{p}encoder."),
    transposed=True,
)


def block(checkpoint: OpenCheckpoint, number: int, heads: int, activation: Activation | None = None) -> Block:
    """With a gate, if the family's checkpoints all have one."""
    stored, naming = f"layers.{checkpoint.stored_layer(number)}", checkpoint.family.naming

    def linear(module: str, role: str) -> Linear:
        return checkpoint.linear(f"{stored}.{module}", f"{number}.{role}")

    is_gated = _GATE in naming.names and _GATE not in naming.optional
    gate = linear("gate", "gate") if is_gated else None

    query, key, value = (linear(role, role) for role in ("query", "key", "value"))
    return Block(
        number,
        Attention(query, key, value, linear("attention_out", "out"), heads, (query.width // heads) ** -0.5),
        checkpoint.norm(f"{stored}.attention_norm"),
        FeedForward(
            linear("expand", "up"), activation or checkpoint.activation(), linear("contract", "down"), gate
        ),
        checkpoint.norm(f"{stored}.output_norm"),
    )


def pre_classifier(activation: Activation, checkpoint: OpenCheckpoint) -> Stages:
    """What some families read the first token through, in place of the pooler."""
    return FIRST_TOKEN, checkpoint.linear("pre_classifier"), activation


def word_head(activation: Activation | None, checkpoint: OpenCheckpoint) -> Stages:
    """With the encoder's activation, unless it has its own."""
    transform = checkpoint.linear("word_head.transform")
    return transform, activation or checkpoint.activation(), checkpoint.norm("word_head.norm")


SUMMARY_KEYS = {
    f"summary_{name}"
    for name in ("activation", "first_dropout", "last_dropout", "proj_to_labels", "type", "use_proj")
}
"""Those of the multiple choice head, in families that have it."""
TANH_POOLER = {"pool_act": "tanh"}
DEFAULTS = {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "pad_token_id": 0}

BERT = Family(
    naming=NAMING,
    defaults=DEFAULTS,
    fixed=TANH_POOLER,
    block=block,
    pooled=OpenCheckpoint.pooler,
    words=partial(word_head, None),
)
PADDLENLP = replace(
    BERT, naming=PADDLENLP_NAMING, spellings={"num_labels": ("num_labels", "num_classes")}, fixed={}
)
FAMILIES = {("huggingface", "bert"): BERT, ("paddlenlp", "bert"): PADDLENLP}
