from pathlib import Path

import numpy as np
import paddle
import pytest
from pydantic import ValidationError

from engine import StepError
from engine.testing import run_step
from steps.export.options import ExportOptions
from steps.measure.reference import open_reference
from steps.validate import validate
from tests.steps.export.support import FIXTURES, eager, exported, own_layer, roles, run, shapes

CODE = Path(__file__).with_name("own_layers.py")
IMAGE = [{"name": "image", "shape": ["batch", 3, None, -1]}]
ROWS = {name: {"name": name, "shape": ["batch", 3]} for name in ("x", "y", "unused")}
RANDOM = np.random.default_rng(1)
X, Y = RANDOM.random((2, 4, 3), np.float32)


def export_layer(folder, name, *, state=None, loading=None, **options):
    weights = folder / "weights.pdparams"
    paddle.save(own_layer(name).state_dict() if state is None else state, str(weights))
    return exported(folder, weights, {"layer": f"{CODE}:{name}", **(loading or {})}, **options)


@pytest.mark.parametrize("opset", range(11, 22))
def test_a_cnn_exports_at_each_opset(tmp_path, opset):
    model = export_layer(tmp_path, "Cnn", input_spec=IMAGE, opset=opset).artifact
    assert model.info.opsets == {"ai.onnx": opset}
    assert shapes(model.info.inputs + model.info.outputs) == {
        "image": ["batch", 3, "image_2", "image_3"],
        "output": ["batch", 5],
    }
    image = RANDOM.random((2, 3, 10, 6), np.float32)
    np.testing.assert_allclose(
        run(model, {"image": image})["output"], eager(own_layer("Cnn"), image), rtol=1e-5
    )


def test_outputs_prunes_the_graph_and_reports_dropped_inputs(tmp_path):
    outcome = export_layer(tmp_path, "Branches", input_spec=list(ROWS.values()), outputs=["plain"])
    assert list(shapes(outcome.artifact.info.inputs)) == ["x"]
    assert outcome.findings.details["dropped_inputs"] == ["y", "unused"]
    assert any("y, unused" in note for note in outcome.findings.notes)
    expected = eager(own_layer("Branches"), X, y=Y)["plain"]
    for results in (run(outcome.artifact, {"x": X}), open_reference(outcome.artifact)({"x": X})):
        assert list(results) == ["plain"]
        np.testing.assert_allclose(results["plain"], expected, rtol=1e-5)


def test_inputs_go_to_the_arguments_of_their_names(tmp_path):
    model = export_layer(tmp_path, "Branches", input_spec=[ROWS["y"], ROWS["x"]], outputs=[1, 0]).artifact
    assert list(shapes(model.info.inputs + model.info.outputs)) == ["y", "x", "both", "plain"]
    for name, result in run(model, {"x": X, "y": Y}).items():
        np.testing.assert_allclose(result, eager(own_layer("Branches"), X, y=Y)[name], rtol=1e-5)


def test_a_forward_that_takes_any_keywords_gets_the_inputs_by_name(tmp_path):
    model = export_layer(tmp_path, "Keywords", input_spec=[ROWS["y"], ROWS["x"]]).artifact
    np.testing.assert_array_equal(run(model, {"x": X, "y": Y})["output"], X - Y)


def test_control_flow_and_nested_results(tmp_path):
    model = export_layer(tmp_path, "Choice", input_spec=[ROWS["x"]]).artifact
    for x in (X, -X):
        doubled, (largest, _) = eager(own_layer("Choice"), x)
        results = run(model, {"x": x})
        np.testing.assert_allclose(results["output_0"], doubled, rtol=1e-5)
        np.testing.assert_array_equal(results["output_1_0"], largest)


def test_ops_that_paddle2onnx_misreads_come_out_right(tmp_path):
    model = export_layer(
        tmp_path, "Misread", input_spec=[{"name": "image", "shape": ["batch", 3, 4, 6]}]
    ).artifact
    image = RANDOM.normal(size=(2, 3, 4, 6)).astype(np.float32)
    results = run(model, {"image": image}).values()
    for result, expected in zip(results, eager(own_layer("Misread"), image), strict=True):
        np.testing.assert_allclose(result, expected, atol=2e-6, rtol=0)


def test_examples_give_types_and_shapes_and_roles_are_inferred(tmp_path):
    arrays = {"pieces": np.array([[5, 9, 0]]), "keep": np.array([[1, 1, 0]], np.int32)}
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    specs = [{"name": name, "example": tmp_path / f"{name}.npy"} for name in arrays]
    loading = {"tokenizer": FIXTURES / "ernie3_cls_pir/vocab.txt"}
    model = export_layer(tmp_path, "Tagger", input_spec=specs, loading=loading).artifact
    assert [(spec.dtype, spec.shape) for spec in model.info.inputs] == [
        ("int64", ["batch", "sequence"]),
        ("int32", ["batch", "sequence"]),
    ]
    assert roles(model.info.inputs + model.info.outputs) == ["input_ids", "attention_mask", "logits"]
    assert (model.info.task, model.info.encoder.max_length) == ("token-classification", None)


def test_height_and_width_are_told_apart(tmp_path):
    model = export_layer(tmp_path, "Turn", state={"unused": paddle.ones([1])}, input_spec=IMAGE).artifact
    assert shapes(model.info.outputs) == {"output": ["batch", 3, "image_3", "image_2"]}


def test_a_check_on_the_examples_alone_is_reported(tmp_path):
    np.save(tmp_path / "x.npy", RANDOM.random((2, 10), np.float32))
    specs = [{"name": "x", "shape": ["batch", "width"], "example": tmp_path / "x.npy"}]
    outcome = export_layer(tmp_path, "Patches", state={"unused": paddle.ones([1])}, input_spec=specs)
    assert any("checked on the examples alone" in note for note in outcome.findings.notes)


