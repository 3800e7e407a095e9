"""Runs programs in the environments that `make test-consumers` installs."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

from tests.project import ROOT

ENVIRONMENTS = ROOT / ".venv-consumers"
PROGRAMS = Path(__file__).with_name("programs")
TORCH = os.environ.get("ENGINE_TEST_TORCH_PYTHON", ROOT / ".venv-sources/torch/bin/python")
# Every consumer loads from a local folder.
SETTINGS = {"HF_HUB_OFFLINE": "1", "TQDM_DISABLE": "1", "NODE_PATH": str(ENVIRONMENTS / "node/node_modules")}
HUB_CONSUMERS = ("sentence-transformers", "optimum", "transformers.js", "fastembed")


def python_of(name):
    return ENVIRONMENTS / name / "bin/python"


def call(*command, status=0, cwd=None, input=None, **settings):
    ran = subprocess.run(
        command, cwd=cwd, env=os.environ | SETTINGS | settings, input=input, capture_output=True, text=True
    )
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran.stdout


def ask(library, jobs):
    """Each job has a `folder`, `texts`, the outputs to `keep`, and perhaps `pairs`."""
    commands = {
        "transformers.js": ["node", PROGRAMS / "with_transformers_js.cjs"],
        "fastembed": [python_of("fastembed"), PROGRAMS / "with_fastembed.py"],
        "opensearch": [python_of("opensearch"), PROGRAMS / "with_opensearchs_libraries.py"],
    }
    settings = {} if library in commands else {"PYTHONPATH": str(ENVIRONMENTS / "optimum")}
    given = json.dumps([{"library": library, "keep": ["embedding"], **job} for job in jobs], default=str)
    printed = call(*commands.get(library, [TORCH, PROGRAMS / "with_torch.py"]), input=given, **settings)
    return [
        {name: np.array(rows) for name, rows in each.items()} for each in json.loads(printed.splitlines()[-1])
    ]
