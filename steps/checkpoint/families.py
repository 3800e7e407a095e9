"""The encoder families. Config keys are BERT's, unless a family spells them otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from steps.checkpoint import namings
from steps.checkpoint.namings import Naming

Library = Literal["fluid", "dygraph", "paddlenlp", "huggingface"]

LIBRARY_NAMES: dict[Library, str] = {
    "fluid": "ERNIE's fluid code",
    "dygraph": "ERNIE's dygraph code",
    "paddlenlp": "PaddleNLP",
    "huggingface": "transformers",
}


@dataclass(frozen=True)
class Family:
    naming: Naming
    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The family's own config keys, the one that wins first."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """What its library takes where the config is silent."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """What its library takes whatever the config says. None: the weights decide."""
    positions: Literal["absolute", "skip_padding"] = "absolute"
    """`skip_padding` counts the tokens that are not padding, from the pad id + 1."""
    first_position: int = 0
    """The row of the position table that position 0 uses."""
    zero_pad_row: bool = False
    """The pad id's word vector is zero, whatever is stored."""
    pre_classifier_activation: str | None = None
    """Text classification reads the first token through a hidden layer with this, not through the pooler."""
    word_head_activation: str | None = None
    """That of the masked word head, where it is not the encoder's."""


_DEFAULTS = {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "pad_token_id": 0}
_ROBERTA_DEFAULTS = _DEFAULTS | {"pad_token_id": 1}
_TANH_POOLER = {"pool_act": "tanh"}

# ERNIE 1.0 uses relu and 2.0 mostly gelu, so there is no default activation.
_ERNIE = Family(
    namings.FLUID,
    spellings={"type_vocab_size": ("sent_type_vocab_size", "type_vocab_size")},
    fixed=_TANH_POOLER | {"layer_norm_eps": 1e-5, "pad_token_id": 0},
)
_PADDLENLP = Family(namings.PADDLENLP, {"num_labels": ("num_labels", "num_classes")}, _DEFAULTS)
_OLD_ROBERTA = replace(_PADDLENLP, fixed=_TANH_POOLER, zero_pad_row=True)
_BERT = Family(namings.BERT, defaults=_DEFAULTS, fixed=_TANH_POOLER)
_ROBERTA = replace(
    _BERT,
    naming=namings.BERT.plus(namings.ROBERTA_HEADS),
    defaults=_ROBERTA_DEFAULTS,
    positions="skip_padding",
    pre_classifier_activation="tanh",
    word_head_activation="gelu",
)

# By library and `model_type`.
FAMILIES: dict[tuple[Library, str], Family] = {
    ("fluid", "ernie"): _ERNIE,
    ("dygraph", "ernie"): replace(_ERNIE, naming=namings.DYGRAPH),
    ("paddlenlp", "ernie"): replace(
        _PADDLENLP,
        naming=namings.PADDLENLP.plus(namings.TASK_TABLE),
        fixed=_TANH_POOLER | {"layer_norm_eps": 1e-12},
        zero_pad_row=True,
    ),
    ("paddlenlp", "ernie_m"): replace(
        _PADDLENLP,
        naming=namings.PADDLENLP.without("token_types"),
        defaults=_ROBERTA_DEFAULTS,
        fixed=_TANH_POOLER | {"layer_norm_eps": 1e-5, "intermediate_size": None},
        first_position=2,
    ),
    ("paddlenlp", "bert"): _PADDLENLP,
    ("paddlenlp", "roberta"): replace(
        _ROBERTA,
        naming=namings.PADDLENLP.plus(namings.ROBERTA_HEADS),
        spellings=_PADDLENLP.spellings,
        defaults=_DEFAULTS,
        zero_pad_row=True,
    ),
    # Up to PaddleNLP 2.4, RoBERTa classified through its pooler and numbered positions by its vocabulary.
    ("paddlenlp", "roberta-2.4"): _OLD_ROBERTA,
    ("paddlenlp", "roberta-2.4-bpe"): replace(_OLD_ROBERTA, defaults=_ROBERTA_DEFAULTS, first_position=2),
    ("huggingface", "bert"): _BERT,
    ("huggingface", "ernie"): replace(_BERT, naming=namings.BERT.plus(namings.TASK_TABLE)),
    ("huggingface", "roberta"): _ROBERTA,
    ("huggingface", "xlm-roberta"): _ROBERTA,
    ("huggingface", "camembert"): _ROBERTA,
    ("huggingface", "mpnet"): replace(
        _ROBERTA, naming=namings.MPNET, fixed=_TANH_POOLER | {"pad_token_id": 1}
    ),
    ("huggingface", "electra"): replace(
        _BERT, naming=namings.ELECTRA, pre_classifier_activation="gelu", word_head_activation="gelu"
    ),
    ("huggingface", "distilbert"): Family(
        namings.DISTILBERT,
        spellings={
            "hidden_size": ("dim",),
            "intermediate_size": ("hidden_dim",),
            "num_hidden_layers": ("n_layers",),
            "num_attention_heads": ("n_heads",),
            "hidden_act": ("activation",),
        },
        defaults=_DEFAULTS,
        fixed=_TANH_POOLER | {"layer_norm_eps": 1e-12},
        pre_classifier_activation="relu",
    ),
}
