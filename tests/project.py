"""A user's folder, driven through the installed command."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
ENGINE = str(Path(sys.executable).with_name("engine"))


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def steps(self):
        """The first build's steps by id."""
        return {step["id"]: step for step in self.json["builds"][0]["steps"]}

    @property
    def statuses(self):
        return {id: step["status"] for id, step in self.steps.items()}


class Project:
    def __init__(self, folder, **environment):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.cache = folder / ".cache"
        self.journal_path = folder / ".toy" / "journal"
        self.journal_path.parent.mkdir(exist_ok=True)
        self.journal_path.touch()
        self.environment = os.environ | {
            "ENGINE_CACHE_DIR": str(self.cache),
            "TOY_JOURNAL": str(self.journal_path),
        }
        self.environment |= environment

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def toy_recipe(self, text, name="toy.yaml"):
        """A recipe that can use the steps of data/toys.py. `plugins` comes last, so lines count from 1."""
        shutil.copy(ROOT / "tests/engine/data/toys.py", self.folder)
        plugin = os.path.relpath(self / "toys.py", (self / name).parent)
        return self.write(name, f"{textwrap.dedent(text).rstrip()}\nplugins: [{plugin}]\n")

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        command = [ENGINE, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes | options)

    def engine(self, *arguments, status=0, input="", **options):
        return finish(self.start(*arguments, stdin=subprocess.PIPE, **options), status, input)

    def run(self, *arguments, status=0):
        return self.engine("run", *(arguments or ["toy.yaml"]), "--json", status=status)

    def journal(self):
        """What the toy steps recorded since the last call."""
        lines = self.journal_path.read_text().splitlines()
        self.journal_path.write_text("")
        return lines

    def record(self, event):
        with self.journal_path.open("a") as journal:
            journal.write(f"{event}\n")

    def wait_for_pids(self):
        """Those of a napping step, of its child, and of its parent."""
        found = wait_until(
            lambda: [x for x in self.journal_path.read_text().splitlines() if x.startswith("pids")]
        )
        return [int(pid) for pid in found[0].split()[1:]]

    def released(self, name="toy", file="model.txt"):
        return (self.folder / "dist" / name / file).read_text()


def finish(process, status=0, input=None):
    try:
        stdout, stderr = process.communicate(input, timeout=1200)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    assert status is None or process.returncode == status, stderr
    return Ran(process.returncode, stdout, stderr)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return answer


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