def test_the_same_bytes_whatever_the_process_built_before(tmp_path):
    options = {"input_spec": list(ROWS.values()), "outputs": ["plain", "both"]}
    first, second = (export_layer(tmp_path, "Branches", **options).artifact for _ in range(2))
    assert first.path.read_bytes() == second.path.read_bytes()


WARP = [{"name": "image", "shape": [1, 2, 4, 4]}, {"name": "grid", "shape": [1, 3, 3, 2]}]
TWO = [ROWS["x"], ROWS["y"]]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Branches", {"input_spec": TWO}, 'cannot convert the op "lgamma"'),
        ("Warp", {"input_spec": WARP, "opset": 13}, '"grid_sample" needs opset 16, not 13'),
        ("Moody", {"input_spec": [ROWS["x"]]}, "differs from the source's by 0.01 of its scale"),
        ("Squarish", {"input_spec": IMAGE}, r"differs from the source's .* for image \[2, 3, 32, 64\]"),
        ("Masked", {"input_spec": [ROWS["x"]]}, "differs from the source's by 0.01 of its scale"),
        ("Noisy", {"input_spec": [ROWS["x"]]}, 'another "output" each time'),
        ("Ruined", {"input_spec": [ROWS["x"]]}, 'only NaN or infinity for "output"'),
        ("Unlisted", {"input_spec": [ROWS["x"]]}, r"linear_1.[wb]_0, which is not in its state_dict"),
        ("Cnn", {}, "needs `input_spec`"),
        (
            "Cnn",
            {"input_spec": [{"name": "image", "shape": [1, 7]}]},
            r"^tracing .* failed at line \d+ \(return self.classes.*dimension",
        ),
        ("Cnn", {"input_spec": IMAGE, "pooling": "mean"}, "`pooling` does not apply to your own layer"),
        ("Cnn", {"input_spec": IMAGE, "task": "fill-mask"}, "no known task, not fill-mask"),
        ("Branches", {"input_spec": TWO, "outputs": ["plane"]}, r'no output "plane"\n.*plain \(0\)'),
        ("Branches", {"input_spec": TWO, "outputs": [0, "plain"]}, "chosen twice"),
        ("Branches", {"input_spec": TWO, "outputs": [1], "rename": {"x": "y"}}, 'named "y"'),
        ("Branches", {"input_spec": TWO, "outputs": [1], "rename": {"z": "w"}}, 'no input or output "z"'),
        ("Branches", {"input_spec": [ROWS["y"], {"name": "z", "shape": [1]}]}, '"y" has another position'),
    ],
)
def test_faults_are_named(tmp_path, name, options, message):
    with pytest.raises(StepError, match=message):
        export_layer(tmp_path, name, **options)


def test_weights_that_do_not_fit_are_listed(tmp_path):
    state = {"linear.weight": paddle.ones([2, 2]), "linear.b": paddle.ones([2])}
    with pytest.raises(StepError, match=r"linear.bias is missing\n  linear.weight is \[2, 2\], not \[3, 2\]"):
        export_layer(tmp_path, "Branches", state=state, input_spec=TWO)


def test_tied_weights_must_be_equal_in_the_file(tmp_path):
    state = {**own_layer("Tied").state_dict(), "third.weight": paddle.ones([3, 3])}
    with pytest.raises(StepError, match=r"first.weight and third.weight differ"):
        export_layer(tmp_path, "Tied", state=state, input_spec=[ROWS["x"]])


def test_an_error_of_the_layer_in_validate_is_an_ordinary_one(tmp_path):
    model = export_layer(tmp_path, "Tied", input_spec=[ROWS["x"]]).artifact
    with pytest.raises(StepError, match="cannot run a batch of shape 16×3: too many rows"):
        run_step(validate, tmp_path, model)


@pytest.mark.parametrize("name", ["Choice", "Decorated"])
def test_tracing_needs_no_home_folder(tmp_path, monkeypatch, name):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "a file"))
    model = export_layer(tmp_path, name, input_spec=[{"name": "x", "shape": [1, 3]}]).artifact
    assert not run_step(validate, tmp_path, model).findings.failed_gates


def test_a_renamed_input_keeps_the_role_of_its_old_name(tmp_path):
    specs = [{"name": "input_ids", "dtype": "int64", "shape": ["batch", 6]}]
    model = export_layer(tmp_path, "Flattener", input_spec=specs, rename={"input_ids": "x"}).artifact
    assert (roles(model.info.inputs), model.info.task) == (["input_ids"], "text-classification")


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("broken", r"broken\(\) failed at line \d+ .*KeyError"),
        ("cnn", 'defines no "cnn"\nDid you mean "Cnn"'),
    ],
)
def test_faults_of_the_code_are_named(tmp_path, factory, message):
    with pytest.raises(StepError, match=message):
        export_layer(tmp_path, factory, state={"weight": paddle.ones([1])}, input_spec=TWO)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset": 10}, "greater than or equal to 11"),
        ({"opset": 22}, "less than or equal to 21"),
        ({"input_spec": [{"name": "x"}]}, "a shape or an example"),
        ({"input_spec": [{"name": "x", "shape": [0]}]}, "a positive size"),
        ({"input_spec": [ROWS["x"], ROWS["x"]]}, "twice"),
        ({"input_spec": [ROWS["x"], {"name": "y", "example": CODE}]}, "every input an example"),
        ({"rename": {"a": "c", "b": "c"}}, "twice"),
        ({"task": "fill-mask", "normalize": False}, "apply to sentence-embedding"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, message):
    with pytest.raises(ValidationError, match=message):
        ExportOptions.model_validate(options)
