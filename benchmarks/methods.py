"""What each way to quantize gives: accuracy, size and speed."""

from collections.abc import Iterator
from statistics import median

from benchmarks import workloads
from benchmarks.accuracy import SENTENCES, cosines, vectors
from benchmarks.speed import take_turns
from benchmarks.tools import NO_TOKENIZER, Subject, Tools
from engine import Json, Table

_VARIANTS: dict[str, Json] = {
    "default": {},
    "`min_cosine: 0.998`": {"min_cosine": 0.998},
    "`method: dynamic`": {"method": "dynamic"},
    "`method: static`": {"method": "static"},
    "`precision: int4`": {"precision": "int4"},
    "`precision: int4`, `min_cosine: 0.98`": {"precision": "int4", "min_cosine": 0.98},
    "`precision: fp16`": {"precision": "fp16"},
}


def measure_methods(tools: Tools, subject: Subject, sentences: list[str], rounds: int) -> Iterator[Table]:
    models = {"not quantized": tools.ours(subject, without=(*NO_TOKENIZER, "quantize"))}
    models |= {
        name: tools.ours(subject, without=NO_TOKENIZER, **options) for name, options in _VARIANTS.items()
    }
    batches = workloads.speed_workloads(subject.repository, sentences)[workloads.IN_FILE_ORDER]
    feeds = workloads.save(batches, tools.work / "speed" / subject.name / "methods.tokens")
    seconds = take_turns(models, {("", name): feeds for name in models}, 2, rounds)
    texts = sentences[:SENTENCES]
    expected = vectors(tools.pytorch_export(subject), subject, texts)
    rows = []
    for name, model in models.items():
        found, milliseconds = (
            cosines(vectors(model, subject, texts), expected),
            median(seconds["", name]) * 1e3,
        )
        figures = f"{found.mean():.4f}", f"{found.min():.4f}", f"{model.megabytes:.1f}"
        rows.append([name, *figures, f"{milliseconds / len(batches):.0f}"])
    columns = ["options", "mean cosine", "least cosine", "MB", "ms for 32 sentences, 2 threads"]
    yield Table(title=f"{subject.name}: each way to quantize", columns=columns, rows=rows)
