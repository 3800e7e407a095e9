"""recipes/mpnet.yaml on hard texts, against sentence-transformers."""

import json

import numpy as np
import pytest

from tests.models.oracle import oracle
from tests.project import ROOT
from tests.tokenizing import open_text_model


@pytest.mark.models
def test_texts_give_the_embeddings_of_sentence_transformers(project):
    release = "release: {model: validate, fp32: attach_tokenizer}"
    project.write("recipe.yaml", f"version: 1\nname: mpnet\nextends: {ROOT}/recipes/mpnet.yaml\n{release}\n")
    project.run("recipe.yaml")
    stored = oracle("mpnet-hard-texts")
    texts = json.loads(stored["texts"].item())

    def embeddings(stem):
        run = open_text_model(project / f"dist/mpnet/{stem}.onnx")
        return np.concatenate([run(texts[i : i + 2])["embedding"] for i in range(0, len(texts), 2)])

    error = np.abs(embeddings("fp32") - stored["embedding"]).max()
    cosines = (embeddings("model") * stored["embedding"]).sum(axis=1)
    print(f"fp32 error {error:.1e}; int8 cosine {cosines.mean():.4f}, least {cosines.min():.4f}")
    assert error <= 1e-4
    assert cosines.min() >= 0.98
