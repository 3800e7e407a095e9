"""Orders BPE's tokens so that SentencePiece merges as the library does.

SentencePiece joins any two neighbours that spell a token, and the library only those that a merge names. But
wherever a token forms, nothing outside it has touched its characters, so it forms just as from its own text.
So only one merge ever makes it, and no other two neighbours ever spell it. That merge gives its rank.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from engine import Json
from steps.text.graph import probing


def merged_tokens(model: Json) -> list[str]:
    """The tokens that merging can make, the most urgent first."""
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model["merges"])}
    by_token = defaultdict(list)
    for (left, right), rank in ranks.items():
        by_token[left + right].append(rank)
    plain = model | {"byte_level": False, "ignore_merges": False}
    whole = probing.whole_words(plain, list(by_token))
    reached = [token for token, index in whole.items() if index == model["vocab"][token]]

    def rank_of(token: str) -> int:
        own = by_token[token]
        # Which of them it is matters only if another token's merge lies between them.
        return own[0] if max(own) - min(own) < len(own) else _last_merge(token, ranks)

    return sorted(reached, key=rank_of)


def _last_merge(token: str, ranks: Mapping[tuple[str, str], int]) -> int:
    parts, rank = list(token), 0
    while len(parts) > 1:
        rank, place = min((ranks[pair], n) for n, pair in enumerate(pairwise(parts)) if pair in ranks)
        parts[place : place + 2] = [parts[place] + parts[place + 1]]
    return rank
