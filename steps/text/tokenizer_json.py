"""Reads tokenizer.json as a spec in the library's current format."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, Strict
from tokenizers import Tokenizer

from engine import Json, StepError
from steps.files.text_files import read_json, read_text, typed
from steps.text import classes
from steps.text.class_defaults import check_class_defaults
from steps.text.components import stages
from steps.text.forms import prefix_space
from steps.text.settings import Settings
from steps.text.source import added_ids, compile_spec, vocabulary
from steps.text.vocabularies import TokenId

_Id = Annotated[TokenId, Strict()]


class _Part(BaseModel):
    type: str


class _Normalizer(_Part):
    normalizers: list[_Part] = []


class _PostProcessor(_Part):
    pair: list[Json] = []


class _Model(_Part):
    vocab: Annotated[dict[str, _Id] | list[tuple[str, float]], Field(min_length=1)]


class _AddedToken(BaseModel):
    id: _Id
    content: str


class _Outline(BaseModel):
    """The parts of tokenizer.json that are read here. The library checks a file only when it compiles it."""

    model: _Model
    added_tokens: list[_AddedToken]
    normalizer: _Normalizer | None
    post_processor: _PostProcessor | None


def from_tokenizer_json(path: Path, settings: Settings, notes: list[str]) -> Json:
    try:
        spec: Json = json.loads(Tokenizer.from_str(read_text(path)).to_str())
    except ValueError as error:
        read_json(path)  # Says more if the JSON itself is at fault.
        raise StepError(f"{path.name} is not a tokenizer: {error}", hint="Save it again.") from None
    typed(_Outline, spec, path.name)
    _number_added_tokens(spec)
    # Where the two files disagree, transformers follows tokenizer_config.json, so training did too.
    # Only its generic class does not. Where the file names no class, it takes the model's.
    normalizer = spec["normalizer"] or {}
    if normalizer.get("type") == "BertNormalizer" and (settings.kind or not settings.tokenizer_class):
        for key, name in (
            ("lowercase", "do_lower_case"),
            ("strip_accents", "strip_accents"),
            ("handle_chinese_chars", "tokenize_chinese_chars"),
        ):
            if (value := getattr(settings, name)) in (None, normalizer.get(key)):
                continue
            if (settings.kind, name) == ("MPNet", "tokenize_chinese_chars") and not settings.backend:
                notes.append(f"{name} is left aside, as transformers 4 does for MPNet; 5 would follow it")
            else:
                normalizer[key] = value
                notes.append(f"{name} is {str(value).lower()}: tokenizer_config.json overrules {path.name}")
    check_class_defaults(spec, settings, notes)
    members = normalizer.get("normalizers", [normalizer])
    if rebuilt := classes.rebuilt(spec, settings):
        spec |= rebuilt
    elif settings.backend and settings.kind and members[:1] == [{"type": "Lowercase"}]:
        spec["normalizer"] = {"type": "Sequence", "normalizers": members[1:]} if members[1:] else None
        if not (settings.sentence and settings.sentence.do_lower_case):
            notes.append(
                f"{path.name} lower-cases texts first, but transformers 5 drops that as it loads the "
                "tokenizer, so this one does too; do_lower_case in sentence_bert_config.json restores it"
            )
    follows_prefix_space = settings.add_prefix_space is not None and not settings.is_generic_of_version_5
    # transformers 4 does not look for ByteLevel inside a sequence.
    is_nested = (spec["pre_tokenizer"] or {}).get("type") == "Sequence" and not settings.backend
    if spec["model"].get("byte_level") and follows_prefix_space and not is_nested:
        spec["piece_normalizer"] = prefix_space(settings)
    return spec


def saved_trimming(path: Path) -> Json:
    """The post-processor that may trim offsets, of which the library's current format keeps nothing."""
    found = stages(read_json(path).get("post_processor"))
    return next((stage for stage in found if "trim_offsets" in stage), {})


def _number_added_tokens(spec: Json) -> None:
    """The library goes by the added tokens' order. The ids that it saves for new ones mean nothing."""
    ids = vocabulary(spec)
    if any(ids.get(token["content"]) != token["id"] for token in spec["added_tokens"]):
        # Merges take long to compile, and have no say in this.
        model = spec["model"] | ({"merges": []} if "merges" in spec["model"] else {})
        ids = ids | added_ids(compile_spec(spec | {"model": model}))  # A copy: they must not become pieces.
        highest = len(spec["model"]["vocab"]) - 1
        for token in spec["added_tokens"]:
            # One that the library leaves out still uses up an id.
            token["id"] = ids.get(token["content"], highest + 1)
            highest = max(highest, token["id"])
