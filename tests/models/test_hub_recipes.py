"""The hub models in recipes/, against transformers and sentence-transformers."""

import json

import pytest

from tests.checkpoints import exported
from tests.models.oracle import TOLERANCE, check_recipe, relative_error

LABELS = {
    "mpnet": None,
    "distilbert-sst2": ["NEGATIVE", "POSITIVE"],
    "distilbert-squad": None,
    "bert-ner": ["O", "B-MISC", "I-MISC", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC"],
    "ms-marco-reranker": ["LABEL_0"],
    "roberta-base": None,
    "xlm-roberta-base": None,
    "modernbert-base": None,
}


def test_minilm_answers_as_sentence_transformers(tmp_path):
    model = exported(tmp_path, "hf:sentence-transformers/all-MiniLM-L6-v2")
    assert relative_error(model.path, "minilm") <= TOLERANCE


@pytest.mark.models
@pytest.mark.parametrize("name", LABELS)
def test_recipe(name, project):
    ran = check_recipe(project, name, name)
    fusion = ran.steps["fuse_transformer"]["details"]
    assert fusion["layers_fused"] == ran.steps["load"]["details"]["layers"]
    manifest = json.loads((project / "dist/checked/manifest.json").read_text())
    assert manifest["models"]["model"]["labels"] == LABELS[name]
