from pathlib import Path

import numpy as np

from engine.testing import run_step
from steps.common.graph.session import open_session, run_session
from steps.export import export
from steps.load import load

FIXTURES = Path(__file__).parents[2] / "fixtures"


def exported(folder, source, loading=None, **options):
    loaded = run_step(load, folder, source=source, **(loading or {})).artifact
    return run_step(export, folder, loaded, **options)


def run(model, feeds):
    return run_session(open_session(model.path), feeds)


def expected_of(fixture):
    return dict(np.load(FIXTURES / fixture / "expected.npz"))


def shapes(specs):
    return {spec.name: spec.shape for spec in specs}


def roles(specs):
    return [spec.role for spec in specs]
