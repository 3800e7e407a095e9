"""SetFit's head becomes a classifier."""

import shutil

import numpy as np
import pytest

from engine import StepError
from steps.tasks.parts.reading import softmax
from tests.around import AROUND, answered, assert_matches, attached, failed_gates, in_int8, library, stored
from tests.checkpoints import exported

SETFIT = AROUND / "setfit"
LABELS = {
    "three": ["low", "middle", "high"],
    "names": ["cat", "dog", "fox"],
    "binary": ["low", "high"],
    "one-against-rest": ["x", "y", "z"],
    "multi-label": ["low", "middle", "high"],
}


def with_head(work, name):
    folder = shutil.copytree(SETFIT, work / "model")
    shutil.copyfile(SETFIT / f"heads/{name}.pkl", folder / "model_head.pkl")
    return folder


@pytest.mark.parametrize("name", LABELS)
def test_the_probabilities_are_setfits(name, tmp_path):
    model = attached(tmp_path, exported(tmp_path, with_head(tmp_path, name)))
    logits, is_multi_label = answered(model, "setfit")["logits"], "multi" in model.info.problem_type
    assert_matches(1 / (1 + np.exp(-logits)) if is_multi_label else softmax(logits), stored("setfit")[name])
    assert model.info.labels == LABELS[name]


def test_it_passes_in_int8(tmp_path):
    assert failed_gates(tmp_path, in_int8(tmp_path, exported(tmp_path, with_head(tmp_path, "binary")))) == []


def test_it_passes_against_its_libraries(tmp_path):
    assert failed_gates(tmp_path, attached(tmp_path, exported(tmp_path, SETFIT)), reference=library()) == []


def test_another_kind_of_head_is_refused_by_name_and_leaves_the_embedding(tmp_path):
    source = with_head(tmp_path, "svc")
    with pytest.raises(StepError, match=r"model_head\.pkl has sklearn\.svm"):
        exported(tmp_path, source)
    assert exported(tmp_path, source, task="sentence-embedding").info.outputs[0].shape == ["batch", 16]
