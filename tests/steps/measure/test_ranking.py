"""Rankings and their scores, against trec_eval's."""

import numpy as np
import pytest
import pytrec_eval

from steps.files.collection import Collection
from steps.measure.bm25 import bm25_rankings
from steps.measure.ranking import Best, overlaps, query_scores
from steps.measure.vectors import Vectors, scores
from steps.samples.beir import read_searches
from tests.beir import write_beir


@pytest.mark.parametrize("seed", range(40))
def test_the_scores_are_trec_evals(seed, tmp_path):
    random = np.random.default_rng(seed)
    count, depth = int(random.integers(3, 60)), int(random.choice([1, 3, 10, 100]))
    documents = [f"{random.choice(['', 'd', 'D', 'é', '文'])}{n}" for n in random.permutation(count)]
    queries = [f"q{n}" for n in range(8)]
    qrels = {
        query: {str(name): int(random.integers(-1, 4)) for name in random.choice([*documents, "gone"], 6)}
        for query in queries
    }
    qrels["q0"][documents[0]], qrels["q1"] = 1, {documents[0]: 0}
    # Few values, so that most tie. Some differ only beyond 32 bits, or in the sign of zero.
    table = random.choice([-2.5, -1e-3, -0.0, 0.0, 0.5, 0.5 + 1e-12, 7], (8, count))
    table = table if seed % 2 else random.standard_normal(table.shape)
    write_beir(tmp_path, dict.fromkeys(documents, ""), dict.fromkeys(queries, ""), qrels)
    searches = read_searches(Collection(path=tmp_path), print)
    best = Best(searches.barred, depth)
    for part in np.array_split(np.arange(count), 3):
        best.add(slice(None), searches.corpus.numbers[part], table[:, part])

    run = {q: dict(zip(documents, row.tolist(), strict=True)) for q, row in zip(queries, table, strict=True)}
    wanted = pytrec_eval.RelevanceEvaluator(qrels, {f"ndcg_cut.{depth}", f"recall.{depth}", "recip_rank"})
    rows = [wanted.evaluate(run)[query] for query in queries]
    expected = {
        "ndcg": [row[f"ndcg_cut_{depth}"] for row in rows],
        "recall": [row[f"recall_{depth}"] for row in rows],
        "mrr": [row["recip_rank"] * (row["recip_rank"] >= 1 / depth) for row in rows],
    }
    for name, values in expected.items():
        found = query_scores(f"{name}@{depth}", best.rankings(), searches.grades)
        assert found == pytest.approx(values, abs=1e-12), name


def test_a_query_does_not_find_itself_unless_it_is_judged_to(tmp_path):
    write_beir(tmp_path, dict.fromkeys("123", ""), dict.fromkeys("12", ""), {"1": {"3": 1}, "2": {"2": 1}})
    searches = read_searches(Collection(path=tmp_path), print)
    best = Best(searches.barred, 10)
    best.add(slice(None), searches.corpus.numbers, np.array([[3.0, 2, 1]] * 2))
    assert best.rankings() == [[1, 2], [0, 1, 2]]


def test_overlap_ignores_the_order_and_what_is_below_the_top():
    assert overlaps([[1, 2, 3], [1, 2, 3]], [[2, 1, 9], [1, 3, 2]], 2).tolist() == [1, 0.5]


@pytest.mark.parametrize("similarity", ["dot", "cosine"])
def test_sparse_vectors_score_as_they_would_in_full(similarity):
    random = np.random.default_rng(0)
    tables = [random.random((rows, 50)) * (random.random((rows, 50)) < 0.1) for rows in (4, 9)]
    tables[1][3] = 0
    sparse, dense = (
        scores(
            *(Vectors.of([Vectors.of_one(row, kind) for row in each]) for each in tables), kind, similarity
        )
        for kind in ("sparse", "dense")
    )
    assert dense.any()
    assert sparse == pytest.approx(dense)


def test_bm25_prefers_rare_words_and_short_documents_in_any_script(tmp_path):
    documents = {"0": "the cat", "1": "the Okapi sat on the long mat", "2": "the okapi", "3": "北京大学"}
    write_beir(tmp_path, documents, {"a": "the okapi", "b": "大学"})
    found = bm25_rankings(read_searches(Collection(path=tmp_path), print), 3)
    assert (found[0], found[1][0]) == ([2, 1, 0], 3)


def test_bm25_orders_documents_by_lucenes_formula(tmp_path):
    random, vocabulary = np.random.default_rng(0), list("abcdefgh")
    odds = 1 / np.arange(1, 9) ** 2
    documents = [random.choice(vocabulary, size, p=odds / odds.sum()).tolist() for size in range(1, 41)]
    write_beir(
        tmp_path, {f"{n:02}": " ".join(words) for n, words in enumerate(documents)}, {"q": "a c d f g h"}
    )
    counts = np.array([[words.count(word) for word in "acdfgh"] for words in documents])
    holders, lengths = (counts > 0).sum(axis=0), np.array([[len(words)] for words in documents])
    rarity = np.log(1 + (len(documents) - holders + 0.5) / (holders + 0.5))
    expected = counts / (counts + 0.9 * (0.6 + 0.4 * lengths / lengths.mean())) @ rarity
    [found] = bm25_rankings(read_searches(Collection(path=tmp_path), print), 30)
    assert found == np.argsort(-expected)[:30].tolist()
