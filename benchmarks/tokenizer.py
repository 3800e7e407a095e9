"""What the tokenizer inside the graph costs: python -m benchmarks.tokenizer --help"""

import math
import random
import string
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import click
import numpy as np
import onnx_ir as ir

from benchmarks import report, workloads
from benchmarks.tools import Subject, Tools
from benchmarks.workloads import BATCH
from engine import Table
from steps.artifacts import ModelInfo, TensorSpec, TextInput
from steps.onnx.session import open_session
from steps.text import load_tokenizer
from steps.text.files import TOKENIZER_FILES
from steps.text.graph.build import build_graph
from tests.hub import hub_folder

_TOKENIZERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
    "albert/albert-base-v2",
)
_BATCHES = 8
_WARMING_ROUNDS = 10
_ROUNDS_ALONE = 5
_CASES = ((BATCH, 2, "off"), (BATCH, 2, "on"), (BATCH, 2, "replayed"), (1, 1, "off"))
"""The batch's size, the threads, and onnxruntime's memory plans: see docs/benchmarks.md."""
_MEGABYTE = 1_000_000
# Threads that spin on after a call would slow the other model's turn.
_NO_SPINNING = {"session.force_spinning_stop": "1"}
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_Timer = Callable[[list[str]], float]


@click.command()
@click.option("--sst2", type=_FILE, required=True, help="SST-2's dev split: text, tab, label; no header.")
@click.option(
    "--work", type=click.Path(path_type=Path), default="build/benchmarks", help="Kept between runs."
)
@click.option("--rounds", type=click.IntRange(2), default=100, help=f"Timed rounds of {_BATCHES} batches.")
@click.option("--update", type=_FILE, help="A page to write the tables into, such as docs/benchmarks.md.")
def main(sst2: Path, work: Path, rounds: int, update: Path | None) -> None:
    """Time int8 MiniLM from text and from ids, and each family's tokenizer alone."""
    work.mkdir(parents=True, exist_ok=True)
    sentences = [row[0] for row in workloads.read_rows(sst2)]
    tables = [_overhead(Tools(work.absolute(), {}), sentences, rounds), _alone(sentences)]
    click.echo(report.markdown(tables))
    if update:
        report.update(update, "tokenizer", report.markdown(tables))


def _overhead(tools: Tools, sentences: list[str], rounds: int) -> Table:
    subject = Subject("minilm")
    models = [tools.ours(subject, without=("attach_tokenizer",)), tools.ours(subject)]
    rows = []
    for size, threads, plans in _CASES:
        sessions = [
            open_session(
                model.path,
                extensions=True,
                threads=threads,
                plan_memory=plans != "off",
                settings=_NO_SPINNING,
            )
            for model in models
        ]
        # With one thread, CPU time is the same thing, less what other programs take.
        clock = time.thread_time if threads == 1 else time.perf_counter
        seconds: list[list[float]] = [[], []]
        for turn in range(_WARMING_ROUNDS + rounds):
            drawn = random.Random(0 if plans == "replayed" else turn).sample(sentences, _BATCHES * size)
            # Single calls take turns: the machine's speed drifts by more than is being measured.
            order = (turn % 2, 1 - turn % 2)
            for batch, side in product(workloads.batched(subject.repository, drawn, size), order):
                feeds = {spec.name: batch[spec.name] for spec in sessions[side].get_inputs()}
                seconds[side].append(_seconds(partial(sessions[side].run, None, feeds), clock))
        from_ids, from_text = (times[_WARMING_ROUNDS * _BATCHES :] for times in seconds)
        low, middle, high = _median_within([b / a - 1 for a, b in zip(from_ids, from_text, strict=True)])
        times = [f"{median(side) * 1e3:.2f}" for side in (from_ids, from_text)]
        rows.append([str(size), str(threads), plans, *times, f"**{middle:.1%}** ({low:.1%} to {high:.1%})"])
    columns = [
        "batch",
        "threads",
        "memory plans",
        "from ids, ms",
        "from text, ms",
        "added: median (95% interval)",
    ]
    return Table(title="int8 MiniLM", columns=columns, rows=rows)


def _median_within(values: list[float]) -> tuple[float, float, float]:
    """The median, between the ranks that hold the true one 95% of the time."""
    ordered = sorted(values)
    rank = max(0, math.floor((len(values) - 1.96 * math.sqrt(len(values))) / 2) - 1)
    return ordered[rank], median(ordered), ordered[-1 - rank]


def _alone(sentences: list[str]) -> Table:
    long_texts = {
        "prose": " ".join(sentences) * 30,
        "one word": "".join(random.Random(0).choices(string.ascii_lowercase, k=_MEGABYTE)),
        "special tokens": "[SEP]</s>a " * (_MEGABYTE // 10),
    }
    graphs = list(map(_graph, _TOKENIZERS))
    timers = list(map(_timer, graphs))
    singly, batched = (_medians(timers, sentences, size) for size in (1, BATCH))
    rows = []
    for repository, graph, seconds, one, many in zip(
        _TOKENIZERS, graphs, timers, singly, batched, strict=True
    ):
        row = [
            repository.split("/")[1],
            f"{len(graph) / _MEGABYTE:.1f}",
            f"{one * 1e3:.2f}",
            f"{many * 1e3:.2f}",
        ]
        row.append(f"{many / batched[0]:.1f}")
        for text in long_texts.values():
            times = (seconds([text[: _MEGABYTE // part]]) for part in (4, 2, 1))
            row.append(" / ".join(f"{value * 1e3:.0f}" for value in times))
        rows.append(row)
    columns = ["tokenizer", "graph, MB", "1 sentence", "32 sentences", "times the first", *long_texts]
    title = "The tokenizer alone, one thread: milliseconds of CPU. Long texts are of 0.25 / 0.5 / 1 MB"
    return Table(title=title, columns=columns, rows=rows)


def _medians(timers: list[_Timer], sentences: list[str], size: int) -> list[float]:
    """The tokenizers take turns, each with a pass over the sentences."""
    batches = [sentences[start : start + size] for start in range(0, len(sentences), size)]
    passes = [[median(map(seconds, batches)) for seconds in timers] for _ in range(_ROUNDS_ALONE)]
    return [median(own) for own in zip(*passes, strict=True)]


def _graph(repository: str) -> bytes:
    source = load_tokenizer(hub_folder(repository, *TOKENIZER_FILES))
    ids = TensorSpec(name="input_ids", dtype="int64", shape=["batch", "sequence"])
    info = ModelInfo(step="export", inputs=[ids], outputs=[])
    graph = build_graph(source, info, TextInput(max_length=512, pairs=False))
    return bytes(ir.to_proto(graph).SerializeToString())


def _timer(graph: bytes) -> _Timer:
    session = open_session(graph, extensions=True, threads=1)
    return lambda texts: _seconds(
        partial(session.run, None, {"text": np.array(texts, object)}), time.thread_time
    )


def _seconds(call: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    call()
    return clock() - start


if __name__ == "__main__":
    main()
