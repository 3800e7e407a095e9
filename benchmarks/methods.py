"""What each way to quantize gives: accuracy, size and speed."""

from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.accuracy import SENTENCES, cosines, vectors
from benchmarks.tools import NO_TOKENIZER, Subject, Tools
from benchmarks.turns import take_turns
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
    times = take_turns(models, {"batch": batches}, tools.work / "speed" / subject.name, 2, rounds)["batch"]
    texts = sentences[:SENTENCES]
    expected = vectors(tools.pytorch_export(subject), subject, texts)
    rows = []
    for name, model in models.items():
        found = cosines(vectors(model, subject, texts), expected)
        figures = f"{found.mean():.4f}", f"{found.min():.4f}", f"{model.megabytes:.1f}"
        rows.append([name, *figures, f"{times[name]:.0f}"])
    columns = ["options", "mean cosine", "least cosine", "MB", "ms for 32 sentences, 2 threads"]
    yield Table(title=f"{subject.name}: each way to quantize", columns=columns, rows=rows)
