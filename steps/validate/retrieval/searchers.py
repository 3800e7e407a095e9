"""The two ways to rank a corpus: by the vectors of queries and documents, or by a score for each pair."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine import Context
from steps.files.collection import Similarity
from steps.measure.bm25 import bm25_rankings
from steps.measure.ranking import Best, Ranking
from steps.measure.vectors import Kind, search
from steps.samples import Texts
from steps.samples.beir import Searches
from steps.validate.retrieval.readers import Reader, Stored, Stream, read_all

_PART = 512


class Readers(NamedTuple):
    """Of a reranker, they are one and the same."""

    queries: Reader
    documents: Reader


@dataclass(frozen=True)
class VectorSearcher:
    searches: Searches
    depth: int
    kind: Kind
    similarity: Similarity
    context: Context

    def rankings(self, readers: Readers) -> list[Ranking]:
        queries, stored = list(self._queries(readers.queries)), self._documents(readers.documents)
        self.context.progress(f"searching the documents of {readers.documents.name}")
        documents = zip(self.searches.corpus.part_numbers(), stored, strict=True)
        return search(queries, documents, self.kind, self.similarity, Best(self.searches.barred, self.depth))

    def width(self, reader: Reader) -> int | None:
        """How many values a vector of its queries has. None if they are sparse."""
        return None if self.kind == "sparse" else int(next(iter(self._queries(reader))).values.shape[1])

    def _queries(self, reader: Reader) -> Stored:
        queries = self.searches.queries
        parts = [Texts(queries[start : start + _PART]) for start in range(0, len(queries), _PART)]
        return read_all(
            reader, Stream("queries", len(queries), queries, lambda: parts), self.kind, self.context
        )

    def _documents(self, reader: Reader) -> Stored:
        corpus = self.searches.corpus

        def parts() -> Iterator[Texts]:
            return (Texts(texts) for _, texts in corpus.parts())

        stream = Stream("documents", len(corpus.numbers), self.context.digest(corpus.path), parts)
        return read_all(reader, stream, self.kind, self.context)


@dataclass(frozen=True)
class Reranker:
    searches: Searches
    depth: int
    candidates: int
    prompts: tuple[str, str]
    context: Context

    def rankings(self, readers: Readers) -> list[Ranking]:
        searches, askers = self.searches, self._askers
        pairs = [(query, at) for at in searches.corpus.numbers.tolist() for query in askers.get(at, ())]
        digest = [self.context.digest(searches.corpus.path), searches.queries, self.prompts, pairs]
        stored = read_all(
            readers.queries, Stream("pairs", len(pairs), digest, self.pairs), "dense", self.context
        )
        scores = np.concatenate([part.values[:, 0] for part in stored])
        queries, numbers = np.array(pairs).T
        order, best = np.argsort(queries), Best(searches.barred, self.depth)
        for own in np.split(order, np.flatnonzero(np.diff(queries[order])) + 1):
            best.add(slice(queries[own[0]], queries[own[0]] + 1), numbers[own], scores[None, own])
        return best.rankings()

    @cached_property
    def _askers(self) -> dict[int, list[int]]:
        """For each candidate, its queries. The relevant ones are added, so that BM25 misses none."""
        self.context.progress("choosing candidates with BM25")
        grades, askers = self.searches.grades, dict[int, list[int]]()
        for query, found in enumerate(bm25_rankings(self.searches, self.candidates)):
            relevant = [number for number, grade in grades[query].items() if grade > 0] if grades else []
            for number in {*found, *relevant}:
                askers.setdefault(number, []).append(query)
        return askers

    def pairs(self) -> Iterator[Texts]:
        queries, (before_query, before_document) = self.searches.queries, self.prompts
        for numbers, texts in self.searches.corpus.parts():
            pairs = [
                (before_query + queries[query], before_document + text)
                for number, text in zip(numbers.tolist(), texts, strict=True)
                for query in self._askers.get(number, ())
            ]
            for start in range(0, len(pairs), _PART):
                firsts, seconds = zip(*pairs[start : start + _PART], strict=True)
                yield Texts(list(firsts), list(seconds))
