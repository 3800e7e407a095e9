"""Each key that sentence-transformers reads around an encoder is honoured, harmless, or held to its default.

A module that is not listed here is refused. The Transformer module's keys are the tokenizer's business.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from engine import Json
from steps.model.roles import Pooling

EMBEDDING = "sentence_embedding"
# In the order in which sentence-transformers concatenates them.
POOLING_FLAGS: dict[str, Pooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# Of config_sentence_transformers.json: a sparse encoder's, and PyLate's.
OF_TASKS = (
    *("max_active_dims", "attend_to_expansion_tokens", "do_query_expansion", "document_length"),
    *("document_prefix", "query_length", "query_prefix", "skiplist_words"),
)


class Account(NamedTuple):
    honoured: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = {}
    """Any other value is refused."""


ACCOUNTS = {
    "config_sentence_transformers.json": Account(
        (
            "__version__",
            "activation_fn",
            "default_prompt_name",
            "model_type",
            "prompts",
            "truncate_dim",
            *OF_TASKS,
        ),
        ("keep_in_fp32_modules", "requirements", "similarity_fn_name"),
    ),
    # `kwargs` names what a caller may pass to a module.
    "modules.json": Account(("name", "path", "type"), ("idx", "kwargs")),
    "Pooling": Account(
        ("include_prompt", "pooling_mode", *POOLING_FLAGS),
        ("embedding_dimension", "word_embedding_dimension"),
    ),
    "Dense": Account(
        ("activation_function", "bias", "in_features", "out_features", "use_residual"),
        ("init_bias", "init_weight"),
        {"module_input_name": EMBEDDING, "module_output_name": EMBEDDING},
    ),
    "Normalize": Account(("module_output_name",), (), {"module_input_name": EMBEDDING}),
    "Dropout": Account((), ("dropout",)),
}


def off_default(kind: str, config: Json) -> list[str]:
    """The settings that are refused, as messages show them."""
    changed = (key for key, usual in ACCOUNTS[kind].defaults.items() if config.get(key) not in (None, usual))
    return [f"{key}: {str(config[key]).lower()}" for key in changed]


def note_unknown(kind: str, config: Json, file: str, note: Callable[[str], None]) -> None:
    if unknown := sorted(set(config).difference(*ACCOUNTS[kind])):
        note(f"{file} has {', '.join(unknown)}, which no known sentence-transformers reads")
