"""A vector for each token of a query or a document, as ColBERT gives them.

PyLate and sentence-transformers save the same settings in different places.
"""

import string
from typing import Literal

from pydantic import BaseModel, PositiveInt

from engine import Json, StepError
from steps.artifacts import Side
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.store import Contents
from steps.files.text_files import typed
from steps.model.encoder import Mask, Masked, Stages, Truncate, UnitLength
from steps.tasks.parts.reading import Reading, Row, tensor_line
from steps.tasks.parts.sentence import layer_stages, refuse_modules
from steps.tasks.parts.task import Head, HeadOptions, Task
from steps.text.files import SENTENCE_FILE
from steps.text.keys import refuse_other_embeddings, sentence_values
from steps.text.settings import read_settings

_TOKENS = "token_embeddings"
_WAY_OUT = "Export with `task: feature-extraction`, and do the rest to the token vectors yourself."


class _PyLate(BaseModel):
    query_prefix: str = "[Q] "
    document_prefix: str = "[D] "
    query_length: PositiveInt = 32
    document_length: PositiveInt = 180
    do_query_expansion: bool = True
    attend_to_expansion_tokens: bool = False
    skiplist_words: list[str] = list(string.punctuation)


class _Expansion(BaseModel, extra="forbid"):
    strategy: Literal["fixed"]
    length: PositiveInt
    attend: bool = False
    token: str | None = None


class _Transformer(BaseModel):
    query_length: PositiveInt | None = None
    document_length: PositiveInt | None = None
    query_expansion: _Expansion | None = None


class _MultiVectorMask(BaseModel, extra="forbid"):
    skiplist_words: list[str] = []
    skiplist_tasks: list[str] = ["document"]
    keep_only_token_ids: None = None


def _is_pylates(contents: Contents) -> bool:
    settings = contents.sentence_settings
    return settings.model_type == "ColBERT" or "query_prefix" in settings.of_tasks


def _claims(contents: Contents) -> bool:
    return _is_pylates(contents) or contents.sentence_settings.model_type == "MultiVectorEncoder"


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    contents = checkpoint.contents
    if not _claims(contents):
        checkpoint.misfit = "neither PyLate nor sentence-transformers' MultiVectorEncoder saved it"
        return {}
    refuse_other_embeddings(checkpoint.folder / "tokenizer", _WAY_OUT, _Transformer.model_fields)
    modules = [module for module in contents.sentence_modules if module.kind != "MultiVectorMask"]
    is_unit = bool(modules) and modules[-1].kind == "Normalize"
    layers, is_pylates = modules[: len(modules) - is_unit], _is_pylates(contents)
    refuse_modules(
        (each for each in layers if each.kind != "Dense"), "come Dense, MultiVectorMask and Normalize"
    )
    for module in modules:
        for key in ("module_input_name", "module_output_name"):
            if module.config.get(key) not in (None, _TOKENS) and not is_pylates:
                message = f"a {module.kind} module has {key}: {module.config[key]}, which is not implemented"
                raise StepError(message, hint=_WAY_OUT)
    if is_pylates and not layers:
        checkpoint.misfit = "modules.json lists no Dense module, and PyLate would make up a random one"
    stages, width = layer_stages(checkpoint, layers, checkpoint.config.get("hidden_size"))
    ending: Stages = (UnitLength(),) if is_unit or is_pylates else ()
    if (kept := contents.sentence_settings.truncate_dim) and not is_pylates:
        ending = Truncate(min(kept, width)), UnitLength()
    return {_TOKENS: (*stages, *ending, Masked("output_mask")), "token_mask": (Mask("output_mask"),)}


def _sides(checkpoint: OpenCheckpoint) -> list[Side]:
    contents, folder = checkpoint.contents, checkpoint.folder / "tokenizer"
    named = {role: token.content for role, token in read_settings(folder).named.items()}
    mask = named.get("mask_token") or named.get("eos_token") or "[MASK]"
    if _is_pylates(contents):
        own = typed(_PyLate, contents.sentence_settings.of_tasks, "config_sentence_transformers.json")
        return [
            Side(
                name="query",
                max_length=own.query_length,
                marker=own.query_prefix,
                filler=mask if own.do_query_expansion else "",
                filler_is_seen=own.attend_to_expansion_tokens,
            ),
            Side(
                name="document",
                max_length=own.document_length,
                marker=own.document_prefix,
                skipped=own.skiplist_words,
                unknown=named.get("unk_token", "[UNK]"),
            ),
        ]
    stated = typed(_Transformer, sentence_values(folder), SENTENCE_FILE)
    configs = (module.config for module in contents.sentence_modules if module.kind == "MultiVectorMask")
    masks = [typed(_MultiVectorMask, config, "the MultiVectorMask module") for config in configs]
    query: Json = {"max_length": stated.query_length}
    if expansion := stated.query_expansion:
        query = {
            "max_length": expansion.length,
            "filler": expansion.token or mask,
            "filler_is_seen": expansion.attend,
        }
    return [
        Side(
            name=name,
            skipped=[word for each in masks if name in each.skiplist_tasks for word in each.skiplist_words],
            **rest,
        )
        for name, rest in (("query", query), ("document", {"max_length": stated.document_length}))
    ]


def _decode(_model: Reading, row: Row) -> Json:
    return {_TOKENS: row.outputs[_TOKENS][row.outputs["token_mask"]].tolist()}


TASK = Task(
    head=_head,
    claims=_claims,
    is_specialised=True,
    outputs=(_TOKENS, "token_mask"),
    hub_tag="sentence-similarity",
    sides=_sides,
    embeds=True,
    own_limits=lambda source: {"sentence_bert_config.json": source.sentence_max_length},
    decode=_decode,
    show=lambda _, answer: [tensor_line(_TOKENS, answer[_TOKENS])],
)
