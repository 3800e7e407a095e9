"""Runs programs in the environments that `make test-consumers` installs."""

import os
import subprocess

from tests.project import ROOT

ENVIRONMENTS = ROOT / ".venv-consumers"
OFFLINE = {"HF_HUB_OFFLINE": "1", "TQDM_DISABLE": "1"}


def python_of(name):
    return ENVIRONMENTS / name / "bin/python"


def call(*command, status=0, cwd=None, input=None, **settings):
    ran = subprocess.run(
        command, cwd=cwd, env=os.environ | OFFLINE | settings, input=input, capture_output=True, text=True
    )
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran.stdout
