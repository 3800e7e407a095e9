"""Every family, head and format, compared with the library that wrote it."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from steps.families import families
from tests.checkpoints import (
    FIXTURES,
    HF,
    PADDLENLP,
    assert_close,
    copied,
    evaluated,
    expected,
    exported,
    loaded,
    run_model,
)

NOT_OUTPUTS = {"text", "text_pair", "input_ids", "attention_mask", "token_type_ids"}
WRITTEN = {f"hf/{name}": path for name, path in HF.items()} | {
    f"paddlenlp/{name}": path for name, path in PADDLENLP.items()
}


EXPORTED = [
    "hf/bert-pruned",
    "hf/distilbert-sequence",
    "hf/electra-token",
    "hf/ernie-gelu-new",
    "hf/ernie-untied",
    "hf/mpnet-model",
    "hf/roberta-mlm",
    "hf/roberta-qa",
    "hf/sentence-dense",
    "hf/sentence-poolings",
    "paddlenlp/ernie_m-uie",
    "paddlenlp/ernie-mlm",
    "paddlenlp/roberta-qa",
    "hf/modernbert-mlm",
]


@pytest.mark.parametrize("name", WRITTEN)
def test_answers_as_its_library_with_no_options(name, tmp_path):
    arrays = expected(WRITTEN[name])
    outputs = evaluated(loaded(tmp_path, WRITTEN[name]), arrays)
    assert outputs.keys() == {key for key in arrays if not key.startswith("left_")} - NOT_OUTPUTS
    assert_close(outputs, arrays)


@pytest.mark.parametrize("name", EXPORTED)
def test_the_export_answers_as_its_library(name, tmp_path):
    model, arrays = exported(tmp_path, WRITTEN[name]), expected(WRITTEN[name])
    assert {spec.name for spec in [*model.info.inputs, *model.info.outputs]} == arrays.keys() - {
        "text",
        "text_pair",
    }
    assert_close(run_model(model, arrays), arrays)


@pytest.mark.parametrize(
    ("name", "variant", "patch", "task"),
    [
        ("ernie1_fluid", "", None, None),
        ("ernie2_fluid", "_no_task", None, None),
        ("ernie2_fluid", "_task0", {"use_task_id": True}, None),
        ("ernie2_fluid", "_task3", {"use_task_id": True, "task_id": 3}, None),
        ("ernie_dygraph", "", None, None),
        ("paddlenlp_ernie3_cls", "", None, None),
        ("paddlenlp_ernie3_cls", "", None, "feature-extraction"),
    ],
)
def test_answers_as_the_old_paddle(name, variant, patch, task, tmp_path):
    arrays = expected(FIXTURES / name, variant)
    assert_close(run_model(exported(tmp_path, FIXTURES / name, patch, task=task), arrays), arrays)


def test_a_family_is_found_by_its_model_type(tmp_path, monkeypatch):
    family = replace(families()["huggingface", "roberta"], spellings={"num_attention_heads": ("n_head",)})
    monkeypatch.setitem(families(), ("huggingface", "newcomer"), family)
    source = copied(
        HF["roberta-sequence"], tmp_path, model_type="newcomer", num_attention_heads=None, n_head=2
    )
    model, arrays = exported(tmp_path, source), expected(source)
    assert model.info.encoder.family == "newcomer"
    assert_close(run_model(model, arrays), arrays)


def test_a_zeroed_pad_row_does_not_double_the_word_table(tmp_path):
    model = exported(tmp_path, FIXTURES / "paddlenlp_ernie3_cls")
    size = model.info.encoder.vocab_size * model.info.encoder.hidden_size
    assert [np.prod(tensor.dims) for tensor in onnx.load(model.path).graph.initializer].count(size) == 1


@pytest.mark.parametrize(
    ("source", "length"),
    [
        (HF["bert-model"], 66),
        (HF["roberta-model"], 64),
        (HF["mpnet-model"], 256),
        (PADDLENLP["ernie_m-model"], 18),
    ],
    ids=["bert", "roberta", "mpnet", "ernie_m"],
)
def test_max_length_is_what_the_position_table_serves(source, length, tmp_path):
    model = exported(tmp_path, source)

    def run(count):
        ones = np.ones((1, count), "int64")
        return run_model(model, {"input_ids": ones * 5, "attention_mask": ones, "token_type_ids": ones * 0})

    assert model.info.encoder.max_length == length
    assert run(length)["last_hidden_state"].shape[1] == length
    with pytest.raises(Exception, match="out of"):
        run(length + 1)
