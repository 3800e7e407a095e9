"""Copies the tokenizer's files into the artifact, so that they travel with the model."""

from collections.abc import Mapping
from pathlib import Path

from engine import Context
from steps.load.detect import Found
from steps.load.needed import own_tokenizer_names, tokenizer_names
from steps.load.options import LoadOptions
from steps.load.source import open_repository
from steps.sources.fetch.files import Files
from steps.text.files import copy_tokenizer_files, replace_tokenizer, tokenizer_files


def copy_tokenizer(files: Files, found: Found, options: LoadOptions, context: Context) -> None:
    paths = _fetched(files, own_tokenizer_names(files, found, options))
    if options.tokenizer is not None:
        paths = replace_tokenizer(paths, _stated(options.tokenizer, context), options.tokenizer, context.note)
    copy_tokenizer_files(paths, context.out / "tokenizer")


def _stated(tokenizer: Path | str, context: Context) -> dict[str, Path]:
    if isinstance(tokenizer, Path):
        return tokenizer_files(tokenizer)
    files = open_repository((context.pin or {})["tokenizer"], context, "tokenizer")
    return _fetched(files, tokenizer_names(files))


def _fetched(files: Files, names: Mapping[str, str]) -> dict[str, Path]:
    return {usual: files.fetch(name) for usual, name in names.items()}
