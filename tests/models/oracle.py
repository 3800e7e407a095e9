"""Compares a model with the outputs that oracles/make.py stored."""

from pathlib import Path

import numpy as np

from steps.onnx.session import open_session, run_session
from tests.checkpoints import errors
from tests.project import ROOT

TOLERANCE = 1e-4
MEAN_COSINE, LEAST_COSINE = 0.998, 0.99
SEVEN_STEPS = [
    "load",
    "patch_config",
    "export",
    "fuse_transformer",
    "attach_tokenizer",
    "quantize",
    "validate",
]


def oracle(name):
    with np.load(Path(__file__).with_name("oracles") / f"{name}.npz") as file:
        return dict(file)


def relative_error(path, name):
    """The largest error of the model in `path` on real tokens, as a share of its output's largest value."""
    stored, session = oracle(name), open_session(path, extensions=True)
    feeds = {spec.name: stored[spec.name] for spec in session.get_inputs()}
    feeds = {key: feed.astype(object) if feed.dtype.kind == "U" else feed for key, feed in feeds.items()}
    outputs = {
        key: output[:, :, :: stored["stride"]] if output.ndim == 3 else output
        for key, output in run_session(session, feeds).items()
        if output.dtype == np.float32
    }
    return max(error / float(np.abs(stored[key]).max()) for key, error in errors(outputs, stored).items())


def assert_keeps_embeddings(session, stored):
    found = run_session(session, {"text": stored["text"].astype(object)})["embedding"]
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(stored["embedding"], axis=1)
    cosines = (found * stored["embedding"]).sum(axis=1) / lengths
    print("mean and least cosine", cosines.mean(), cosines.min())
    assert cosines.mean() >= MEAN_COSINE
    assert cosines.min() >= LEAST_COSINE


def check_recipe(project, recipe, name, *arguments):
    """Runs all seven steps. Compares two fp32 models with the oracle: as exported, and fused, from text."""
    stems = "{model: validate, exported: export, from-text: attach_tokenizer}"
    project.write(
        "recipe.yaml", f"version: 1\nname: checked\nextends: {ROOT}/recipes/{recipe}.yaml\nrelease: {stems}\n"
    )
    ran = project.run("recipe.yaml", *arguments)
    assert ran.statuses == dict.fromkeys(SEVEN_STEPS, "built")
    found = {
        stem: relative_error(project / f"dist/checked/{stem}.onnx", name)
        for stem in ("exported", "from-text")
    }
    print(name, found)
    assert all(error <= TOLERANCE for error in found.values()), found
    return ran
