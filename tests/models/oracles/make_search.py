"""Writes sentence-transformers' answers for e5-small-v2's two prompts, and for a reranker.

Run it with the packages that make.py names.
"""

from pathlib import Path

import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer

QUERIES = ["how deep is the lock", "Wann fährt der Nachtzug?", "rye bread recipe", ""]
PASSAGES = [
    "The lock is four metres deep when it is full.",
    "The night train leaves at ten, from platform 3.",
    " ".join(f"Lock {number} was drained and its gates were tarred." for number in range(60)),
    "",
]
embedder = SentenceTransformer("intfloat/e5-small-v2", device="cpu")
reranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
np.savez_compressed(
    Path(__file__).with_name("search.npz"),
    query_text=QUERIES,
    passage_text=PASSAGES,
    query=embedder.encode(QUERIES, prompt="query: "),
    passage=embedder.encode(PASSAGES, prompt="passage: "),
    scores=reranker.predict(list(zip(QUERIES, PASSAGES, strict=True))),
)
