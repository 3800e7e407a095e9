"""ModernBERT, whose spikes ruin ordinary int8, beside the peers' int8 and float models."""

from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.accuracy import SENTENCES, cosines, vectors
from benchmarks.processes import execute
from benchmarks.tools import COMPILED, ENGINE, NO_TOKENIZER, OLIVE, OPENVINO, Subject, Tools
from benchmarks.turns import figure, take_turns
from engine import Table

_LONG = 4096
_CLOSE = 0.99


def measure_modernbert(tools: Tools, sentences: list[str], rounds: int) -> Iterator[Table]:
    subject = Subject("modernbert-base")
    models = {
        COMPILED: tools.ours(subject, without=NO_TOKENIZER, compiled=True),
        f"{COMPILED}, the recipe's `exclude`": tools.ours(
            subject, without=NO_TOKENIZER, compiled=True, **subject.quantize
        ),
        f"{OLIVE} int8": tools.olive(subject),
        f"{OLIVE} fp32": tools.olive(subject, passes=2),
        f"{OPENVINO} int8": tools.openvino(subject),
        f"{OPENVINO} float": tools.openvino_float(subject),
    }
    loads = workloads.speed_workloads(subject.repository, sentences)
    loads[f"{_LONG:,} tokens"] = workloads.batched(subject.repository, [" ".join(sentences)], 1, _LONG)
    times = take_turns(models, loads, tools.work / "speed" / subject.name, 2, rounds)
    expected, rows = vectors(tools.pytorch_export(subject), subject, sentences[:SENTENCES]), []
    for name, model in models.items():
        found = cosines(vectors(model, subject, sentences[:SENTENCES]), expected)
        rows.append(
            [name, f"{found.mean():.4f} / {found.min():.3f}", *(figure(t[name]) for t in times.values())]
        )
    title = f"{subject.name}: milliseconds a call at 2 threads"
    yield Table(title=title, columns=["model", "cosine, mean / least", *loads], rows=rows)


def measure_excludes(tools: Tools, sentences: list[str]) -> Iterator[Table]:
    rows = []
    for subject in (_initialised(tools, "ModernBERT-base"), _initialised(tools, "ModernBERT-large")):
        written = subject.quantize["exclude"]
        choices = {
            "none": {},
            "the early layers, as in the recipe": {"exclude": [each for each in written if each != "words"]},
            "those and `words`, as `engine init` writes": {"exclude": written},
        }
        expected = vectors(tools.pytorch_export(subject), subject, sentences)
        for name, options in choices.items():
            model = tools.ours(subject, without=NO_TOKENIZER, **options)
            found = cosines(vectors(model, subject, sentences), expected)
            figures = f"{found.mean():.4f} / {found.min():.4f}", str((found < _CLOSE).sum())
            rows.append([subject.name, name, *figures, f"{model.megabytes:.0f}"])
    columns = ["model", "`exclude`", "cosine, mean / least", f"rows below {_CLOSE}", "MB"]
    yield Table(title=f"Portable models, on all {len(sentences)} sentences", columns=columns, rows=rows)


def _initialised(tools: Tools, name: str) -> Subject:
    subject = Subject(name.lower(), tools.work / "init")
    subject.recipe.unlink(missing_ok=True)
    flags = "--task", "sentence-embedding", "--cache-dir", tools.work / "cache", "--output", subject.recipe
    execute([ENGINE, "init", f"hf:answerdotai/{name}", *flags])
    return subject
