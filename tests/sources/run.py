"""The differential test, `make test-sources`: each library writes cases, and each case is judged."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from tests.sources.judge import judge

ROOT = Path(__file__).parents[2]
ENVIRONMENTS = ROOT / ".venv-sources"
FROZEN = ROOT / "tests/fixtures/sources.tar.xz"
LIBRARIES = [
    *("transformers-4", "transformers-5"),
    *("sentence-transformers-3", "sentence-transformers-5", "sentence-transformers-6", "paddlenlp"),
]


def write(library, folder, first, count):
    """The libraries that run on torch share one copy of it, and each brings its other packages."""
    python = ENVIRONMENTS / ("paddle" if library == "paddlenlp" else "torch") / "bin/python"
    settings = {
        "PYTHONPATH": str(ENVIRONMENTS / library),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        "TQDM_DISABLE": "1",
    }
    command = [python, "-W", "ignore", "-m", "tests.sources.write", library, folder, str(first), str(count)]
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)


def freeze(cases):
    """One archive, since the cases share most of their bytes."""
    with tempfile.TemporaryDirectory() as earlier:
        if FROZEN.exists():
            shutil.unpack_archive(FROZEN, earlier, filter="data")
        with tarfile.open(FROZEN, "w:xz") as archive:
            for name, case in sorted(
                {case.name: case for case in (*Path(earlier).iterdir(), *cases)}.items()
            ):
                archive.add(case, name, filter=lambda entry: entry.replace(mtime=0, deep=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", default=LIBRARIES)
    parser.add_argument("--first", type=int, default=random.randrange(10**9), help="the first seed")
    parser.add_argument("--count", type=int, default=60, help="cases for each library")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/sources", help="where cases are kept")
    parser.add_argument("--again", action="store_true", help="judge the cases that are there; write none")
    parser.add_argument("--freeze", nargs="+", metavar="CASE", help="add these cases to what CI replays")
    options = parser.parse_args()
    if options.freeze:
        return freeze([options.folder / name for name in options.freeze])
    counts = {}
    for library in options.libraries:
        if not options.again:
            write(library, options.folder.resolve(), options.first, options.count)
        counts[library] = Counter()
        cases = (options.folder / f"{library}-{options.first + number}" for number in range(options.count))
        for case in filter(Path.exists, cases):
            with tempfile.TemporaryDirectory() as work:
                kind, detail = judge(case, Path(work))
            counts[library][kind] += 1
            if kind != "matched":
                print(f"{case.name}: {kind}: {detail}", flush=True)
    print(f"\nSeeds {options.first} to {options.first + options.count - 1}:")
    for library, count in counts.items():
        kinds = ("matched", "refused", "silently different", "failed")
        print(f"  {library}: {', '.join(f'{count[kind]} {kind}' for kind in kinds)}")
    # Refusing everything would be no pass, and neither would a library that wrote few cases.
    return any(
        count["silently different"] or count["failed"] or count["matched"] < options.count // 3
        for count in counts.values()
    )


if __name__ == "__main__":
    sys.exit(main())
