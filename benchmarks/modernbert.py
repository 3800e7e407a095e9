"""ModernBERT, whose spikes ruin ordinary int8, beside the peers' int8 and float models."""

from collections.abc import Iterator

import yaml

from benchmarks import workloads
from benchmarks.accuracy import SENTENCES, cosines, vectors
from benchmarks.tools import COMPILED, NO_TOKENIZER, OLIVE, OPENVINO, Subject, Tools
from benchmarks.turns import figure, take_turns
from engine import Table

_LONG = 4096


def measure_modernbert(tools: Tools, sentences: list[str], rounds: int) -> Iterator[Table]:
    subject = Subject("modernbert-base")
    steps = yaml.safe_load(subject.recipe.read_text())["steps"]
    [careful] = [step["with"] for step in steps if step["uses"] == "quantize"]
    models = {
        COMPILED: tools.ours(subject, without=NO_TOKENIZER, compiled=True),
        f"{COMPILED}, the recipe's `exclude`": tools.ours(
            subject, without=NO_TOKENIZER, compiled=True, **careful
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
