"""A search's summary as a table, a chart and a few sentences."""

from collections.abc import Iterator

from engine import Json
from engine.commands import columns, printable, size_text

_WIDTH, _HEIGHT = 56, 7
_AXES = {
    "latency": ("latency_ms", 1, "ms"),
    "throughput": ("rows_per_second", 1, "rows/s"),
    "size": ("size", 1e-6, "MB"),
}


def lines(found: Json) -> Iterator[str]:
    rows = [row | {"number": str(number)} for number, row in enumerate(found["candidates"], start=1)]
    timed = [row for row in rows if row["latency_ms"] is not None]
    measure = timed[0]["score"]["measure"] if timed else "score"
    kind = "throughput" if found["goal"] == "throughput" else "latency"
    table = [["", "candidate", "latency", "rows/s", "x fp32", "size", measure, ""]]
    table += [
        [row["number"], printable(row["name"]), *_figures(row, kind), _state(row, found)] for row in rows
    ]
    if not any(row["times_fp32"] for row in rows):
        table = [cells[:4] + cells[5:] for cells in table]
    yield from columns(table)
    if timed:
        sizes, threads = found["batch_sizes"], found["threads"] or "as onnxruntime chooses"
        yield (
            f"  Batches of {sizes['latency']} for latency and {sizes['throughput']} for rows/s; "
            f"threads: {threads}. Scores are on the first half of the rows."
        )
        yield ""
        yield from _chart(timed, found["goal"], measure)
    yield ""
    yield from map(printable, _sentences(rows, found))


def conclusion(found: Json) -> str:
    """For the top of the written recipe. It holds nothing that a second search would measure otherwise."""
    return f"Chosen by `engine tune` for {found['goal']}: {found['winner']}."


def _figures(row: Json, kind: str) -> list[str]:
    if row["latency_ms"] is None:
        return [""] * 5
    return [
        f"{row['latency_ms']:.2f} ms",
        f"{row['rows_per_second']:.1f}",
        f"{row['times_fp32'][kind]:.2f}" if row["times_fp32"] else "",
        size_text(row["size"]),
        f"{row['score']['model']:.4f}",
    ]


def _state(row: Json, found: Json) -> str:
    if not row["passed"]:
        return "not built" if row["error"] else "nearest" if row["name"] == found["nearest"] else "fails"
    marks = {
        "front": row["front"],
        "winner": row["name"] == found["winner"],
        "tie": row["name"] in found["ties"],
    }
    return ", ".join(mark for mark, applies in marks.items() if applies) or "passes"


def _chart(rows: list[Json], goal: str, measure: str) -> Iterator[str]:
    """Score against the goal. Each candidate is its number, with a star if it is on the front."""
    key, scale, unit = _AXES[goal]
    scores, far = [row["score"]["model"] for row in rows], max(row[key] for row in rows)
    low, high = min(scores), max(scores)
    grid = [""] * (_HEIGHT if high > low else 1)
    for row in sorted(rows, key=lambda row: row[key]):
        level = round((high - row["score"]["model"]) / ((high - low) or 1) * (len(grid) - 1))
        mark = row["number"] + "*" * row["front"]
        grid[level] = grid[level].ljust(round(row[key] / far * _WIDTH)) + mark + " "
    yield f"  {measure} (* is on the front)"
    for level, line in enumerate(grid):
        label = f"{high:.4f}" if level == 0 else f"{low:.4f}" if level == len(grid) - 1 else ""
        yield f"  {label:>7} |{line}".rstrip()
    yield f"  {'':7} +{'-' * (_WIDTH + 1)}"
    yield f"  {'':7}  {'0':{_WIDTH}}{far * scale:.4g} {unit}"


def _sentences(rows: list[Json], found: Json) -> Iterator[str]:
    for row in rows:
        if row["error"]:
            yield f"{row['name']} was not built: {row['error'].splitlines()[0]}"
        elif row["failed_gates"]:
            yield f"{row['name']} fails: {'; '.join(row['failed_gates'])}."
    yield from found["notes"]
    if not found["winner"]:
        yield f"No candidate passes the gates. The nearest is {found['nearest']}."
        return
    yield f"The winner for {found['goal']} is {found['winner']}."
    held_out, whole = found["second_half"], found["all_rows"]
    missed = f" There, {'; '.join(held_out['failed_gates'])}." if held_out["failed_gates"] else ""
    yield f"  On the second half: {_score(held_out['score'])}.{missed}"
    yield f"  On all rows, where it passes every gate: {_score(whole['score'])}."


def _score(score: Json) -> str:
    source = "" if score["source"] is None else f" (source {score['source']:.4f})"
    return f"{score['measure']} {score['model']:.4f}{source}, on {score['inputs']} inputs"
