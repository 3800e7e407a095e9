"""Trained search models, against sentence-transformers."""

import numpy as np
import pytest

from tests.around import assert_matches, attached, failed_gates, in_int8
from tests.checkpoints import exported
from tests.models.oracle import oracle
from tests.project import ROOT
from tests.tokenizing import open_text_model

pytestmark = pytest.mark.models


def test_e5_releases_a_query_model_and_a_passage_model(project, tmp_path):
    project.run(ROOT / "recipes/e5-small-v2.yaml")
    exact, wanted = exported(tmp_path, "hf:intfloat/e5-small-v2"), oracle("search")
    for side in ("query", "passage"):
        texts = wanted[f"{side}_text"].tolist()
        in_fp32 = open_text_model(attached(tmp_path, exact, prompt=f"{side}: ").path)(texts)["embedding"]
        assert_matches(in_fp32, wanted[side])
        released = open_text_model(project / f"dist/e5-small-v2/{side}.onnx")(texts)["embedding"]
        cosines = (released * wanted[side]).sum(axis=1)
        print(side, np.abs(in_fp32 - wanted[side]).max() / np.abs(wanted[side]).max(), cosines)
        assert cosines.mean() >= 0.998
        assert cosines.min() >= 0.99


def test_a_reranker_scores_as_predict_does(tmp_path):
    model = attached(tmp_path, exported(tmp_path, "hf:cross-encoder/ms-marco-MiniLM-L6-v2", task="reranking"))
    wanted = oracle("search")
    found = open_text_model(model.path)(wanted["query_text"].tolist(), wanted["passage_text"].tolist())
    assert_matches(found["scores"], wanted["scores"])
    assert failed_gates(tmp_path, in_int8(tmp_path, model)) == []
