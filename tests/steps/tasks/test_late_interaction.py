"""ColBERT's vectors, as PyLate and sentence-transformers give them."""

import shutil

import pytest
import yaml

from engine import StepError
from tests.around import AROUND, answered, assert_matches, attached, failed_gates, fused, in_int8, stored
from tests.checkpoints import HF, exported
from tests.sources.material import edit


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return exported(tmp_path_factory.mktemp("pylate"), AROUND / "pylate")


def assert_side(work, model, name, side, answer=None):
    found, wanted = answered(attached(work, model, prompt_name=side), name), stored(name)
    assert found["token_mask"].sum(axis=1).tolist() == wanted[f"{side}_counts"].tolist()
    assert_matches(found["token_embeddings"][found["token_mask"]], wanted[answer or side])
    assert not found["token_embeddings"][~found["token_mask"]].any()


@pytest.mark.parametrize("side", ["query", "document"])
def test_pylate(model, side, tmp_path):
    assert_side(tmp_path, model, "pylate", side)


@pytest.mark.parametrize("layout", ["packed", "standard"])
def test_no_token_attends_to_a_querys_filler_once_fused(model, layout, tmp_path):
    assert_side(tmp_path, fused(tmp_path, model, layout=layout), "pylate", "query")


def test_a_filler_that_is_attended_to(tmp_path):
    source = shutil.copytree(AROUND / "pylate", tmp_path / "model")
    edit(
        source / "config_sentence_transformers.json",
        lambda config: config | {"attend_to_expansion_tokens": True},
    )
    assert_side(tmp_path, exported(tmp_path, source), "pylate", "query", "attended")


def test_sentence_transformers(tmp_path):
    model = exported(tmp_path, AROUND / "multi-vector")
    for side in ("query", "document"):
        assert_side(tmp_path, model, "multi-vector", side)


def test_both_sides_pass_in_int8(model, tmp_path):
    int8 = in_int8(tmp_path, model)
    for side in ("query", "document"):
        assert failed_gates(tmp_path, attached(tmp_path, int8, prompt_name=side)) == []


def test_init_writes_both_sides(project):
    recipe = yaml.safe_load(project.engine("init", AROUND / "pylate").stdout)
    chosen = [step["with"] for step in recipe["steps"] if step["uses"] == "attach_tokenizer"]
    assert chosen == [{"prompt_name": side} for side in recipe["release"]] != []


def test_mistakes_are_named(model, tmp_path):
    with pytest.raises(StepError, match="either queries or documents"):
        attached(tmp_path, model, prompt_name="passage")
    with pytest.raises(StepError, match="`pairs` does not apply"):
        attached(tmp_path, model, pairs=True)
    with pytest.raises(StepError, match="neither PyLate nor"):
        exported(tmp_path, HF["sentence-dense"], task="late-interaction")
