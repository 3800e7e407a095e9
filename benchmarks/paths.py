"""Each path of the kernels that this CPU can run: its speed, and how near it is to the scalar one."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import workloads
from benchmarks.accuracy import cosines, vectors
from benchmarks.peak import operations, paths_here, peak
from benchmarks.tools import NO_TOKENIZER, Subject, Tools
from benchmarks.turns import figure, take_turns
from engine import Table

_SENTENCES = 16  # The scalar path is slow.


def measure_paths(tools: Tools, subject: Subject, sentences: list[str], rounds: int) -> Iterator[Table]:
    compiled = tools.ours(subject, without=NO_TOKENIZER, compiled=True)
    ours = {path: replace(compiled, variables={"ENGINE_KERNELS": path}) for path in paths_here(compiled)}
    scalar = vectors(ours.pop("scalar"), subject, sentences[:_SENTENCES])
    loads = workloads.speed_workloads(subject.repository, sentences)
    times = take_turns(ours, loads, tools.work / "speed" / subject.name, 2, rounds)
    rows = []
    for path, model in ours.items():
        found, top = (
            cosines(vectors(model, subject, sentences[:_SENTENCES]), scalar),
            peak(tools.work, path, 2),
        )
        least_ms = {
            load: operations(subject.repository, each) / len(each) / top * 1e3 for load, each in loads.items()
        }
        cells = [f"{figure(own[path])} ({least_ms[load] / own[path]:.0%})" for load, own in times.items()]
        rows.append([path, *cells, f"{found.mean():.5f} / {found.min():.5f}"])
    title = f"{subject.name}: milliseconds a call at 2 threads (share of that path's peak)"
    yield Table(title=title, columns=["path", *loads, "cosine to scalar, mean / least"], rows=rows)
