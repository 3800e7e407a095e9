"""int8 models from the hub, packaged by the installed command, against their sources in torch.

Run with -s to see the figures.
"""

import numpy as np
import pytest

from steps.samples import validation_texts
from tests.consumers.support import HUB_CONSUMERS, ask
from tests.hub import hub_folder
from tests.project import ROOT, Project

pytestmark = pytest.mark.consumers

RECIPE = """
name: packed
steps:
  - {uses: load, with: {source: "hf:${model}"}}
  - {uses: export, with: {task: "${task}"}}
  - uses: fuse_transformer
  - uses: quantize
  - {uses: target_runtime, with: {onnxruntime: "1.16"}}
  - uses: validate
  - {id: hub, uses: package, with: {layout: huggingface}}
  - {id: search, uses: package, from: validate, with: {layout: opensearch}}
release: {hub: hub, search: search}
"""
MINILM, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"


def build(folder, model, task):
    project = Project(folder)
    project.write("packed.yaml", RECIPE.replace("${model}", model).replace("${task}", task))
    project.run("packed.yaml")
    return project / "dist/packed"


def source_answers(model, **job):
    folder = hub_folder(model, "*.json", "*.txt", "model.safetensors")
    return ask("sentence-transformers", [{"folder": folder, "backend": "torch", **job}])[0]


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    release = build(tmp_path_factory.mktemp("minilm"), MINILM, "sentence-embedding")
    return release, source_answers(MINILM, texts=validation_texts())["embedding"]


@pytest.mark.parametrize("library", [*HUB_CONSUMERS, "opensearch"])
def test_minilm_is_within_a_cosine_of_099_of_its_source(minilm, library):
    release, wanted = minilm
    folder = release / ("search" if library == "opensearch" else "hub")
    given = ask(library, [{"folder": folder, "texts": validation_texts()}])[0]["embedding"]
    np.testing.assert_allclose(np.linalg.norm(given, axis=1), 1, atol=1e-4)
    cosines = (given * wanted).sum(axis=1)
    print(f"{library}: lowest cosine {cosines.min():.4f}, mean {cosines.mean():.4f}")
    assert cosines.min() >= 0.99


def test_the_reranker_keeps_its_order(tmp_path):
    """Each of 20 questions ranks all the passages."""
    lines = (ROOT / "steps/samples/texts/validation-questions.tsv").read_text(encoding="utf-8").splitlines()
    questions, passages = zip(*(line.split("\t") for line in lines), strict=True)
    passages = list(dict.fromkeys(passages))  # Float noise would order the copies of one.
    job = {
        "texts": np.repeat(questions, len(passages)).tolist(),
        "pairs": passages * len(questions),
        "keep": ["scores"],
    }
    release = build(tmp_path, RERANKER, "text-classification")
    wanted = source_answers(RERANKER, **job)["scores"].reshape(len(questions), -1)
    for library, folder in (("sentence-transformers", "hub"), ("opensearch", "search")):
        [given] = ask(library, [{"folder": release / folder, **job}])[0].values()
        given = given.reshape(wanted.shape)
        margins, ours = (scores[:, :, None] - scores[:, None] for scores in (wanted, given))
        swapped = margins[(margins > 0) & (ours < 0)]
        print(
            f"{library}: {len(swapped)} of {(margins > 0).sum()} pairs swapped, the widest "
            f"{swapped.max(initial=0):.3f} apart; scores within {np.abs(given - wanted).max():.3f}"
        )
        assert (given.argmax(axis=1) == wanted.argmax(axis=1)).all()
        # Scores span about 20, and passages that answer nothing lie closer together than int8 resolves.
        assert swapped.max(initial=0) < 0.25
