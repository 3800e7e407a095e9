"""Copies the tokenizer's files into the artifact, so that they travel with the model."""

import shutil
from pathlib import Path
from posixpath import basename

from engine import Context, StepError
from steps.common.tokenizer.files import VOCABULARY_FILES, tokenizer_files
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

    has_vocabulary = any(name in VOCABULARY_FILES for name in paths)
    if stated is not None and not has_vocabulary:
        raise StepError(
            f"{stated} holds no tokenizer",
            hint=f"Looked for {', '.join(VOCABULARY_FILES)}.",
            option="tokenizer",
        )
    if not has_vocabulary:
        return
    (context.out / "tokenizer").mkdir()
    for name, path in paths.items():
        shutil.copyfile(path, context.out / "tokenizer" / name)


def _paths(files: Files, main: str = "") -> dict[str, Path]:
    return {basename(name): files.fetch(name) for name in tokenizer_names(files, main)}
