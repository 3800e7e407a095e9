"""ERNIE-M's tokenizer, as PaddleNLP runs it.

It splits with SentencePiece, cuts the pieces again around Chinese characters, punctuation and numbers, and
looks the parts up in vocab.txt. The library does the first step, and a table does the rest.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from steps.text.sentencepiece import WORD_START

_CHINESE = range(0x4E00, 0xA000)
_ALONE = re.compile("([\u4e00-\u9fff,;:.?!~，；：。？！《》【】])")


def arrange(scores: Mapping[str, float], ids: Mapping[str, int]) -> list[tuple[str, float]]:
    """A unigram vocabulary in which each token has its id from `ids`. Pieces without one come after."""
    by_id = {index: token for token, index in ids.items()}
    tokens = [by_id.get(index, f" {index}") for index in range(max(by_id) + 1)]
    # Unknown Chinese characters get a piece each, or neighbours would fuse into one unknown token.
    tokens += [piece for piece in dict.fromkeys([*scores, *map(chr, _CHINESE)]) if piece not in ids]
    lowest = min(scores.values())
    return [(token, scores.get(token, lowest)) for token in tokens]


def recuts(vocab: list[tuple[str, float]], ids: Mapping[str, int], unknown: int) -> dict[int, list[int]]:
    """The ids that take a piece's place, for each piece that does not stay as it is."""
    results = (
        (index, [ids.get(part, unknown) for part in _cut(piece) if part not in ("", WORD_START)])
        for index, (piece, _) in enumerate(vocab)
    )
    return {index: result for index, result in results if result != [index]}


def _cut(piece: str) -> Iterator[str]:
    for stretch in _ALONE.split(piece):
        yield from ("".join(chars) for _, chars in groupby(stretch, str.isdigit))
