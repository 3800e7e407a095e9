"""Writes BEIR folders."""

import json
import re

import numpy as np

WORDS = re.findall(
    r"\w+",
    "the was this that and but not very film food story good bad great slow fast cat dog sat mat ran home "
    "they like love hate play model run runs small large today rain cafe",
)
"""Those of the fixtures' vocabulary."""


def write_beir(folder, documents, queries, qrels=None):
    folder.mkdir(exist_ok=True)
    for name, texts in (("corpus", documents), ("queries", queries)):
        lines = (json.dumps({"_id": key, "title": "", "text": text}) + "\n" for key, text in texts.items())
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    if qrels:
        (folder / "qrels").mkdir(exist_ok=True)
        rows = [f"{query}\t{name}\t{grade}\n" for query in qrels for name, grade in qrels[query].items()]
        (folder / "qrels/test.tsv").write_text("".join(["query-id\tcorpus-id\tscore\n", *rows]), "utf-8")
    return folder


def made_up(documents=30, queries=16):
    """Each query is the start of one document, which is the one to find."""
    random = np.random.default_rng(0)
    texts = [random.choice(WORDS, random.integers(6, 10)).tolist() for _ in range(documents)]
    return (
        {f"d{at}": " ".join(text) for at, text in enumerate(texts)},
        {f"q{at}": " ".join(texts[at][:-1]) for at in range(queries)},
        {f"q{at}": {f"d{at}": 2, f"d{at + 1}": 1} for at in range(queries)},
    )
