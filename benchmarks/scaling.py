"""How `engine check` and a fully cached `engine run` grow with the number of recipes.

python benchmarks/scaling.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNTS = (1, 10, 50, 200)
ROUNDS = 5
ENGINE = Path(sys.executable).with_name("engine")
SOURCE = Path(__file__).resolve().parents[1] / "tests/fixtures/ernie2_fluid"
LATER_STEPS = ("patch_config", "export", "fuse_transformer", "attach_tokenizer", "quantize")


def write_recipes(folder: Path, count: int) -> None:
    """Each has all seven steps, and a last step of its own."""
    folder.mkdir()
    for number in range(count):
        lines = ["steps:", "  - uses: load", f'    with: {{source: "{SOURCE}"}}']
        lines += [f"  - uses: {step}" for step in LATER_STEPS]
        lines += ["  - uses: validate", f"    with: {{max_size_mb: {number + 10}}}"]
        (folder / f"model-{number}.yaml").write_text("\n".join(lines), encoding="utf-8")


def seconds(work: Path, *arguments: str) -> float:
    started = time.perf_counter()
    environment = os.environ | {"ENGINE_CACHE_DIR": str(work / "cache")}
    subprocess.run([ENGINE, *arguments], cwd=work, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for count in COUNTS:
            write_recipes(work / str(count), count)
        seconds(work, "run", str(max(COUNTS)))
        timings: dict[tuple[str, int], list[float]] = {(v, n): [] for v in ("check", "run") for n in COUNTS}
        for _ in range(ROUNDS):
            for (verb, count), taken in timings.items():
                taken.append(seconds(work, verb, str(count)))
    medians = {case: statistics.median(taken) for case, taken in timings.items()}
    print("| Recipes | `engine check` | Fully cached `engine run` |\n|---|---|---|")
    for count in COUNTS:
        cells = (
            f"{medians[v, count]:.2f} s ({medians[v, count] / medians[v, 1]:.1f}x)" for v in ("check", "run")
        )
        print(f"| {count} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
