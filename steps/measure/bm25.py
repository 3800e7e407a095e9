"""A first stage that owes nothing to the model, to give a reranker its candidates."""

import re
from collections import Counter

import numpy as np

from steps.measure.ranking import Best, Ranking
from steps.measure.vectors import Vectors, search
from steps.samples.beir import Searches

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_K1, _B = 0.9, 0.4
_QUERIES_AT_ONCE = 512


def bm25_rankings(searches: Searches, depth: int) -> list[Ranking]:
    """The corpus is read twice: to count, and to score. Only the queries' words are counted."""
    corpus, total = searches.corpus, len(searches.corpus.numbers)
    asked = [_words(query) for query in searches.queries]
    places = {word: place for place, word in enumerate(sorted(set().union(*asked)))}
    holders, length = Counter[str](), 0
    for _, texts in corpus.parts():
        for words in map(_words, texts):
            holders.update(words.keys() & places.keys())
            length += words.total()

    def vector(weights: dict[str, float]) -> Vectors:
        where = np.array([places[word] for word in weights], np.int32)
        return Vectors(np.array([*weights.values()], float), np.array([len(weights)]), where)

    def of_query(words: Counter[str]) -> Vectors:
        return vector({word: n * np.log((total + 1) / (holders[word] + 0.5)) for word, n in words.items()})

    def of_document(words: Counter[str]) -> Vectors:
        damping = _K1 * (1 - _B + _B * words.total() * total / max(length, 1))
        return vector({word: n / (n + damping) for word, n in words.items() if word in places})

    queries = [
        Vectors.of([of_query(words) for words in asked[start : start + _QUERIES_AT_ONCE]])
        for start in range(0, len(asked), _QUERIES_AT_ONCE)
    ]
    parts = ((at, Vectors.of([of_document(_words(text)) for text in texts])) for at, texts in corpus.parts())
    return search(queries, parts, "sparse", "dot", Best(searches.barred, depth))


def _words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(text.casefold()))
