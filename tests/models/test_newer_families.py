"""A decoder and T5's encoder with real weights, against transformers, on texts not used to calibrate."""

import json

import pytest

from steps.onnx.session import open_session
from steps.targets import library_name, this_machine
from tests.models.oracle import assert_keeps_embeddings, check_recipe, oracle
from tests.project import ROOT

pytestmark = pytest.mark.models


@pytest.mark.parametrize("name", ["smollm2", "t5-small"])
def test_int8_keeps_the_embeddings_portable_and_compiled(name, project):
    stored = oracle(name)
    calibration = (ROOT / "steps/samples/texts/calibration.txt").read_text("utf-8").splitlines()
    assert set(stored["text"]).isdisjoint(calibration)
    check_recipe(project, name, name)
    steps, release = [{"uses": "compile", "from": "quantize"}], {"model": "compile"}
    project.write(
        "native.yaml",
        json.dumps({"name": "native", "extends": "recipe.yaml", "steps": steps, "release": release}),
    )
    project.run("native.yaml")
    for release, library in (
        ("checked", None),
        ("native", project / "dist/native" / library_name(this_machine())),
    ):
        session = open_session(project / f"dist/{release}/model.onnx", extensions=True, library=library)
        assert_keeps_embeddings(session, stored)
