"""A task is one file."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import onnx

import steps
from steps.artifacts import Task
from steps.tasks import all_tasks
from tests.steps.validate.toys import VOCABULARY, lookup, noise

ENGINE = Path(sys.executable).with_name("engine")
NEW_TASK = """
from steps.tasks.parts.decisions import Decider
from steps.tasks.parts.task import Task

TASK = Task(
    outputs=("logits",),
    recognises=lambda shapes, _: shapes.get("logits") == ["batch", 5],
    precedence=100,
    decode=lambda _, row: {"stars": int(row.outputs["logits"].argmax()) + 1},
    show=lambda _, answer: ["*" * answer["stars"]],
    decider=lambda seen: Decider("star agreement", "choice", seen.outputs("logits"), lambda row: row[None]),
)
"""


def output(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_a_new_file_is_listed_recognised_validated_and_decoded(tmp_path, monkeypatch):
    """The copy of `steps` comes first on the path."""
    shutil.copytree(Path(steps.__file__).parent, tmp_path / "code" / "steps")
    (tmp_path / "code" / "steps" / "tasks" / "star_rating.py").write_text(NEW_TASK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "code"))
    monkeypatch.setenv("ENGINE_CACHE_DIR", str(tmp_path / "cache"))
    table = noise(5)
    table[:, 2] += 100
    onnx.save(lookup("text-classification", table), tmp_path / "toy.onnx")
    loading = {"uses": "load", "with": {"source": "toy.onnx", "tokenizer": str(VOCABULARY)}}
    recipe = {"version": 1, "name": "stars", "steps": [loading, {"uses": "validate"}]}
    (tmp_path / "stars.yaml").write_text(json.dumps(recipe))

    assert "star-rating" in output(tmp_path, ENGINE, "steps", "export")
    assert "star agreement" in output(tmp_path, ENGINE, "run", "stars.yaml")
    [manifest] = tmp_path.glob("*/stars/manifest.json")
    assert output(tmp_path, ENGINE, "infer", manifest.parent, "good").split() == ["1.", "good", "***"]


def test_the_names_are_known_without_importing_a_task(tmp_path):
    code = "import sys, steps.artifacts, steps.tasks; print(*sys.modules)"
    assert not re.search(r"\bnumpy\b|steps\.tasks\.", output(tmp_path, sys.executable, "-c", code))
    assert set(get_args(Task)) == set(all_tasks()) > {"fill-mask", "sentence-embedding"}
