"""The fixtures of what surrounds an encoder, and the ways to run them from raw text."""

import json
import os

import numpy as np
import pytest

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.quantize import quantize
from steps.validate import validate
from tests.checkpoints import FIXTURES
from tests.tokenizing import open_text_model

AROUND = FIXTURES / "around"
TOLERANCE = 1e-4
"""As a share of the largest value."""


def stored(name):
    with np.load(AROUND / name / "expected.npz") as file:
        return dict(file) | json.loads(file["feed"].item())


def attached(work, model, **options):
    return run_step(attach_tokenizer, work, model, **options).artifact


def fused(work, model, **options):
    return run_step(fuse_transformer, work, model, **options).artifact


def in_int8(work, model):
    return run_step(quantize, work, fused(work, model)).artifact


def answered(model, name):
    """Its outputs for the texts of the fixture `name`, as one padded batch."""
    feed = stored(name)
    return open_text_model(model.path)(feed["text"], feed["text_pair"] if model.info.text.pairs else None)


def assert_matches(found, wanted):
    assert found.shape == wanted.shape
    assert np.abs(found - wanted).max() <= TOLERANCE * np.abs(wanted).max()


def failed_gates(work, model, **options):
    return [gate.name for gate in run_step(validate, work, model, **options).findings.failed_gates]


def library(variable="ENGINE_TEST_TRANSFORMERS_PYTHON"):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return {"python": os.environ[variable]}
