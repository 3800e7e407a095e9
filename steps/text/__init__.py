"""The source's own tokenizer, run by the `tokenizers` library. It is the reference for token ids."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from engine import StepError

if TYPE_CHECKING:
    from steps.artifacts import TextInput
    from steps.text.source import SourceTokenizer


def load_tokenizer(folder: Path, special_tokens: Mapping[str, str] | None = None) -> "SourceTokenizer":
    """Read a folder of tokenizer files. `special_tokens` overrides them, as in `{"cls_token": "<s>"}`."""
    # Imported late, so that `files` costs the engine's parent process nothing.
    from steps.text.reading import read_tokenizer

    try:
        return read_tokenizer(folder, special_tokens or {})
    except StepError as error:
        # The folder is our copy of the files, whose place would mean nothing to the user.
        raise StepError(
            error.message.replace(f"{folder}/", ""), hint=error.hint, option=error.option
        ) from None


def tokenizer_for(folder: Path, text: "TextInput | None") -> "SourceTokenizer":
    """The one that a model's attached graph must agree with, or the files' own if none is attached."""
    from steps.text.setup import set_up

    return set_up(load_tokenizer(folder, text.special_tokens), text) if text else load_tokenizer(folder)
