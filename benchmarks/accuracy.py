"""How close each tool's model stays to PyTorch's fp32 export, and what it scores on labelled data."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.processes import Model, running
from benchmarks.tools import NO_TOKENIZER, Subject, Tools
from engine import Table
from steps.model.tensor import Array

SENTENCES = 256


def measure_cosines(tools: Tools, subject: Subject, sentences: list[str]) -> Iterator[Table]:
    texts = sentences[:SENTENCES]
    expected = vectors(tools.pytorch_export(subject), subject, texts)
    rows = []
    for name, model in tools.contenders(subject).items():
        batched = vectors(model, subject, texts)
        alone = vectors(model, subject, texts[: 2 * workloads.BATCH], batch=1)
        found, steady = cosines(batched, expected), cosines(alone, batched[: len(alone)])
        rows.append(
            [
                name,
                f"{found.mean():.4f}",
                f"{found.min():.4f}",
                f"{steady.min():.6f}",
                f"{model.megabytes:.1f}",
            ]
        )
    columns = ["model", "mean cosine", "least cosine", "alone against batched, least", "MB"]
    yield Table(title=f"{subject.name}: against fp32", columns=columns, rows=rows)


def measure_tasks(tools: Tools, sst2: Path, stsb: Path) -> Iterator[Table]:
    classifier, embedder = Subject("distilbert-sst2"), Subject("minilm")
    sentences, labels = zip(*workloads.read_rows(sst2), strict=True)
    firsts, seconds, scores = zip(*workloads.read_rows(stsb), strict=True)

    def accuracy(model: Model) -> float:
        return float(
            (vectors(model, classifier, list(sentences)).argmax(axis=1) == np.array(labels, int)).mean()
        )

    def spearman(model: Model) -> float:
        similarities = cosines(*np.split(vectors(model, embedder, [*firsts, *seconds]), 2))
        return float(np.corrcoef(_ranks(similarities), _ranks(np.array(scores, float)))[0, 1])

    rows = []
    for name, subject, metric in (
        ("SST-2 accuracy", classifier, accuracy),
        ("STS-B Spearman", embedder, spearman),
    ):
        fp32 = 100 * metric(tools.ours(subject, without=(*NO_TOKENIZER, "quantize")))
        int8 = [
            100 * metric(tools.ours(subject, without=NO_TOKENIZER, compiled=each)) for each in (True, False)
        ]
        rows.append([subject.name, name, f"{fp32:.2f}", *(f"{x:.2f} ({x - fp32:+.2f})" for x in int8)])
    yield Table(title="Labelled data", columns=["model", "metric", "fp32", "compiled", "portable"], rows=rows)


def vectors(model: Model, subject: Subject, texts: list[str], batch: int = workloads.BATCH) -> Array:
    """Each text's first output. One with a row for each token is averaged over the real ones."""
    batches = workloads.batched(subject.repository, texts, batch)
    with tempfile.TemporaryDirectory() as folder, running(model, 2) as runner:
        outputs = runner.outputs(workloads.save(batches, Path(folder, "feeds")))
    return np.array(
        [
            row if row.ndim == 1 else row[mask > 0].mean(axis=0)
            for output, feeds in zip(outputs, batches, strict=True)
            for row, mask in zip(output, feeds["attention_mask"], strict=True)
        ],
        np.float64,
    )


def cosines(a: Array, b: Array) -> Array:
    return np.asarray((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def _ranks(values: Array) -> Array:
    """Equal values share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[inverse])
