"""Reads vocab.txt, vocab.json and merges.txt."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated

from pydantic import Field

from engine import StepError
from steps.files.text_files import read_json, read_text, typed

# Tables are sized by the highest id. The largest real vocabularies have half a million tokens.
_MOST_TOKENS = 10_000_000
TokenId = Annotated[int, Field(ge=0, lt=_MOST_TOKENS)]

_WITH_ID = re.compile(r"([^\t]*|\t)\t *(\d{1,18})[ \t]*", re.ASCII)
_LOST_CHARACTERS = ("?", "\ufffd")
_ORIGINAL = "Use the original file."


def read_vocab_lines(path: Path) -> dict[str, int]:
    """One token a line, or a token, a tab and its id. A token that comes twice has its last id."""
    lines = read_text(path).split("\n")
    while lines and not lines[-1].strip(" \t"):
        lines.pop()
    if not lines:
        raise StepError(f"{path.name} is empty", hint="Download or save it again.")
    has_ids = _WITH_ID.fullmatch(next(line for line in lines if line.strip(" \t")))
    pairs = _with_ids(lines, path) if has_ids else _numbered(lines, path)
    _refuse_spoilt(Counter(token for token, _ in pairs), path)
    return typed(dict[str, TokenId], dict(pairs), path.name)


def refuse_shared_ids(vocab: dict[str, int], added: dict[str, int], path: Path) -> None:
    """transformers numbers added tokens from the count of tokens on, which a repeated line leaves too low."""
    new = {index: token for token, index in added.items() if token not in vocab}
    shared = next(((token, index) for token, index in vocab.items() if index in new), None) if new else None
    if shared is None:
        return
    owner, index = shared
    problem = f'the added token "{new[index]}" has the id {index}, which "{owner}" already has'
    hint = "Check that the tokenizer's files are whole and belong together."
    real = {number for token, number in vocab.items() if token != f" {number}"}  # Not a gap's filler.
    if (gap := min(set(range(index)) - real, default=None)) is not None:
        # Saving writes each token once, so the file may no longer show which it was.
        lines = read_text(path).split("\n") if path.is_file() else []
        token = f' ("{lines[gap]}")' if gap < len(lines) and lines.count(lines[gap]) > 1 else ""
        problem = f"line {gap + 1}{token} of the original {path.name} is repeated further down, so {problem}"
        hint = "Write an unused token on that line, add the new tokens to that vocabulary, and train again."
    raise StepError(problem, hint=hint)


def _numbered(lines: list[str], path: Path) -> list[tuple[str, int]]:
    if not lines[0]:
        raise StepError(
            f"{path.name} starts with an empty line, which moves every token's id up by one",
            hint="Remove it. If no token has the id 0, write any unused one there.",
        )
    for number, line in enumerate(lines, start=1):
        if _WITH_ID.fullmatch(line):
            raise StepError(
                f"{path.name}:{number} is a token, a tab and an id, but the first line is not",
                hint="Give every token an id, or none, and remove any header.",
            )
    # Other white space, and a space on its own, are tokens.
    return [(line.rstrip(" \t") or line, index) for index, line in enumerate(lines)]


def _with_ids(lines: list[str], path: Path) -> list[tuple[str, int]]:
    pairs = []
    for number, line in enumerate(lines, start=1):
        if match := _WITH_ID.fullmatch(line):
            pairs.append((match[1].rstrip(" ") or match[1], int(match[2])))
        elif line.strip(" \t"):
            raise StepError(
                f"{path.name}:{number} is not a token, a tab and an id, as its first line is",
                hint="Give every token an id, or none.",
            )
    return pairs


def _refuse_spoilt(counts: Counter[str], path: Path) -> None:
    """Such a file still has every id in its place, so no later check would notice."""
    for mark in _LOST_CHARACTERS:
        if counts[mark] > 2:
            raise StepError(
                f'{path.name} has the token "{mark}" {counts[mark]} times, '
                "so it was once saved in a code page that lacks some of its characters",
                hint=_ORIGINAL,
            )
    if '""""' in counts and '"' not in counts:
        raise StepError(
            f'{path.name} has """" in place of the token ", so a spreadsheet has rewritten it', hint=_ORIGINAL
        )


def read_vocab_json(path: Path) -> dict[str, int]:
    vocab = typed(dict[str, TokenId], read_json(path), path.name)
    if not vocab:
        raise StepError(f"{path.name} has no tokens", hint='It should look like {"the": 5}.')
    return vocab


def read_merges(path: Path, vocab: dict[str, int]) -> list[list[str]]:
    if not path.is_file():
        raise StepError(
            "vocab.json has no merges.txt with it", hint="A BPE tokenizer needs a folder with both files."
        )
    merges = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip() or (number == 1 and line.startswith("#version")):
            continue
        if len(parts := line.strip(" \t").split(" ")) != 2 or not vocab.keys() >= {*parts, "".join(parts)}:
            raise StepError(
                f"{path.name}:{number} is not two tokens, with a space between, that vocab.json has joined",
                hint="Download or save the file again.",
            )
        merges.append(parts)
    _refuse_too_few(merges, vocab, path)
    return merges


def _refuse_too_few(merges: list[list[str]], vocab: dict[str, int], path: Path) -> None:
    """Training makes each token of several letters by a merge. Only a few added by hand lack one."""
    made = {"".join(parts) for parts in merges}
    unmade = [token for token in vocab if len(token) > 1 and token.isalpha() and token not in made]
    if len(unmade) > len(vocab) / 100:
        raise StepError(
            f'{path.name} has no merge for {len(unmade)} tokens of vocab.json, such as "{unmade[0]}"',
            hint="It is cut short, or is another tokenizer's. Download both files again.",
        )
