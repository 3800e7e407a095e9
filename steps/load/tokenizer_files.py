"""Copies the tokenizer's files into the artifact, so that they travel with the model."""

from pathlib import Path
from posixpath import basename

from engine import Context
from steps.common.tokenizer.files import copy_tokenizer_files, tokenizer_files
from steps.load.detect import Found, tokenizer_names
from steps.load.options import LoadOptions
from steps.load.sources import open_repository
from steps.load.sources.files import Files


def copy_tokenizer(files: Files, found: Found, options: LoadOptions, context: Context) -> None:
    stated = options.tokenizer
    if stated is None:
        paths = _paths(files, found.main)
    elif isinstance(stated, str):
        paths = _paths(open_repository((context.pin or {})["tokenizer"], context, "tokenizer"))
    else:
        paths = tokenizer_files(stated)
    copy_tokenizer_files(paths, context.out / "tokenizer", stated)


def _paths(files: Files, main: str = "") -> dict[str, Path]:
    return {basename(name): files.fetch(name) for name in tokenizer_names(files, main)}
