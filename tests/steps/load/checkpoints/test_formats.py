"""The forms in which people hold checkpoints."""

import json
import shutil

import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file, save_file

from engine import StepError
from engine.testing import run_step
from steps.load import load
from steps.sources.checkpoints import needed_files
from tests.checkpoints import FIXTURES, HF, PADDLENLP, assert_close, copied, evaluated, expected, loaded
from tests.paddle_files import load_state, load_variables, save_state, save_variables

ERNIE1, DYGRAPH, ERNIE3 = (
    FIXTURES / name for name in ("ernie1_fluid", "ernie_dygraph", "paddlenlp_ernie3_cls")
)


def random(*shape):
    return np.random.default_rng(shape).normal(0, 0.2, shape).astype("float32")


def assert_answers_as(original, work, source, **loading):
    assert_close(evaluated(loaded(work, source, **loading), expected(original)), expected(original))


@pytest.mark.parametrize(
    ("source", "format"),
    [
        (ERNIE1, "fluid"),
        (DYGRAPH, "dygraph"),
        (ERNIE3, "paddlenlp"),
        (PADDLENLP["ernie-bfloat16-safetensors"], "paddlenlp"),
        (PADDLENLP["static-ernie-sequence"], "paddle-static"),
        (HF["ernie-sequence"], "huggingface"),
    ],
)
def test_the_format_is_detected_and_may_be_stated(source, format, tmp_path):
    for options in ({}, {"format": format}):
        details = run_step(load, tmp_path, source=source, **options).findings.details
        assert (details["format"], details["family"], details["unused"]) == (format, "ernie", [])


def test_a_stated_format_must_be_true(tmp_path):
    with pytest.raises(StepError, match="is in the huggingface format"):
        loaded(tmp_path, HF["bert-model"], format="paddlenlp")


def test_only_the_needed_files_of_a_listing_are_chosen():
    needed = ["config.json", "model.safetensors", "modules.json"]
    others = [
        "pytorch_model.bin",
        "tf_model.h5",
        "onnx/config.json",
        "onnx/model.onnx",
        "old/model.safetensors",
    ]
    assert needed_files(needed + others) == needed
    assert needed_files(needed + others, file="old/model.safetensors")[-1] == "old/model.safetensors"
    assert needed_files(["config.json", "README.md"]) == []


@pytest.mark.parametrize(
    ("weight", "bias", "outputs", "name"),
    [
        ("sst_cls_out_w", "sst_cls_out_b", 3, "logits"),
        ("_cls_out_w", "_cls_out_b", 1, "logits"),
        ("cls_seq_label_out_w", "cls_seq_label_out_b", 5, "logits"),
        ("cls_mrc_out_w", "cls_mrc_out_b", 2, "end_logits"),
    ],
)
def test_a_fine_tuned_fluid_folder(weight, bias, outputs, name, tmp_path):
    source, arrays = copied(ERNIE1, tmp_path), expected(ERNIE1)
    head = {weight: random(32, outputs), bias: random(outputs)}
    state = [
        f"{variable}_{kind}_0"
        for variable in (weight, "word_embedding")
        for kind in ("moment1", "beta2_pow_acc")
    ]
    state += ["learning_rate_0", "@LR_DECAY_COUNTER@", "encoder_layer_0_ffn_fc_0.w_0.master"]
    save_variables(source / "params", head | dict.fromkeys(state, random(1)))
    (source / "params/notes").write_text("not a variable")
    (source / "params").rename(source / "step_500")

    outcome = run_step(load, tmp_path, source=source)
    logits = (
        arrays["pooler_output" if weight.endswith("cls_out_w") else "last_hidden_state"] @ head[weight]
        + head[bias]
    )
    wanted = {"logits": logits, "start_logits": logits[..., 0], "end_logits": logits[..., -1]}
    found = evaluated(outcome.artifact, arrays)
    assert name in found
    assert_close(found, arrays | wanted)
    assert outcome.findings.details["unused"] == ["notes"]


@pytest.mark.parametrize("format", ["fluid", "dygraph"])
def test_ernies_own_masked_word_head(format, tmp_path):
    weight, bias, scale, shift, offsets = random(32, 32), random(32), random(1, 32)[0], random(2, 32)[0], None
    if format == "fluid":
        source, activate = copied(ERNIE1, tmp_path), paddle.nn.functional.relu
        words, offsets = load_variables(source / "params")["word_embedding"], random(143)
        names = [
            "trans_fc.w_0",
            "trans_fc.b_0",
            "trans_layer_norm_scale",
            "trans_layer_norm_bias",
            "out_fc.b_0",
        ]
        head = zip((f"mask_lm_{name}" for name in names), (weight, bias, scale, shift, offsets), strict=True)
        save_variables(source / "params", dict(head))
    else:
        source, activate = copied(DYGRAPH, tmp_path), paddle.nn.functional.gelu
        state, offsets = load_state(source / "saved_weights.pdparams"), random(141)
        words, names = (
            state["word_emb.weight"],
            ["mlm.weight", "mlm.bias", "mlm_ln.weight", "mlm_ln.bias", "mlm_bias"],
        )
        head = zip(names, (weight, bias, scale, shift, offsets), strict=True)
        save_state(source / "saved_weights.pdparams", state | dict(head))
    checkpoint, arrays = loaded(tmp_path, source), expected(source)
    x = activate(paddle.to_tensor(arrays["last_hidden_state"] @ weight + bias)).numpy()
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + shift
    assert_close(evaluated(checkpoint, arrays, task="fill-mask"), arrays | {"logits": x @ words.T + offsets})
    assert "last_hidden_state" in evaluated(checkpoint, arrays)


