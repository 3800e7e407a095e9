"""Writes cases, in a library's own environment: `python -m tests.sources.write LIBRARY FOLDER FIRST COUNT`.

A case is a saved `model/`, a case.json with the settings and texts, and the outputs in expected.npz. The
library loads the model again before it answers, and takes one row at a time, so nothing is padded.
"""

import zlib  # noqa: F401  # isort: skip. With Paddle 2.6, a later first import of zlib crashes.

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from tests.sources.material import Dice, thinned


def write_case(save, folder, dice):
    settings = {}
    pairs, answer = save(folder / "model", dice, settings)
    feed = dice.feed(pairs)
    rows = [answer(*row) for row in zip(*feed.values(), strict=True)]
    arrays = {f"{name}/{i}": thinned(np.asarray(row[name])) for i, row in enumerate(rows) for name in row}
    np.savez_compressed(folder / "expected.npz", **arrays)
    (folder / "case.json").write_text(json.dumps({"settings": settings, "feed": feed}, default=repr))


def main(library, root, first, count):
    save = import_module(f"tests.sources.with_{library.rstrip('-0123456789').replace('-', '_')}").save
    for seed in range(int(first), int(first) + int(count)):
        folder = Path(root) / f"{library}-{seed}"
        shutil.rmtree(folder, ignore_errors=True)
        try:
            write_case(save, folder, Dice(folder.name))
        except Exception as error:  # Not every mix of settings is one that the library can run.
            print(f"{folder.name} is left out: {error!r:.200}")
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
