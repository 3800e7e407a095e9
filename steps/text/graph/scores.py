"""Makes unigram scores that pick the same splits in float32 as the library's do in float64.

Scores become whole numbers of a small unit, whose sums are exact. Splits with equal scores, such as "a aa"
and "aa a", then stay equal and are settled the same way.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator

_UNIT = 2.0**-15
_LN_2 = 0.6931
# Scores that are closer than this differ only by how they were written down.
_TIE = 1e-9

_Split = tuple[str, str]


def rounded(score: float) -> float:
    return round(score / _UNIT) * _UNIT


def exact_scores(scores: dict[str, float]) -> dict[str, float]:
    result = {piece: rounded(score) for piece, score in scores.items()}
    _restore_order(result, scores)
    # All splits of a word hold the same characters, so taking out their costs changes no order. It keeps
    # the sum near zero along a word, where float32 holds it exactly.
    costs = defaultdict(float, _usual_costs(scores))
    return {piece: score - sum(map(costs.__getitem__, piece)) for piece, score in result.items()}


def _restore_order(result: dict[str, float], scores: dict[str, float]) -> None:
    """Where rounding has reordered two splits, move their rarest piece by what it takes to undo that."""

    def lead(table: dict[str, float], first: _Split, second: _Split) -> float:
        return table[first[0]] + table[first[1]] - table[second[0]] - table[second[1]]

    for first, second in _close_calls(scores):
        true, now = lead(scores, first, second), lead(result, first, second)
        if abs(true) > _TIE and true * now <= 0:
            rarest = min(*first, *second, key=scores.__getitem__)
            change = math.copysign(_UNIT, true) - now
            result[rarest] += change if rarest in first else -change


def _close_calls(scores: dict[str, float]) -> Iterator[tuple[_Split, _Split]]:
    """The splits "xy z" and "x yz" whose scores are so close that rounding can reorder them."""
    # For each y, what it adds to the score of each x before it, and of each z after it.
    before: dict[str, dict[str, float]] = defaultdict(dict)
    after: dict[str, dict[str, float]] = defaultdict(dict)
    for piece, score in scores.items():
        for cut in range(1, len(piece)):
            head, tail = piece[:cut], piece[cut:]
            if head in scores:
                before[tail][head] = score - scores[head]
            if tail in scores:
                after[head][tail] = score - scores[tail]
    for y in sorted(before.keys() & after.keys()):
        tails = sorted(after[y], key=after[y].__getitem__)
        gains = sorted(after[y].values())
        for x, gain in before[y].items():
            for z in tails[bisect(gains, gain - 2 * _UNIT) : bisect(gains, gain + 2 * _UNIT)]:
                yield (x + y, z), (x, y + z)


def _usual_costs(scores: dict[str, float]) -> dict[str, float]:
    """Each character's mean share of the score of the pieces that hold it."""
    totals: dict[str, float] = defaultdict(float)
    weights: dict[str, float] = defaultdict(float)
    for piece, score in scores.items():
        # The piece's probability, roughly, in a way that every machine rounds alike.
        weight = math.ldexp(1, round(score / _LN_2))
        for char in piece:
            totals[char] += weight * score / len(piece)
            weights[char] += weight
    usual = {char: totals[char] / weight for char, weight in weights.items() if weight and char in scores}
    for piece, score in scores.items():
        # Runs of one character have the most ties, and can be of any length.
        if piece[0] in usual and not piece.strip(piece[0]):
            usual[piece[0]] = max(usual[piece[0]], score / len(piece))
    return {char: rounded(min(cost, 0)) for char, cost in usual.items()}
