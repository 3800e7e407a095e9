"""Training checkpoints that the installed Paddle's `paddle.static.save` writes, under PIR."""

import pickle
import shutil

import numpy as np
import paddle
import pytest

from engine import StepError
from engine.testing import run_step
from steps.load import load
from tests.checkpoints import FIXTURES, PADDLENLP, assert_close, copied, evaluated, expected, loaded
from tests.paddle_files import load_state, load_variables

ERNIE1, NUMBERED = FIXTURES / "ernie1_fluid", PADDLENLP["static-ernie-sequence"]


def static_save(prefix, arrays, transient=()):
    """Saves a program that trains these variables. Those in `transient` are not persistable."""
    main, startup = paddle.static.Program(), paddle.static.Program()
    paddle.enable_static()
    try:
        with paddle.static.scope_guard(paddle.static.Scope()), paddle.static.program_guard(main, startup):
            loss = paddle.static.data("features", [2], "float32").mean()
            for name, array in arrays.items():
                attribute = paddle.ParamAttr(name, paddle.nn.initializer.Assign(array))
                parameter = paddle.static.create_parameter(array.shape, "float32", attr=attribute)
                parameter.persistable = name not in transient
                loss += parameter.mean()
            paddle.optimizer.Adam().minimize(loss)
            paddle.static.Executor().run(startup)
            paddle.static.save(main, str(prefix))
    finally:
        paddle.disable_static()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "saved").mkdir()
    shutil.copy(ERNIE1 / "ernie_config.json", tmp_path / "saved")
    return tmp_path / "saved"


def test_optimizer_state_and_non_persistable_variables_are_not_weights(folder, tmp_path):
    arrays = load_variables(ERNIE1 / "params") | {"scratch": np.ones(3, "float32")}
    static_save(folder / "step_9", arrays, transient=["scratch"])
    assert {"step_9.json", "step_9.pdopt", "step_9.pdparams"} <= {path.name for path in folder.iterdir()}
    outcome = run_step(load, tmp_path, source=folder)
    assert (outcome.findings.details["format"], outcome.findings.details["unused"]) == ("paddle-static", [])
    assert_close(evaluated(outcome.artifact, expected(ERNIE1)), expected(ERNIE1))


def test_a_weight_that_paddle_left_out_without_a_word_is_an_error(folder, tmp_path):
    static_save(folder / "step_9", load_variables(ERNIE1 / "params"), transient=["pos_embedding"])
    with pytest.raises(StepError, match="pos_embedding is missing"):
        loaded(tmp_path, folder)


def test_this_paddle_numbers_variables_in_the_same_order(tmp_path):
    """The layers are those that PaddleNLP's ErnieModel makes, in its order."""
    nn, source = paddle.nn, copied(PADDLENLP["ernie-bfloat16"], tmp_path)
    (source / "model_state.pdparams").unlink()
    arrays, main, startup = expected(source), paddle.static.Program(), paddle.static.Program()
    ids = arrays["input_ids"][1:2, :6]
    paddle.enable_static()
    try:
        with paddle.static.scope_guard(paddle.static.Scope()), paddle.static.program_guard(main, startup):
            words, positions, types, norm = (
                *(nn.Embedding(rows, 16) for rows in (24, 20, 2)),
                nn.LayerNorm(16, 1e-12),
            )
            encoder = nn.TransformerEncoder(
                nn.TransformerEncoderLayer(16, 4, 24, 0, "gelu", layer_norm_eps=1e-12), 2
            )
            pooler, fed = nn.Linear(16, 16), paddle.static.data("ids", ids.shape, "int64")
            hidden = encoder(norm(words(fed) + positions(paddle.arange(6)) + types(fed * 0)))
            outputs = [hidden, pooler(hidden[:, 0]).tanh()]
            executor = paddle.static.Executor()
            executor.run(startup)
            results = executor.run(main, {"ids": ids}, outputs)
            paddle.static.save(main, str(source / "static_vars"))
    finally:
        paddle.disable_static()
    arrays = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    arrays |= {"last_hidden_state": results[0], "pooler_output": results[1]}
    assert_close(evaluated(loaded(tmp_path, source), arrays), arrays)


@pytest.mark.parametrize(
    ("absent", "config", "message"),
    [
        ("linear_7.", {}, r"linear_7\.w_0 \(layers\.1\.key\.weight\) is missing"),
        ("linear_0.", {}, "is missing"),
        ("embedding_0.", {}, "is missing"),
        ("nothing", {"num_hidden_layers": 1}, "layer_norm_3.w_0 is not part of the encoder"),
        ("nothing", {"use_task_id": False}, "embedding_3.w_0 is not part of the encoder"),
        ("nothing", {"num_hidden_layers": None}, "must give their num_hidden_layers"),
        ("nothing", {"architectures": ["UIE"]}, r"linear_14\.w_0 \(end_head\.weight\) is missing"),
        ("nothing", {"model_type": "roberta"}, "order is not known"),
    ],
)
def test_no_numbered_variable_can_take_anothers_place(absent, config, message, tmp_path):
    path = copied(NUMBERED, tmp_path, **config) / "static_vars.pdparams"
    path.write_bytes(pickle.dumps({k: v for k, v in load_state(path).items() if not k.startswith(absent)}, 4))
    with pytest.raises(StepError, match=message):
        loaded(tmp_path, path.parent)
