"""Which of a source's files its model needs. Only these are downloaded, or are in a single file's key."""

import mmap
import re
from posixpath import dirname, join, normpath

from steps.files.damage import read_head
from steps.load.detect import Found
from steps.load.options import LoadOptions
from steps.sources.checkpoints.sentence_files import sentence_names
from steps.sources.fetch.files import Files
from steps.sources.names import nearest_file, nearest_files
from steps.text.files import SENTENCE_FILES, TOKENIZER_FILES

_CONFIGS = ("config.json", "ernie_config.json", "model_config.json")
# How protobuf writes the key "location" of an ONNX tensor's external data, then its value's length.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


def needed_names(files: Files, found: Found, options: LoadOptions) -> list[str]:
    """Every file of the source that `load` reads."""
    names = [found.main, *found.others, config_name(files, found, options)]
    names += own_tokenizer_names(files, found, options).values()
    if found.kind == "onnx":
        names += external_data_names(files, found.main)
    if found.kind == "checkpoint":
        names += sentence_names(files.names, found.others, files.fetch)
    return sorted({name for name in names if name and name in files.names})


def tokenizer_names(files: Files, main: str = "") -> dict[str, str]:
    """By their usual names. A graph's folder may have a copy of the tokenizer, but no sentence settings."""
    proper = [name for name in TOKENIZER_FILES if name not in SENTENCE_FILES]
    return nearest_files(files.names, main, proper) | nearest_files(files.names, main, SENTENCE_FILES)


def own_tokenizer_names(files: Files, found: Found, options: LoadOptions) -> dict[str, str]:
    """Those of `tokenizer_names` that the option `tokenizer` leaves in use."""
    names = tokenizer_names(files, found.main)
    return {usual: names[usual] for usual in names if options.tokenizer is None or usual in SENTENCE_FILES}


def config_name(files: Files, found: Found, options: LoadOptions) -> str | None:
    """The config that describes a graph or a layer. A checkpoint's reader finds its own."""
    if options.config or found.kind == "checkpoint":
        return None
    return nearest_file(files.names, found.main, _CONFIGS)


def external_data_names(files: Files, model: str) -> list[str]:
    """Found by a search of the file's bytes, since the onnx library is too slow to import before a build."""
    path = files.fetch(model)
    read_head(path, files.describe(model))
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for match in _LOCATION.finditer(content):
            length = match[1][0] if len(match[1]) == 1 else match[1][0] - 0x80 + (match[1][1] << 7)
            location = content[match.end() : match.end() + length].decode(errors="replace")
            names.add(normpath(join(dirname(model), location)))
    return sorted(names.intersection(files.names))
