"""The config keys that families share. Each key that a library reads is honoured, refused or harmless."""

from collections.abc import Mapping
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from steps.artifacts import ProblemType


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError
    return value


def _numbered(value: Any) -> Any:
    return dict(enumerate(value)) if isinstance(value, list) else value


Keys = Mapping[str, tuple[Any, str]]
"""Honoured keys, each with its type and the words for that."""
Unsupported = Mapping[str, tuple[Any, str]]
"""Keys that change the arithmetic in ways that we lack: the harmless value, and what others mean."""

NUMBER = BeforeValidator(_not_a_flag)
COUNT = (Annotated[int, Field(gt=0), NUMBER], "a whole number above 0")
INDEX = (Annotated[int, Field(ge=0), NUMBER], "a whole number, 0 or more")
DISTANCE = (Annotated[int, Field(gt=0, le=2**16), NUMBER], "a whole number from 1 to 65536")
FLAG = (bool, "true or false")
NAME = (str, "a name")

KEYS: Keys = {
    "architectures": (list[str], "a list of class names"),
    "embedding_size": COUNT,
    "head_dim": COUNT,
    "hidden_act": NAME,
    "hidden_size": COUNT,
    "id2label": (Annotated[dict[int, str | int], BeforeValidator(_numbered)], "a mapping from ids to labels"),
    "intermediate_size": COUNT,
    "layer_norm_eps": (Annotated[float, Field(gt=0, lt=1), NUMBER], "a number between 0 and 1"),
    "max_position_embeddings": COUNT,
    "model_type": NAME,
    "num_attention_heads": COUNT,
    "num_hidden_layers": COUNT,
    "num_labels": INDEX,
    "pad_token_id": INDEX,
    "pool_act": NAME,
    "problem_type": (ProblemType, f"one of {', '.join(get_args(ProblemType))}"),
    "pruned_heads": (dict[int, set[int]], "a mapping from layers to lists of heads"),
    "relative_attention_num_buckets": COUNT,
    "task_id": INDEX,
    "task_type_vocab_size": INDEX,
    "tie_word_embeddings": FLAG,
    "type_vocab_size": INDEX,
    "use_task_id": FLAG,
    "vocab_size": COUNT,
}

UNSUPPORTED: Unsupported = {
    "add_cross_attention": (False, "cross-attention"),
    "auto_map": ({}, "the model's own Python code"),
    "epsilon": (1e-5, "another LayerNorm epsilon"),
    "fuse": (False, "Paddle's fused encoder layers"),
    "init_args": ([], "constructor arguments without names"),
    "is_causal": (False, "causal attention"),
    "is_decoder": (False, "causal attention"),
    "normalize_before": (False, "LayerNorm before each block"),
    "per_layer_config": ({}, "settings that differ between layers"),
    "position_embedding_type": ("absolute", "positions inside attention"),
    "postprocess_cmd": ("dan", "another order of residual and LayerNorm"),
    "pre_encoder_cmd": ("nd", "embeddings without their LayerNorm"),
    "preprocess_cmd": ("", "LayerNorm before each block"),
    "quantization_config": ({}, "weights that are already quantized"),
    "rel_pos_size": (0, "ERNIE-Gram's relative position bias"),
    "relative_attention_num_buckets": (32, "another number of position buckets"),
    "use_sent_id": (True, "an encoder that skips its sentence embedding"),
}


def unsupported_but(*keys: str) -> dict[str, tuple[Any, str]]:
    """For a family that honours these keys, or whose library does not read them."""
    return {key: entry for key, entry in UNSUPPORTED.items() if key not in keys}


HARMLESS = frozenset(
    {
        # Training.
        *("attention_dropout", "attention_probs_dropout_prob", "classifier_dropout", "dropout"),
        *("enable_recompute", "hidden_dropout_prob", "initializer_range"),
        # The form of the results, and how they are computed.
        *("chunk_size_feed_forward", "output_attentions", "output_hidden_states", "return_dict", "use_cache"),
        # Generation, and heads that are not built.
        *(
            "bos_token_id",
            "cls_token_id",
            "eos_token_id",
            "is_encoder_decoder",
            "num_choices",
            "sep_token_id",
        ),
    }
)
"""They change no output of a model that is built."""
