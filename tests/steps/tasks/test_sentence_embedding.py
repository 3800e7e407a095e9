"""The layers after the pooling, and the embedding's width and type."""

import numpy as np
import pytest

from engine import StepError
from steps.measure.compare import comparable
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
from tests.checkpoints import HF, PADDLENLP, exported, run_model


def embedded(work, **options):
    return answered(attached(work, exported(work, AROUND / "prompts", **options)), "prompts")["embedding"]


def test_residual_and_norm_layers_after_the_last_token_on_either_side(tmp_path):
    plain, wanted = exported(tmp_path, AROUND / "layers"), stored("layers")
    left = {name.removeprefix("left_"): array for name, array in wanted.items()}
    for model in (plain, fused(tmp_path, plain)):
        assert_matches(answered(attached(tmp_path, model), "layers")["embedding"], wanted["embedding"])
        assert_matches(run_model(model, left)["embedding"], wanted["left"])


def test_a_cut_embedding_is_normalised_again(tmp_path):
    assert_matches(embedded(tmp_path, truncate_dim=8), stored("prompts")["cut"])


def test_rounded_embeddings(tmp_path):
    binary, int8 = (embedded(tmp_path, output_precision=precision) for precision in ("binary", "int8"))
    assert binary.dtype == int8.dtype == np.int8
    np.testing.assert_array_equal(binary, stored("prompts")["binary"])
    assert np.abs(int8 - 127 * stored("prompts")["default"]).max() <= 0.501


def test_a_paddle_checkpoint_is_rounded_too(tmp_path):
    model = exported(tmp_path, PADDLENLP["bert-model"], task="sentence-embedding", output_precision="binary")
    assert model.info.outputs[0].dtype == "int8"


def test_a_rounded_embedding_passes_in_int8(tmp_path):
    model = in_int8(tmp_path, exported(tmp_path, AROUND / "prompts", output_precision="int8"))
    assert failed_gates(tmp_path, attached(tmp_path, model)) == []


def test_the_library_is_cut_and_rounded_alike(tmp_path):
    model = exported(tmp_path, AROUND / "prompts", truncate_dim=8, output_precision="int8")
    assert failed_gates(tmp_path, attached(tmp_path, model), reference=library()) == []


def test_bits_are_compared_by_the_angle_that_they_stand_for():
    first, noise = np.random.default_rng(0).standard_normal((2, 80_000))
    packed = [(np.packbits(each > 0) - 128).astype(np.int8) for each in (first, 0.96 * first + 0.28 * noise)]
    assert np.dot(*comparable(*packed, "binary")) == pytest.approx(0.96, abs=0.003)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (AROUND / "prompts", {"truncate_dim": 17}, "the embedding has 16 values"),
        (AROUND / "prompts", {"truncate_dim": 12, "output_precision": "binary"}, "do not fill whole bytes"),
        (AROUND / "layers", {"output_precision": "int8"}, "not normalised"),
        (HF["bert-sequence"], {"truncate_dim": 2}, "applies to sentence embeddings"),
    ],
)
def test_mistakes_are_named(source, options, message, tmp_path):
    with pytest.raises(StepError, match=message):
        exported(tmp_path, source, **options)
