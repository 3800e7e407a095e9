"""Applies what `attach_tokenizer` settled to the source's tokenizer."""

from dataclasses import replace

from steps.artifacts import TextInput
from steps.text.source import SourceTokenizer


def set_up(source: SourceTokenizer, text: TextInput) -> SourceTokenizer:
    return replace(source, prompt=text.prompt, is_paired=text.pairs) if text.prompt else source
