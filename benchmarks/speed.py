"""Our compiled and portable models beside the peers': time, memory and the time to load."""

from collections.abc import Iterator
from statistics import geometric_mean, median

from benchmarks import workloads
from benchmarks.peak import operations, paths_here, peak
from benchmarks.processes import running
from benchmarks.tools import COMPILED, OLIVE, OPENVINO, Subject, Tools
from benchmarks.turns import figure, take_turns
from engine import Table

_PEERS = (OLIVE, OPENVINO)
_LOADINGS = 5


def measure_speed(tools: Tools, subject: Subject, sentences: list[str], rounds: int) -> Iterator[Table]:
    models, loads = tools.contenders(subject), workloads.speed_workloads(subject.repository, sentences)
    path, rows, peaks = paths_here(models[COMPILED])[0], [], []
    for threads in (2, 1):
        times = take_turns(models, loads, tools.work / "speed" / subject.name, threads, rounds)
        peaks.append(peak(tools.work, path, threads))
        for load, own in times.items():
            rate = operations(subject.repository, loads[load]) / len(loads[load]) / own[COMPILED] * 1e3
            gains = [f"**{own[peer] / own[COMPILED]:.2f}**" for peer in _PEERS]
            rows.append([str(threads), load, *map(figure, own.values()), *gains, f"{rate / peaks[-1]:.0%}"])
        means = [geometric_mean(own[peer] / own[COMPILED] for own in times.values()) for peer in _PEERS]
        rows.append(
            [str(threads), "geometric mean", *[""] * len(models), *(f"**{x:.2f}**" for x in means), ""]
        )
    columns = ["threads", "workload", *models, *(f"x {peer}" for peer in _PEERS), "of peak"]
    tops = " and ".join(f"{each / 1e12:.1f}" for each in peaks)
    title = f"{subject.name}: milliseconds a call (path {path}, peak {tops} TOPS)"
    yield Table(title=title, columns=columns, rows=rows)


def measure_memory(tools: Tools, subject: Subject, sentences: list[str]) -> Iterator[Table]:
    loads = workloads.speed_workloads(subject.repository, sentences)
    feeds = workloads.save([batch for each in loads.values() for batch in each], tools.work / "all.tokens")
    rows = []
    for name, model in tools.contenders(subject).items():
        loadings = []
        for _ in range(_LOADINGS):
            with running(model, 2) as runner:
                loadings.append(runner.loading_seconds)
        with running(model, 2) as runner:
            runner.seconds(feeds)
            rows.append([name, f"{median(loadings) * 1e3:.0f}", f"{runner.peak_bytes / 1e6:.0f}"])
    columns = ["model", "ms to load", "peak MB of the process"]
    yield Table(title=f"{subject.name}: loading, then all five workloads", columns=columns, rows=rows)
