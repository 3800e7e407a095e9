import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.project import ROOT

SCHEMA = json.loads((ROOT / "schemas/recipe.schema.json").read_text(encoding="utf-8"))


def complaints(text):
    return list(Draft202012Validator(SCHEMA).iter_errors(yaml.safe_load(text)))


@pytest.mark.parametrize("recipe", sorted((ROOT / "recipes").glob("*.yaml")), ids=lambda path: path.name)
def test_an_editor_accepts_our_recipes(recipe):
    Draft202012Validator.check_schema(SCHEMA)
    assert complaints(recipe.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    "text",
    [
        "name: 2026",
        "steps: [{uses: target_runtime, with: {onnxruntime: 1.17}}]",
        "steps: [{uses: load, with: {source: 'hf:a/b', revision: 1234567}}]",
    ],
)
def test_an_editor_accepts_a_number_where_a_run_reads_it_as_text(text):
    assert complaints(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "stpes: []",
        "steps: [{uses: load, wiht: {}}]",
        "steps: [{uses: quantize, with: {calibraton: a.txt}}]",
        "steps: [{uses: quantize, with: {precision: int7}}]",
        "steps: [{uses: quantize, with: {precision: 8}}]",
    ],
)
def test_an_editor_marks_mistakes(text):
    assert complaints(text)
