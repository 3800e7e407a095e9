"""Runs a description on the native back end, in onnxruntime."""

import ctypes
import os
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import onnx_ir as ir
import pytest

from steps.artifacts import TensorSpec
from steps.backends.shared.lower import lower
from steps.kernels.build import PATHS, build_library
from steps.onnx.description import whole
from steps.onnx.session import open_session, run_session
from steps.targets import this_machine

EVERY_PATH = list(PATHS[this_machine()])
TOKENS = [
    TensorSpec(name=n, dtype="int64", shape=["batch", "sequence"]) for n in ("input_ids", "attention_mask")
]
_FOLDER = tempfile.TemporaryDirectory()


@cache
def library():
    return build_library(this_machine(), Path(_FOLDER.name, "kernels.so"))


def forcing(path):
    return mock.patch.dict(os.environ, ENGINE_KERNELS=path)


def chosen_path():
    function = ctypes.CDLL(library()).engine_kernels_path
    function.restype = ctypes.c_char_p
    return (name := function()) and name.decode()


def need(path):
    with forcing(path):
        if chosen_path() != path:
            pytest.skip(f"this CPU cannot run {path}")


def native_graph(encoder, plan, inputs=TOKENS):
    return ir.to_proto(lower(whole(encoder, inputs, 17), "native", plan).model)


def runner(proto, path="", threads=1):
    with forcing(path):
        session = open_session(proto.SerializeToString(), library=library(), threads=threads, quiet=True)
    return lambda feeds: run_session(session, {each.name: feeds[each.name] for each in session.get_inputs()})


def real_rows(states, feeds):
    real = feeds["attention_mask"] != 0
    return states[real if states.ndim == 3 else real[:, 0]]


def error(actual, expected):
    """The greatest, as a share of the greatest value."""
    return np.abs(actual - expected).max() / np.abs(expected).max()
