import json

import numpy as np
import onnx
import pytest

from engine import StepError
from engine.testing import run_step
from steps.export import export
from steps.load import load
from steps.measure.reference import open_reference
from tests.steps.export.support import FIXTURES, expected_of, roles, run, shapes

EXPECTED = expected_of("ernie2_fluid")
FEEDS = {
    name: EXPECTED[key][..., 0].astype(np.int64)
    for name, key in [
        ("input_ids", "src_ids"),
        ("attention_mask", "input_mask"),
        ("token_type_ids", "sent_ids"),
    ]
}
REAL = FEEDS["attention_mask"] == 1


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return run_step(load, tmp_path_factory.mktemp("load"), source=FIXTURES / "ernie2_fluid").artifact


@pytest.fixture(scope="module")
def model(checkpoint, tmp_path_factory):
    return run_step(export, tmp_path_factory.mktemp("export"), checkpoint).artifact


def test_signature_is_the_documented_one(model):
    assert shapes(model.info.inputs) == {name: ["batch", "sequence"] for name in FEEDS}
    assert shapes(model.info.outputs) == {
        "last_hidden_state": ["batch", "sequence", 32],
        "pooler_output": ["batch", 32],
    }
    assert all(spec.role == spec.name for spec in model.info.inputs + model.info.outputs)
    assert model.info.opsets == {"ai.onnx": 17}
    assert (model.tokenizer_folder / "vocab.txt").exists()
    onnx.checker.check_model(model.path, full_check=True)


def test_model_and_reference_answer_as_paddle_1(model):
    for results in (run(model, FEEDS), open_reference(model)(FEEDS)):
        hidden = results["last_hidden_state"][REAL]
        np.testing.assert_allclose(hidden, EXPECTED["sequence_output_no_task"][REAL], atol=2e-5, rtol=0)
        np.testing.assert_allclose(
            results["pooler_output"], EXPECTED["pooled_output_no_task"], atol=2e-5, rtol=0
        )


def test_a_second_export_gives_the_same_bytes(checkpoint, model, tmp_path):
    assert run_step(export, tmp_path, checkpoint).artifact.path.read_bytes() == model.path.read_bytes()


def test_outputs_and_rename_keep_roles_and_the_reference(checkpoint, tmp_path):
    rename = {"input_ids": "ids", "pooler_output": "vector"}
    model = run_step(
        export, tmp_path, checkpoint, outputs=["pooler_output"], rename=rename, opset=11
    ).artifact
    assert [spec.name for spec in model.info.inputs] == ["ids", "attention_mask", "token_type_ids"]
    assert roles(model.info.inputs + model.info.outputs) == [*FEEDS, "pooler_output"]
    feeds = {rename.get(name, name): feed for name, feed in FEEDS.items()}
    # Later steps may narrow the inputs' type.
    narrow = {name: feed.astype(np.int32) for name, feed in feeds.items()}
    for results in (run(model, feeds), open_reference(model)(narrow)):
        assert list(results) == ["vector"]
        np.testing.assert_allclose(results["vector"], EXPECTED["pooled_output_no_task"], atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_spec": [{"name": "x", "shape": [1]}]}, "does not apply to an encoder checkpoint"),
        ({"roles": {"input_ids": "input_ids"}}, "does not apply to an encoder checkpoint"),
    ],
)
def test_options_of_other_sources_are_refused(checkpoint, tmp_path, options, message):
    with pytest.raises(StepError, match=message) as caught:
        run_step(export, tmp_path, checkpoint, **options)
    assert caught.value.option == next(iter(options))


def test_paddles_flags_do_not_reach_a_build(project):
    project.environment["FLAGS_enable_pir_api"] = "0"
    steps = [{"uses": "load", "with": {"source": str(FIXTURES / "ernie1_fluid")}}, {"uses": "export"}]
    project.write("flags.yaml", json.dumps({"version": 1, "steps": steps}))
    assert project.run("flags.yaml").statuses["export"] == "built"
