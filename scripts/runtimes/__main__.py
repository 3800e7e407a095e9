"""Writes steps/target_runtime/runtimes.json by asking each release of onnxruntime what it has.

    .venv/bin/python -m scripts.runtimes FOLDER

FOLDER keeps the wheels between runs (1 GB). It needs Linux x86-64 and Python 3.11.
To add a release, list it below. If it has a new opset, `_last_change` in lacks.py must say what that changed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from scripts.runtimes import trials
from scripts.runtimes.forms import read_forms
from scripts.runtimes.trials import Trial
from steps.onnx.builder import CONTRIB
from steps.target_runtime.versions import TABLE, minor

# The first wheel of each minor release. 1.15 cannot list its operators.
RUNTIMES = [f"1.{number}.{1 if number == 24 else 0}" for number in range(16, 33)]
EXTENSIONS = [f"0.{number}.0" for number in range(9, 16)]
NUMPY = "1.26.4"  # Releases before 1.19 cannot import NumPy 2.


def main(wheels: Path) -> None:
    limits, behaviours = trials.limits(), trials.behaviours()
    runtimes, outputs = {}, {}
    operators: dict[str, dict[str, Any]] = {}
    for release in RUNTIMES:
        print("onnxruntime", release, file=sys.stderr)
        version, answer = minor(release), _ask(wheels, release, limits | behaviours)
        runtimes[version] = trials.highest(answer["outputs"])
        outputs[version] = answer["outputs"]
        _record_changes(operators, version, read_forms(answer["schemas"], answer["kernels"]))
    table: dict[str, dict[str, Any]] = {
        "runtimes": runtimes,
        "behaviours": {name: _first_right(outputs, name) for name in behaviours},
        "extensions": _survey_extensions(wheels),
        "operators": {
            name: history
            for name, history in sorted(operators.items())
            if not name.startswith(CONTRIB) or any(form and form["kernels"] for form in history.values())
        },
    }
    TABLE.write_text(_one_entry_a_line(table), encoding="utf-8")


def _survey_extensions(wheels: Path) -> dict[str, str]:
    """The first release in which each operator serves in real tokenizer graphs, on the oldest runtime."""
    with tempfile.TemporaryDirectory() as folder:
        tokenizers, operators = trials.tokenizers(Path(folder))
        outputs = {minor(each): _ask(wheels, RUNTIMES[0], tokenizers, each)["outputs"] for each in EXTENSIONS}
    order = list(outputs)
    return {
        operator: max((_first_right(outputs, name) for name in names), key=order.index)
        for operator, names in sorted(operators.items())
    }


def _ask(wheels: Path, release: str, jobs: dict[str, Trial], extensions: str | None = None) -> Any:
    path = [_install(wheels, "onnxruntime", release), _install(wheels, "numpy", NUMPY)]
    command = [sys.executable, "-S", "-P", str(Path(__file__).with_name("inside.py"))]
    if extensions:
        command += map(str, _install(wheels, "onnxruntime-extensions", extensions).glob("*/_extensions*.so"))
    environment = {"PYTHONPATH": os.pathsep.join(map(str, path)), "ORT_DISABLE_TELEMETRY": "1"}
    return json.loads(subprocess.check_output(command, input=json.dumps(jobs).encode(), env=environment))


def _install(wheels: Path, package: str, release: str) -> Path:
    folder = wheels / f"{package}-{release}"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", folder, f"{package}=={release}"], check=True)
    return folder


def _record_changes(operators: dict[str, dict[str, Any]], version: str, forms: dict[str, Any]) -> None:
    for name in operators.keys() | forms.keys():
        history = operators.setdefault(name, {})
        if forms.get(name) != next(reversed(history.values()), None):
            history[version] = forms.get(name)


def _first_right(outputs: dict[str, Any], trial: str) -> str:
    """The version from which on every one answers as the newest does."""
    first, *older = reversed(outputs)
    wanted = outputs[first][trial]
    assert wanted is not None, f"{trial} fails in {first}"
    for version in older:
        given = outputs[version][trial]
        if given is None or len(given) != len(wanted) or not np.allclose(given, wanted, rtol=0, atol=1e-4):
            break
        first = version
    return first


def _one_entry_a_line(table: dict[str, dict[str, Any]]) -> str:
    compact = json.JSONEncoder(separators=(",", ":")).encode
    sections = []
    for title, entries in table.items():
        lines = (f'"{name}":{compact(entry)}' for name, entry in entries.items())
        sections.append(f'"{title}":{{\n' + ",\n".join(lines) + "\n}")
    return '{"version":1,\n' + ",\n".join(sections) + "}\n"


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