def test_the_heads_of_several_tasks_are_left_out_aloud(tmp_path):
    source = copied(ERNIE1, tmp_path)
    for task in ("mrpc", "sst"):
        save_variables(
            source / "params", {f"{task}_cls_out_w": random(32, 2), f"{task}_cls_out_b": random(2)}
        )
    outcome = run_step(load, tmp_path, source=source)
    assert "mrpc_cls_out_w, sst_cls_out_b" in outcome.findings.notes[0]
    with pytest.raises(StepError, match="no text-classification head"):
        evaluated(outcome.artifact, expected(ERNIE1), task="text-classification")


def test_several_fluid_checkpoints_need_file(tmp_path):
    source = copied(ERNIE1, tmp_path)
    shutil.copytree((source / "params").rename(source / "step_1"), source / "step_2")
    with pytest.raises(StepError, match=r"several sets of weights.*step_1, step_2"):
        loaded(tmp_path, source)
    assert_answers_as(ERNIE1, tmp_path, source, file="step_2")


def test_a_bare_parameter_folder_with_its_config_elsewhere(tmp_path):
    with pytest.raises(StepError, match=r"no ernie_config\.json"):
        loaded(tmp_path, ERNIE1 / "params")
    assert_answers_as(ERNIE1, tmp_path, ERNIE1 / "params", config=ERNIE1 / "ernie_config.json")


def test_a_dygraph_classifier(tmp_path):
    source, arrays = copied(DYGRAPH, tmp_path), expected(DYGRAPH)
    head = {"classifier.weight": random(32, 3), "classifier.bias": random(3)}
    save_state(
        source / "saved_weights.pdparams", load_state(source / "saved_weights.pdparams") | head, protocol=2
    )
    checkpoint = loaded(tmp_path, source)
    for task, features in (
        ("text-classification", "pooler_output"),
        ("token-classification", "last_hidden_state"),
    ):
        logits = arrays[features] @ head["classifier.weight"] + head["classifier.bias"]
        assert_close(evaluated(checkpoint, arrays, task=task), arrays | {"logits": logits})


def test_a_dygraph_task_embedding(tmp_path):
    path = copied(DYGRAPH, tmp_path, use_task_id=True) / "saved_weights.pdparams"
    state, tasks = load_state(path), random(16, 32)
    # The answers stay the same only if task 0's row is added back.
    save_state(path, state | {"task_emb.weight": tasks, "pos_emb.weight": state["pos_emb.weight"] - tasks[0]})
    assert_answers_as(DYGRAPH, tmp_path, path.parent)


def test_an_older_model_config_with_keyword_arguments(tmp_path):
    original = PADDLENLP["legacy-ernie-sequence"]
    path = shutil.copytree(original, tmp_path / "copy") / "model_config.json"
    config = json.loads(path.read_text())
    encoder, classes = config.pop("init_args")
    path.write_text(json.dumps(config | {"ernie": encoder, "num_classes": classes}))
    assert_answers_as(original, tmp_path, path.parent)
    with pytest.raises(StepError, match="4 labels in num_classes"):
        loaded(tmp_path, path.parent, {"num_classes": 4})


def test_a_state_dict_nested_in_a_training_checkpoint(tmp_path):
    source = copied(ERNIE3, tmp_path)
    state = {
        name: paddle.to_tensor(array) for name, array in load_state(source / "model_state.pdparams").items()
    }
    (source / "model_state.pdparams").unlink()
    paddle.save({"model": state, "epoch": 3, "best": np.float32(0.9)}, str(source / "best.pdparams"))
    assert_answers_as(ERNIE3, tmp_path, source)


def test_tensorflow_names_index_buffers_and_float16(tmp_path):
    source = copied(HF["bert-sequence"], tmp_path)
    tensors = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): array
        for name, array in load_file(source / "model.safetensors").items()
    }
    save_file(tensors | {"bert.embeddings.position_ids": np.arange(66)[None]}, source / "model.safetensors")
    assert_answers_as(source, tmp_path, source)

    results = []
    for dtype in ("float16", "float32"):
        save_file(
            {name: a.astype("float16").astype(dtype) for name, a in tensors.items()},
            source / "model.safetensors",
        )
        results.append(evaluated(loaded(tmp_path, source), expected(source))["logits"])
    assert np.array_equal(*results)


def test_a_named_file_brings_the_sentence_modules_that_lie_with_it(tmp_path):
    original = HF["sentence-dense"]
    shutil.copytree(original, tmp_path / "runs/best")
    assert_answers_as(original, tmp_path, tmp_path / "runs", file="best/model.safetensors")
    assert_answers_as(original, tmp_path, original / "model.safetensors")


@pytest.mark.parametrize(
    ("name", "in_doubt"),
    [("roberta-qa", True), ("roberta-sequence", False), ("legacy-roberta-sequence", False)],
)
def test_a_roberta_whose_positions_depend_on_its_version_is_pointed_out(tmp_path, name, in_doubt):
    notes = run_step(load, tmp_path, source=PADDLENLP[name]).findings.notes
    assert any("roberta-2.4" in note for note in notes) == in_doubt
