"""Reads every format of encoder checkpoint into the one that `steps.common.encoder` defines."""

from pathlib import Path

from engine import Context
from steps.load.checkpoints.formats import LOOKED_FOR, CheckpointFormat, needed_files

__all__ = ["LOOKED_FOR", "CheckpointFormat", "needed_files", "read_checkpoint"]


def read_checkpoint(
    folder: Path,
    context: Context,
    *,
    format: CheckpointFormat | None = None,
    file: str | None = None,
    config: Path | None = None,
) -> None:
    """Read the checkpoint in `folder` into `context.out`, where the tokenizer's files already are."""
    from steps.load.checkpoints.convert import convert

    convert(folder, context, format, file, config)
