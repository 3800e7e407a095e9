"""Reads vocab.txt, vocab.json and merges.txt."""

import re
from pathlib import Path

from engine import StepError
from steps.common.text_files import read_json, read_text

_WITH_ID = re.compile(r"([^\t]*|\t)\t(\d+) *", re.ASCII)


def read_vocab_lines(path: Path) -> dict[str, int]:
    """One token a line, or a token, a tab and its id. A token that comes twice has its last id."""
    lines = read_text(path).rstrip("\n").split("\n")
    if lines == [""]:
        raise StepError(f"{path.name} is empty", hint="Download or save it again.")
    if not _WITH_ID.fullmatch(lines[0]):
        # Other white space, and a space on its own, are tokens.
        return {line.rstrip(" \t") or line: index for index, line in enumerate(lines)}
    vocab = {}
    for number, line in enumerate(lines, start=1):
        if match := _WITH_ID.fullmatch(line):
            vocab[match[1]] = int(match[2])
        elif line:
            raise StepError(
                f"{path.name}:{number} is not a token, a tab and an id, as its first line is",
                hint="Give every token an id, or none.",
            )
    return vocab


def read_vocab_json(path: Path) -> dict[str, int]:
    vocab = read_json(path)
    if not vocab or not all(type(index) is int and index >= 0 for index in vocab.values()):
        raise StepError(f"{path.name} does not map tokens to ids", hint='It should look like {"the": 5}.')
    return vocab


def read_merges(path: Path) -> list[list[str]]:
    if not path.is_file():
        raise StepError("vocab.json has no merges.txt beside it", hint="A BPE tokenizer needs both files.")
    merges = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip() or (number == 1 and line.startswith("#version")):
            continue
        if len(parts := line.strip(" ").split(" ")) != 2:
            raise StepError(
                f"{path.name}:{number} is not two tokens with a space between them",
                hint="Download or save the file again.",
            )
        merges.append(parts)
    return merges
