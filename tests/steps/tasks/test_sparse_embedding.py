"""SPLADE's weights, as sentence-transformers gives them."""

import shutil

import onnx
import pytest

from engine import StepError
from tests.around import (
    AROUND,
    answered,
    assert_matches,
    attached,
    failed_gates,
    fused,
    in_int8,
    library,
    stored,
)
from tests.checkpoints import HF, exported
from tests.sources.material import edit


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("splade"), AROUND / "splade")


def test_the_largest_weights(model, tmp_path):
    assert_matches(answered(attached(tmp_path, model), "splade")["embedding"], stored("splade")["embedding"])


def test_the_sums_of_two_logarithms(tmp_path):
    model = attached(tmp_path, fused(tmp_path, exported(tmp_path, AROUND / "splade-sum")))
    assert_matches(answered(model, "splade-sum")["embedding"], stored("splade-sum")["embedding"])


def test_a_masked_word_model_without_modules_gets_the_largest(tmp_path):
    model = attached(
        tmp_path, exported(tmp_path, HF["distilbert-mlm"], task="sparse-embedding"), max_length=40
    )
    assert_matches(answered(model, "splade")["embedding"], stored("splade")["embedding"])


def test_no_tensor_has_the_vocabulary_for_each_token(model):
    values = onnx.shape_inference.infer_shapes(onnx.load(model.path)).graph.value_info
    shapes = [[axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in values]
    widths = {shape[2] for shape in shapes if len(shape) == 3}
    assert 2 * model.info.encoder.hidden_size in widths
    assert max(widths) < model.info.encoder.vocab_size / 2


def test_it_passes_in_int8(model, tmp_path):
    assert failed_gates(tmp_path, in_int8(tmp_path, attached(tmp_path, model))) == []


def test_it_passes_against_its_library(model, tmp_path):
    assert failed_gates(tmp_path, attached(tmp_path, model, prompt="a "), reference=library()) == []


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (
            "config_sentence_transformers.json",
            lambda config: config | {"max_active_dims": 5},
            "max_active_dims",
        ),
        (
            "1_SpladePooling/config.json",
            lambda config: config | {"pooling_strategy": "mean"},
            "pooling_strategy",
        ),
        (
            "modules.json",
            lambda modules: [*modules, {"type": "sentence_transformers.SparseAutoEncoder"}],
            "SparseAutoEncoder module",
        ),
    ],
)
def test_what_is_not_reproduced_is_refused_by_name(file, change, message, tmp_path):
    source = shutil.copytree(AROUND / "splade", tmp_path / "model")
    edit(source / file, change)
    with pytest.raises(StepError, match=message):
        exported(tmp_path, source)
