"""Tiny graphs as artifacts, and token batches to run them on."""

import tempfile
from pathlib import Path

import numpy as np
import onnx_ir as ir

from engine.testing import run_step
from steps.artifacts import ModelInfo
from steps.fuse_transformer import fuse_transformer
from steps.onnx.session import open_session, run_session
from steps.onnx.store import write_model

GRAPHS = Path(__file__).parents[2] / "fixtures" / "graphs"
ENCODERS = sorted(path.stem for path in GRAPHS.glob("encoders/*.onnx"))
MASKS = {
    "one token": ["1"],
    "right padding": ["1111111111", "1111000000", "1000000000"],
    "left padding": ["0001111111", "1111111111", "0000000001"],
    "holes": ["1011001101", "1100000011"],
    "an empty row": ["1111111100", "0000000000", "1111111111"],
    "only padding": ["0000", "0000"],
}


def load_graph(name):
    (path,) = GRAPHS.glob(f"*/{name}.onnx")
    return ir.load(path)


def artifact(graph, folder, **info):
    graph = load_graph(graph) if isinstance(graph, str) else graph
    info = ModelInfo(step="load", inputs=[], outputs=[], **info)
    return write_model(graph, info, Path(tempfile.mkdtemp(dir=folder)))


def fuse(source, folder, **options):
    return run_step(fuse_transformer, folder, source, **options)


def runner(model):
    session = open_session(model.path, threads=1)
    return lambda feeds: run_session(session, feeds)


def flags(rows):
    return np.array([[flag == "1" for flag in row] for row in rows])


def feeds(model, real, pad_id=0):
    """Ids that every fixture's vocabulary holds, under each input's name, type and rank."""
    random = np.random.default_rng(1)
    by_word = {
        "mask": real,
        "pos": np.maximum(real.cumsum(axis=1) - 1, 0),
        "task": np.full(real.shape, 2),
        "type": random.integers(0, 2, real.shape),
        "sent": random.integers(0, 2, real.shape),
        "": np.where(real, random.integers(3, 50, real.shape), pad_id),
    }
    result = {}
    for spec in model.info.inputs:
        array = next(array for word, array in by_word.items() if word in spec.name)
        result[spec.name] = array.reshape(*real.shape, *spec.shape[2:]).astype(spec.dtype)
    return result


def assert_same(expected, actual, real, atol=2e-5, rows=None):
    """Compare real tokens, and for other outputs `rows`: by default, those that have any."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        assert actual[name].shape == wanted.shape
        assert np.isfinite(actual[name]).all()
        chosen = real if wanted.shape[:2] == real.shape else real.any(axis=1) if rows is None else rows
        np.testing.assert_allclose(actual[name][chosen], wanted[chosen], atol=atol, rtol=0, err_msg=name)
