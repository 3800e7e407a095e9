"""Dense, sparse and late-interaction embeddings of a few texts, and the scores between two such sets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from steps.files.collection import Similarity
from steps.measure.ranking import Best, Ranking
from steps.model.rounded import restored
from steps.model.tensor import Array
from steps.tasks.parts.metrics import Floats

Kind = Literal["dense", "sparse", "late"]
_TINY = 1e-30


@dataclass(frozen=True)
class Vectors:
    values: Array
    """A row for each text. Late: one for each token. Sparse: the weights that are not 0, end to end."""
    counts: Array
    """How many of those each text has."""
    words: Array
    """Where each sparse weight stands."""

    @classmethod
    def of(cls, rows: Sequence["Vectors"]) -> Self:
        return cls(*(np.concatenate([vars(row)[name] for row in rows]) for name in vars(rows[0])))

    @classmethod
    def of_one(cls, output: Array, kind: Kind) -> Self:
        words = np.flatnonzero(output).astype(np.int32) if kind == "sparse" else np.zeros(0, np.int32)
        if kind == "late":
            values = output if len(output) else np.zeros((1, output.shape[1]), output.dtype)
        else:
            values = output[words] if kind == "sparse" else output.reshape(1, -1)
        return cls(values, np.array([len(values)]), words)

    @classmethod
    def load(cls, path: Path, precision: str | None) -> Self:
        with np.load(path) as stored:
            values = restored(stored["values"], precision).astype(np.float64)
            return cls(values, stored["counts"], stored["words"])

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.counts) - self.counts)

    def over(self, words: Array) -> Floats:
        """Sparse weights as a table, with a column for each of those sorted words."""
        table, kept = np.zeros((len(self.counts), len(words))), np.isin(self.words, words)
        rows = np.repeat(np.arange(len(self.counts)), self.counts)
        table[rows[kept], np.searchsorted(words, self.words[kept])] = self.values[kept]
        return table

    def lengths(self) -> Floats:
        """Of sparse vectors."""
        rows = np.repeat(np.arange(len(self.counts)), self.counts)
        return np.sqrt(np.bincount(rows, self.values**2, len(self.counts)))


def search(
    queries: Sequence[Vectors],
    documents: Iterable[tuple[NDArray[np.int64], Vectors]],
    kind: Kind,
    similarity: Similarity,
    best: Best,
) -> list[Ranking]:
    """Exact, and with one part of the documents in memory at a time."""
    for numbers, part in documents:
        start = 0
        for some in queries:
            rows = slice(start, start := start + len(some.counts))
            best.add(rows, numbers, scores(some, part, kind, similarity))
    return best.rankings()


def scores(queries: Vectors, documents: Vectors, kind: Kind, similarity: Similarity) -> Floats:
    """`[queries, documents]`. In 64 bits, so that equal documents tie wherever they stand."""
    first, second = queries.values, documents.values
    if kind == "late":
        starts, each_query = documents.starts, np.split(first, queries.starts[1:])
        return np.array([np.maximum.reduceat(q @ second.T, starts, axis=1).sum(axis=0) for q in each_query])
    if similarity in ("euclidean", "manhattan"):
        order = 2 if similarity == "euclidean" else 1
        return -np.array([np.linalg.norm(second - query, order, axis=1) for query in first])
    if kind == "sparse":
        words = np.unique(queries.words)
        products = queries.over(words) @ documents.over(words).T
        lengths = queries.lengths(), documents.lengths()
    else:
        products, lengths = first @ second.T, (np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1))
    return np.asarray(products if similarity == "dot" else products / np.maximum(np.outer(*lengths), _TINY))
