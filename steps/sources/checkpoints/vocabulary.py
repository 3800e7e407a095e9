"""Checks that every token has a row in the word embedding."""

from collections.abc import Callable
from pathlib import Path

from engine import StepError
from steps.checkpoint.store import Contents
from steps.text import load_tokenizer
from steps.text.files import VOCABULARY_FILES, has_tokenizer


def check_vocabulary(folder: Path, contents: Contents, note: Callable[[str], None]) -> None:
    if not has_tokenizer(folder):
        return
    try:
        tokenizer = load_tokenizer(folder)
    except StepError as error:
        # The recipe may not need this tokenizer, or may mend it with attach_tokenizer's options.
        note(f"the vocabulary was not checked against the weights, since it cannot be read: {error.message}")
        return
    tokens, rows = tokenizer.vocab_size, contents.size("words", 0)
    if problem := tokenizer.cut_short(rows):  # attach_tokenizer decides, as it may be given another.
        note(f"{problem}: it may be cut short, or be another model's")
    if tokens > rows:
        file = next(name for name in VOCABULARY_FILES if (folder / name).is_file())
        added = " with added_tokens.json" if (folder / "added_tokens.json").is_file() else ""
        raise StepError(
            f"{file}{added} has {tokens} tokens, but {contents.source_name('words')} has only {rows} rows",
            hint="The tokenizer is another model's, or tokens were added without resizing the embedding. "
            "Name the right one with load's `tokenizer`.",
        )
