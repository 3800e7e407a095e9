"""Reads every format of encoder checkpoint into the one that `steps.checkpoint` defines."""

from collections.abc import Collection
from pathlib import Path

from engine import Context
from steps.sources.checkpoints.formats import LOOKED_FOR, CheckpointFormat, needed_files

__all__ = ["LOOKED_FOR", "CheckpointFormat", "needed_files", "read_checkpoint"]


def read_checkpoint(
    folder: Path,
    context: Context,
    *,
    names: Collection[str],
    format: CheckpointFormat | None = None,
    file: str | None = None,
    config: Path | None = None,
) -> None:
    """Read the checkpoint in `folder` into `context.out`, where the tokenizer's files already are.

    `names` are the files below `folder` that may be read.
    """
    from steps.sources.checkpoints.convert import convert

    convert(folder, names, context, format, file, config)
