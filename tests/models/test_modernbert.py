"""ModernBERT-base in fp32, against transformers."""

import json

import pytest

from tests.models.oracle import TOLERANCE, relative_error

pytestmark = pytest.mark.models
SOURCE = "hf:answerdotai/ModernBERT-base"


def test_every_layout_on_rows_shorter_and_longer_than_the_window(project):
    steps = [
        {"uses": "load", "with": {"source": SOURCE}},
        {"uses": "export", "with": {"task": "feature-extraction"}},
        {"id": "packed", "uses": "fuse_transformer"},
        {"id": "standard", "uses": "fuse_transformer", "from": "export", "with": {"layout": "standard"}},
    ]
    release = {"plain": "export", "packed": "packed", "standard": "standard"}
    project.write("layouts.yaml", json.dumps({"steps": steps, "release": release}))
    project.run("layouts.yaml")
    found = {
        stem: relative_error(project / f"dist/layouts/{stem}.onnx", "modernbert-base-tokens")
        for stem in release
    }
    print(found)
    assert max(found.values()) <= TOLERANCE, found
