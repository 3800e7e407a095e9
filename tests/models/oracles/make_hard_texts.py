"""Writes sentence-transformers' MPNet embeddings of every eighth hard text, and of one that must be cut.

Run it with the packages that make.py names.
"""

import json
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

lines = (Path(__file__).parents[2] / "fixtures/hard-texts.jsonl").read_bytes().splitlines()
texts = [json.loads(line)["text"] for line in lines[::8]]
texts.append(" ".join(f"Lock {number} was drained and its gates were tarred." for number in range(60)))
model = SentenceTransformer("sentence-transformers/all-mpnet-base-v2", device="cpu")
# As JSON, since NumPy's strings lose a NUL at their end.
np.savez_compressed(
    Path(__file__).with_name("mpnet-hard-texts.npz"),
    texts=json.dumps(texts),
    embedding=model.encode(texts, batch_size=2),
)
