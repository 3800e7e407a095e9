"""Writes a tokenizer in tokenizer.json's first format, which is the only one that consumers read."""

from pathlib import Path
from typing import Any

from engine import Json
from steps.files.text_files import read_json
from steps.text.components import WORD_START_SPLIT, sequence, stages
from steps.text.forms import GPT2_WORDS
from steps.text.sentencepiece import WORD_START
from steps.text.source import SourceTokenizer

ADDED_TOKEN_KEYS = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")
_STRIP = {"type": "Strip", "strip_left": True, "strip_right": True}


def first_format(source: SourceTokenizer, folder: Path, max_length: int, prompt_ids: list[int]) -> Json:
    """With all that the other files in `folder` say, and the prompt in the template."""
    spec, own = source.spec, _own_file(folder)
    names = {index: token for token, index in source.ids.items()}
    pre_tokenizer, decoder = _splitting(source)
    normalizer = spec["normalizer"]
    if source.strips and spec["model"]["type"] != "WordPiece":
        normalizer = sequence([_STRIP, *stages(normalizer)])
    return {
        "version": "1.0",
        "truncation": {
            "direction": source.truncation_side.title(),
            "max_length": max_length,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {
            "strategy": "BatchLongest",
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": source.pad_id,
            "pad_type_id": 0,
            "pad_token": names[source.pad_id],
        },
        "added_tokens": [
            {key: token[key] for key in ("id", *ADDED_TOKEN_KEYS)} for token in spec["added_tokens"]
        ],
        "normalizer": _plain_patterns(normalizer),
        "pre_tokenizer": pre_tokenizer,
        "post_processor": _post_processor(source, own, pre_tokenizer, names, prompt_ids),
        "decoder": own.get("decoder", decoder),
        "model": _model(spec["model"]),
    }


def _own_file(folder: Path) -> Json:
    stored = read_json(path) if (path := folder / "tokenizer.json").is_file() else {}
    return stored if stored.get("version") == "1.0" else {}


def _splitting(source: SourceTokenizer) -> tuple[Json | None, Json]:
    """The pre-tokenizer and the decoder."""
    model, marks = source.spec["model"], source.spec["piece_normalizer"]
    steps = _plain_patterns(stages(source.spec["pre_tokenizer"]))
    if model.get("byte_level"):
        splits_itself = bool(steps) and steps[-1].get("pattern") == {"Regex": GPT2_WORDS}
        decoder = _byte_level(source.spaces_start or marks is not None) | {"use_regex": splits_itself}
        steps = [*steps[: len(steps) - splits_itself], decoder]
    elif marks and marks["type"] == "Metaspace":
        splits_itself = steps[:1] == [WORD_START_SPLIT]
        decoder = _metaspace(marks["replacement"], marks["prepend"]) | {"split": splits_itself}
        first = [] if marks["whitespace_match"] == "only_space" else [{"type": "WhitespaceSplit"}]
        steps = [*first, decoder, *steps[splits_itself:]]
    elif model["type"] == "WordPiece":
        decoder = {"type": "WordPiece", "prefix": model["continuing_subword_prefix"], "cleanup": True}
    else:
        decoder = _metaspace(WORD_START, "always")
    return {"type": "Sequence", "pretokenizers": steps} if steps[1:] else next(iter(steps), None), decoder


def _byte_level(spaced: bool) -> Json:
    return {"type": "ByteLevel", "add_prefix_space": spaced, "trim_offsets": True, "use_regex": True}


def _metaspace(mark: str, prepend: str) -> Json:
    return {"type": "Metaspace", "replacement": mark, "prepend_scheme": prepend, "split": True}


def _plain_patterns(part: Any) -> Any:
    """The first format knows one syntax for patterns, and has no default for `invert`."""
    if isinstance(part, list):
        return list(map(_plain_patterns, part))
    if not isinstance(part, dict):
        return part
    if isinstance(part.get("Regex"), dict):
        return {"Regex": part["Regex"]["pattern"]}
    defaults = {"behavior": "Isolated", "invert": False} if part.get("type") == "Split" else {}
    return defaults | {key: _plain_patterns(value) for key, value in part.items()}


def _post_processor(
    source: SourceTokenizer,
    own: Json,
    pre_tokenizer: Json | None,
    names: dict[int, str],
    prompt_ids: list[int],
) -> Json:
    template: Json = {"type": "TemplateProcessing", "single": [], "pair": [], "special_tokens": {}}
    for key in ("single", "pair"):
        for part in source.template(key == "pair"):
            type_id = part["type_id"]
            for index in prompt_ids if part.get("seq") == "A" else part.get("ids", ()):
                name = names[index]
                template[key].append({"SpecialToken": {"id": name, "type_id": type_id}})
                template["special_tokens"][name] = {"id": name, "ids": [index], "tokens": [name]}
            if "seq" in part:
                template[key].append({"Sequence": {"id": part["seq"], "type_id": type_id}})
    # The pipelines' spans depend on whether a token's offsets leave out its space.
    if not any(
        step.get("trim_offsets") for step in stages(own.get("post_processor") if own else pre_tokenizer)
    ):
        return template
    trim = _byte_level(any(step.get("add_prefix_space") for step in stages(pre_tokenizer)))
    return {"type": "Sequence", "processors": [trim, template]}


def _model(model: Json) -> Json:
    plain = {key: value for key, value in sorted(model.items()) if key != "byte_level"}
    if isinstance(model["vocab"], dict):
        plain["vocab"] = dict(sorted(model["vocab"].items(), key=lambda entry: entry[::-1]))
    # Older readers take a merge only as one string.
    pairs = [merge for merge in model.get("merges", ()) if not isinstance(merge, str)]
    if pairs and not any(" " in part for pair in pairs for part in pair):
        plain["merges"] = list(map(" ".join, pairs))
    return plain
