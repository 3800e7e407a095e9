import json
import shutil

import numpy as np
import paddle
import pytest
from paddle.base.proto import framework_pb2

from engine import StepError
from steps.measure.reference import open_reference
from tests.steps.export.support import FIXTURES, eager, expected_of, exported, own_layer, roles, run, shapes

PIR = FIXTURES / "ernie3_cls_pir"


def saved(folder, name, **inputs):
    specs = [paddle.static.InputSpec(shape, dtype, key) for key, (dtype, shape) in inputs.items()]
    paddle.jit.save(own_layer(name), str(folder / "in/inference"), specs)
    return folder / "in"


def edited(folder, fixture, file, edit):
    copy = shutil.copytree(FIXTURES / fixture, folder / "in")
    program = framework_pb2.ProgramDesc.FromString((copy / file).read_bytes())
    edit(program.blocks[0])
    (copy / file).write_bytes(program.SerializeToString())
    return copy


def renaming(names):
    def edit(block):
        for variable in block.vars:
            variable.name = names.get(variable.name, variable.name)
        for slot in (slot for op in block.ops for slot in (*op.inputs, *op.outputs)):
            slot.arguments[:] = [names.get(name, name) for name in slot.arguments]

    return edit


def test_inputs_with_a_readers_names_get_their_roles_from_their_tables(tmp_path):
    old = ["src_ids", "sent_ids", "pos_ids", "task_ids", "input_mask"]
    names = {name: f"read_file_0.tmp_{index}" for index, name in enumerate(old)}
    model = exported(tmp_path, edited(tmp_path, "ernie2_fluid_infer", "__model__", renaming(names))).artifact
    assert [spec.name for spec in model.info.inputs] == list(names.values())
    assert roles(model.info.inputs) == [
        "input_ids",
        "token_type_ids",
        "position_ids",
        "task_type_ids",
        "attention_mask",
    ]


def test_inputs_and_tables_with_no_telling_names_get_their_roles_from_sizes(tmp_path):
    edit = renaming({"input_ids": "x0", "token_type_ids": "x1"})
    outcome = exported(tmp_path, edited(tmp_path, "paddlenlp_ernie3_cls_pdmodel", "model.pdmodel", edit))
    assert roles(outcome.artifact.info.inputs) == ["input_ids", "token_type_ids"]
    assert "x0 is input_ids, x1 is token_type_ids" in outcome.findings.notes[0]


def test_a_size_sliced_as_before_paddle_2_5_keeps_its_axis(tmp_path):
    with paddle.pir_utils.OldIrGuard(), paddle.static.program_guard(paddle.static.Program()):
        x = paddle.static.data("x", [-1, 2, 3])
        size = paddle.shape(x)[0]
        size.desc.set_shape([1])
        flat = paddle.reshape(x, [size, 6])
        paddle.static.save_inference_model(str(tmp_path / "in/model"), [x], [flat], paddle.static.Executor())
    x = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    [result] = run(exported(tmp_path, tmp_path / "in").artifact, {"x": x}).values()
    np.testing.assert_array_equal(result, x.reshape(4, 6))


def test_outputs_rename_roles_and_labels(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"id2label": {"0": "no", "1": "maybe", "2": "yes"}}))
    options = {"outputs": [1], "rename": {"fetch_name_1": "scores"}, "roles": {"fetch_name_1": "logits"}}
    model = exported(tmp_path, PIR, {"config": config}, task="text-classification", **options).artifact
    assert shapes(model.info.outputs) == {"scores": ["batch", 3]}
    assert model.info.labels == ["no", "maybe", "yes"]
    expected = expected_of(PIR.name)
    feeds = {spec.name: expected[spec.name] for spec in model.info.inputs}
    for results in (run(model, feeds), open_reference(model)(feeds)):
        assert list(results) == ["scores"]
        np.testing.assert_allclose(results["scores"], expected["logits"], atol=2e-5, rtol=0)


def test_fixed_token_axes_are_freed(tmp_path):
    folder = saved(tmp_path, "Tagger", input_ids=("int64", [2, 9]), attention_mask=("int64", [2, 9]))
    outcome = exported(tmp_path, folder)
    assert outcome.artifact.info.outputs[0].shape == ["batch", "sequence", 3]
    assert "the sequence axis was fixed at 9, and is now free" in outcome.findings.notes
    feeds = {"input_ids": np.array([[3, 1, 4]]), "attention_mask": np.array([[1, 1, 0]])}
    [result] = run(outcome.artifact, feeds).values()
    np.testing.assert_allclose(result, eager(own_layer("Tagger"), *feeds.values()), rtol=1e-5)


def test_a_length_that_the_arithmetic_needs_stays_fixed(tmp_path):
    outcome = exported(tmp_path, saved(tmp_path, "Flattener", input_ids=("int64", [None, 6])))
    assert shapes(outcome.artifact.info.inputs) == {"input_ids": ["batch", 6]}
    assert outcome.artifact.info.encoder.max_length == 6
    assert any("stays fixed at 6" in note for note in outcome.findings.notes)


def test_a_cnn_whose_axes_input_spec_changes(tmp_path):
    folder = saved(tmp_path, "Cnn", image=("float32", [1, 3, 8, 8]))
    assert shapes(exported(tmp_path, folder).artifact.info.inputs) == {"image": [1, 3, 8, 8]}
    model = exported(tmp_path, folder, input_spec=[{"name": "image", "shape": ["batch", 3, 8, 8]}]).artifact
    assert model.info.outputs[0].shape == ["batch", 5]
    image = np.random.default_rng(0).random((4, 3, 8, 8), np.float32)
    for results in (run(model, {"image": image}), open_reference(model)({"image": image})):
        np.testing.assert_allclose(results["fetch_name_0"], eager(own_layer("Cnn"), image), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["input_ids"]}, "`inputs` does not apply to a program"),
        ({"task": "fill-mask"}, "those of text-classification, not fill-mask"),
        ({"input_spec": [{"name": "ids", "shape": [1, 2]}]}, 'no input "ids"'),
        ({"input_spec": [{"name": "input_ids", "shape": [1]}]}, "not change its type or its rank"),
        ({"input_spec": [{"name": "input_ids", "example": PIR / "vocab.txt"}]}, "not a .npy array"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, options, message):
    with pytest.raises(StepError, match=message):
        exported(tmp_path, PIR, **options)


def test_an_op_that_paddle_has_dropped_is_named(tmp_path):
    def edit(block):
        next(op for op in block.ops if op.type == "tanh").type = "forgotten_op"

    with pytest.raises(StepError, match="forgotten_op"):
        exported(tmp_path, edited(tmp_path, "ernie2_fluid_infer", "__model__", edit))
