"""Which of a source's files its model needs. Only these are downloaded, or are in a single file's key."""

import mmap
import re
from dataclasses import dataclass
from posixpath import dirname, join, normpath

from steps.files.damage import read_head
from steps.load.companions import Companions, find_companions
from steps.load.detect import Found
from steps.sources.checkpoints.sentence_files import sentence_names
from steps.sources.fetch.files import Files
from steps.sources.names import nearest_file, nearest_files
from steps.text.files import MODELS_OWN, SENTENCE_FILES, TOKENIZER_FILES

_CONFIGS = ("config.json", "ernie_config.json", "model_config.json")
# How protobuf writes the key "location" of an ONNX tensor's external data, then its value's length.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


@dataclass(frozen=True)
class Needed:
    names: list[str]
    """Every file of the source that `load` reads."""
    config: str | None
    """What describes a graph or a layer. A checkpoint's reader finds its own."""
    tokenizer: dict[str, str]
    external_data: list[str]
    companions: Companions


def needed_files(files: Files, found: Found, *, has_config: bool, has_tokenizer: bool) -> Needed:
    """A config or a tokenizer that the recipe has is used in place of the source's."""
    is_checkpoint = found.kind == "checkpoint"
    config = None if has_config or is_checkpoint else nearest_file(files.names, found.main, _CONFIGS)
    own = tokenizer_names(files, found.main)
    tokenizer = {usual: own[usual] for usual in own if not has_tokenizer or usual in MODELS_OWN}
    data = _external_data_names(files, found.main) if found.kind == "onnx" else []
    modules = sentence_names(files.names, found.others, files.fetch) if is_checkpoint else []
    names = {found.main, *found.others, config, *tokenizer.values(), *data, *modules}
    companions = find_companions(files, found.main, list(filter(None, names)), is_graph=not is_checkpoint)
    names.update(companions.names)
    return Needed(sorted(name for name in files.names if name in names), config, tokenizer, data, companions)


def tokenizer_names(files: Files, main: str = "") -> dict[str, str]:
    """By their usual names. A graph's folder may have a copy of the tokenizer, but no sentence settings."""
    proper = [name for name in TOKENIZER_FILES if name not in SENTENCE_FILES]
    return nearest_files(files.names, main, proper) | nearest_files(files.names, main, SENTENCE_FILES)


def _external_data_names(files: Files, model: str) -> list[str]:
    """A search of the bytes. It runs before a build, where onnx would hold the file twice over."""
    path = files.fetch(model)
    read_head(path, files.describe(model))
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for match in _LOCATION.finditer(content):
            length = match[1][0] if len(match[1]) == 1 else match[1][0] - 0x80 + (match[1][1] << 7)
            location = content[match.end() : match.end() + length].decode(errors="replace")
            names.add(normpath(join(dirname(model), location)))
    return sorted(names.intersection(files.names))
