"""The keys of tokenizer_config.json and sentence_bert_config.json that we do not follow.

Each key that a library reads is a field of `Settings` or `SentenceSettings`, or is here: harmless, or refused
unless its value changes nothing.
"""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from engine import Json, StepError
from steps.files.text_files import read_json
from steps.text.files import SENTENCE_FILE

Refused = Mapping[str, tuple[Callable[[Any], object], str]]
"""For each key: whether a value asks for something, and what that is. An empty value never does."""

HARMLESS = {
    "are for decoding or messages": (
        *("clean_up_tokenization_spaces", "errors", "encoding", "verbose"),
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output",
        "spaces_between_special_tokens",
    ),
    "are for chats": (
        *("chat_control_tokens", "chat_template", "response_schema", "response_template"),
        *("sanitize_control_tokens", "use_default_system_prompt"),
    ),
    "are for the slow classes, whose fast ones we follow": ("remove_space",),
    "say where the tokenizer came from; the folder's files take their place": (
        *("__slow_tokenizer", "_commit_hash", "device_map", "files_loaded", "from_slow", "gguf_file"),
        *("name_or_path", "processor_class", "slow_tokenizer_class", "tokenizer", "tokenizer_object"),
        *(
            "encoder_json_path",
            "merges",
            "merges_file",
            "sentencepiece_model_file",
            "special_tokens_map_file",
        ),
        *("tokenizer_file", "vocab", "vocab_bpe_path", "vocab_file"),
    ),
    "give way to tokenizer.json, and to each class that we rebuild without one": (
        *("_json_padding", "_json_truncation", "_spm_precompiled_charsmap", "post_processor"),
        *("tokenizer_padding", "tokenizer_truncation", "unk_id"),
    ),
    "are for classes that we do not rebuild": (
        *("fix_mistral_regex", "special_tokens_pattern", "token_type_ids_include_special_tokens"),
        "token_type_ids_pattern",
    ),
    "pad a batch; each of our rows is what the source gives for it alone": ("padding_side",),
}
REFUSED: Refused = {
    "auto_map": (lambda code: not isinstance(code, dict) or code.get("AutoTokenizer"), "its own Python code"),
    "fast_tokenizer_files": (bool, "a tokenizer file for each version of transformers"),
    "init_args": (lambda args: not isinstance(args, list) or args[1:], "settings without names"),
    "init_inputs": (bool, "settings without names"),
    "sp_model_kwargs": (bool, "SentencePiece's own options"),
    "split_special_tokens": (bool, "special tokens that are split like other text"),
}

SENTENCE_HARMLESS = {
    "are replaced on loading": ("backend", "cache_dir", "model_name_or_path"),
    "only save time": ("unpad_inputs",),
}
_IDLE_IN_CALL: dict[str, tuple[Any, ...]] = {
    "add_special_tokens": (True,),
    "is_split_into_words": (False,),
    "return_attention_mask": (True,),
    "split_special_tokens": (False,),
    "truncation": (True, "longest_first"),
}
_ANY_IN_CALL = ("max_length", "pad_to_multiple_of", "padding", "padding_side", "return_tensors", "verbose")
_LOADING = ("attn_implementation", "add_pooling_layer", "dtype", "torch_dtype", "trust_remote_code")
_TOKEN_VECTORS = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}


def _changes_call(calls: Json) -> bool:
    """Its other parts are for sound, pictures and chats."""
    call = (calls.get("text") or {}) | (calls.get("common") or {})
    return any(key not in _ANY_IN_CALL and call[key] not in _IDLE_IN_CALL.get(key, ()) for key in call)


def _changes_outputs(modes: Any) -> bool:
    """A `message` is a text in the chat template, which attach_tokenizer follows."""
    if not isinstance(modes, dict) or not isinstance(message := modes.get("message", {}), dict):
        return True
    return modes not in (_TOKEN_VECTORS, _TOKEN_VECTORS | {"message": message | _TOKEN_VECTORS["text"]})


def _changes_model(arguments: Any) -> bool:
    return not isinstance(arguments, dict) or any(key not in _LOADING for key in arguments)


SENTENCE_REFUSED: Refused = {
    "processing_kwargs": (_changes_call, "another way of calling the tokenizer"),
    "tokenizer_name_or_path": (bool, "a tokenizer from elsewhere"),
}
EMBEDDING_REFUSED: Refused = {
    **dict.fromkeys(
        ("config_args", "config_kwargs", "model_args", "model_kwargs"),
        (_changes_model, "settings that overrule config.json"),
    ),
    "document_length": (bool, "a length for documents alone"),
    "query_expansion": (bool, "queries that are filled up with masks"),
    "query_length": (bool, "a length for queries alone"),
    "modality_config": (_changes_outputs, "other inputs or outputs of the encoder"),
    "module_output_name": (lambda name: name != "token_embeddings", "another use of the encoder's output"),
    "transformer_task": (lambda task: task != "feature-extraction", "a head on the encoder"),
}
"""Keys of sentence_bert_config.json that change the embedding, whoever tokenizes."""
OF_A_HEAD = ("modality_config", "module_output_name", "transformer_task")
"""Those of them that name the head which sentence-transformers loads."""


def refuse(values: Json, refused: Refused, file: str, hint: str | None = None) -> None:
    for key, (asks, meaning) in refused.items():
        if values.get(key) and asks(values[key]):
            raise StepError(
                f'{file} sets "{key}" to {json.dumps(values[key])}: {meaning}, which is not supported',
                hint=hint or "Remove the key if the model does without it, or tokenize in the application.",
            )


def refuse_other_embeddings(folder: Path, hint: str, honoured: Collection[str] = ()) -> None:
    refused = {key: reason for key, reason in EMBEDDING_REFUSED.items() if key not in honoured}
    refuse(sentence_values(folder), refused, SENTENCE_FILE, hint)


def sentence_values(folder: Path) -> Json:
    return read_json(folder / SENTENCE_FILE) if (folder / SENTENCE_FILE).is_file() else {}
