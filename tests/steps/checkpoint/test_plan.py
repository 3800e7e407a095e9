"""Tasks, heads, inputs and sentence modules."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from engine import StepError
from engine.testing import run_step
from steps.export import export
from steps.model.encoder import Pool, UnitLength
from steps.sources.encoder.plan import plan_model
from steps.text.feeds import token_feeds
from steps.text.source import Tokens
from tests.checkpoints import (
    HF,
    PADDLENLP,
    assert_close,
    change_tensors,
    copied,
    evaluated,
    expected,
    exported,
    loaded,
    run_model,
)


def planned(work, source, **options):
    notes = []
    return plan_model(loaded(work, source).folder, notes.append, **options), notes


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (HF["bert-model"], {"task": "text-classification"}, "lacks classifier.weight, classifier.bias"),
        (HF["bert-sequence"], {"task": "question-answering"}, "lacks qa_outputs.weight"),
        (HF["bert-sequence"], {"task": "token-classification"}, "trained for text-classification"),
        (HF["roberta-token"], {"task": "text-classification"}, "lacks classifier.dense.weight"),
        (HF["bert-token"], {"task": "fill-mask"}, "lacks cls.predictions.transform.dense.weight"),
        (HF["bert-mlm"], {"task": "information-extraction"}, "bert checkpoints in this format never do"),
        (PADDLENLP["ernie-qa"], {"task": "text-classification"}, "trained for question-answering"),
        (HF["bert-model"], {"pooling": "cls"}, "applies to sentence embeddings"),
        (HF["bert-model"], {"normalize": False}, "applies to sentence embeddings"),
        (HF["bert-model"], {"inputs": ["input_ids", "mask"]}, 'no input "mask"'),
        (HF["bert-model"], {"inputs": ["attention_mask"]}, "lacks input_ids"),
        (HF["bert-model"], {"inputs": ["input_ids", "input_ids"]}, "twice"),
        (HF["bert-model"], {"inputs": ["input_ids", "task_type_ids"]}, "no task embedding"),
        (HF["mpnet-model"], {"inputs": ["input_ids", "token_type_ids"]}, "no token types"),
    ],
)
def test_refuses_an_option_that_the_checkpoint_cannot_serve(source, options, message, tmp_path):
    with pytest.raises(StepError, match=message) as raised:
        planned(tmp_path, source, **options)
    assert raised.value.option in options


@pytest.mark.parametrize(
    ("source", "classes", "message"),
    [
        (HF["bert-model"], ["BertForMaskedLM"], "no fill-mask head, although config.json has architectures"),
        (HF["bert-sequence"], None, "does not say which task"),
        (HF["bert-sequence"], ["BertForMultipleChoice"], "BertForMultipleChoice.*not implemented"),
    ],
)
def test_the_default_task_is_never_a_guess(source, classes, message, tmp_path):
    with pytest.raises(StepError, match=f"(?s){message}.*Set export's `task`"):
        planned(tmp_path, copied(source, tmp_path, architectures=classes))


def test_the_user_says_what_an_unnamed_classifier_is(tmp_path):
    checkpoint = loaded(tmp_path, copied(HF["bert-sequence"], tmp_path, architectures=None))
    arrays = expected(HF["bert-sequence"])
    assert_close(evaluated(checkpoint, arrays, task="text-classification"), arrays)


def test_labels_are_the_configs_or_else_numbered(tmp_path):
    assert planned(tmp_path, HF["distilbert-token"])[0].info.labels == ["O", "B-PER", "I-PER", "B-LOC"]
    plan, notes = planned(tmp_path, PADDLENLP["ernie-pruned"])
    assert plan.info.labels == ["LABEL_0", "LABEL_1"]
    assert any("names no labels" in note for note in notes)


def test_features_of_a_checkpoint_without_a_pooler(tmp_path):
    plan, notes = planned(tmp_path, HF["bert-mlm"], task="feature-extraction")
    assert notes == ["the weights lack bert.pooler.dense.weight, so there is no pooler_output"]
    assert [spec.name for spec in plan.info.outputs] == ["last_hidden_state"]


@pytest.mark.parametrize(
    ("source", "tied", "message"),
    [
        (HF["ernie-untied"], True, "leaves the two tied"),
        (HF["bert-mlm"], False, "lack cls.predictions.decoder"),
    ],
)
def test_the_decoder_must_be_what_the_config_says(source, tied, message, tmp_path):
    with pytest.raises(StepError, match=message):
        planned(tmp_path, copied(source, tmp_path, tie_word_embeddings=tied))


def test_inputs_may_be_reordered_and_positions_fed(tmp_path):
    inputs = ["position_ids", "token_type_ids", "input_ids"]
    model, arrays = exported(tmp_path, HF["bert-model"], inputs=inputs), expected(HF["bert-model"])
    positions = np.ones_like(arrays["input_ids"]).cumsum(axis=1) - 1
    assert [spec.name for spec in model.info.inputs] == inputs
    assert_close(run_model(model, arrays | {"position_ids": positions}), arrays)
    assert not np.allclose(
        run_model(model, arrays | {"position_ids": positions + 1})["pooler_output"], arrays["pooler_output"]
    )


@pytest.mark.parametrize(
    "source", [HF["roberta-model"], PADDLENLP["ernie_m-model"]], ids=["roberta", "ernie_m"]
)
def test_positions_that_the_tokenizer_feeds_are_the_models_own(source, tmp_path):
    arrays = expected(source)
    model = exported(tmp_path, source, inputs=["input_ids", "attention_mask", "position_ids"])
    tokens = Tokens(ids=arrays["input_ids"], mask=arrays["attention_mask"], type_ids=arrays["input_ids"] * 0)
    assert_close(run_model(model, token_feeds(model.info, tokens)), arrays)


def test_without_token_types_every_token_has_type_0(tmp_path):
    arrays = expected(HF["sentence-dense"])
    checkpoint = loaded(tmp_path, HF["sentence-dense"])
    assert_close(evaluated(checkpoint, arrays, inputs=["input_ids", "attention_mask"]), arrays)


def test_pooling_and_normalize_options(tmp_path):
    checkpoint, arrays = loaded(tmp_path, HF["bert-model"]), expected(HF["bert-model"])
    hidden, mask = arrays["last_hidden_state"], arrays["attention_mask"][:, :, None]
    first = hidden[:, 0] / np.linalg.norm(hidden[:, 0], axis=1, keepdims=True)
    for options, wanted in (
        ({}, (hidden * mask).sum(1) / mask.sum(1)),
        ({"pooling": "cls", "normalize": True}, first),
    ):
        outputs = evaluated(checkpoint, arrays, task="sentence-embedding", **options)
        assert_close(outputs, arrays | {"embedding": wanted})


def test_options_override_the_checkpoints_modules_aloud(tmp_path):
    plan, notes = planned(tmp_path, HF["sentence-dense"], pooling="max", normalize=False)
    stages = plan.encoder.head[0].stages
    assert (stages[0], UnitLength() in stages, plan.info.outputs[0].shape) == (
        Pool(("max",)),
        False,
        ["batch", 8],
    )
    assert "pooling is max, but the checkpoint was trained with mean" in notes


def test_a_default_prompt_can_be_left_to_the_caller(tmp_path):
    with pytest.raises(StepError, match="has no default prompt"):
        exported(tmp_path, HF["sentence-dense"], prompt_by_caller=True)
    source = copied(HF["sentence-dense"], tmp_path)
    settings = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    (source / "config_sentence_transformers.json").write_text(json.dumps(settings))
    outcome = run_step(export, tmp_path, loaded(tmp_path, source), prompt_by_caller=True)
    assert "the caller must put 'query: ' before every text" in outcome.findings.notes


@pytest.mark.parametrize("normalize", [None, True])
def test_truncate_dim_is_applied(tmp_path, normalize):
    source, arrays = copied(HF["sentence-dense"], tmp_path), expected(HF["sentence-dense"])
    (source / "config_sentence_transformers.json").write_text('{"truncate_dim": 3}')
    wanted = arrays["embedding"][:, :3]
    if normalize:
        wanted = wanted / np.linalg.norm(wanted, axis=1, keepdims=True)
    model = exported(tmp_path, source, normalize=normalize)
    assert model.info.outputs[0].shape == ["batch", 3]
    assert_close(run_model(model, arrays), arrays | {"embedding": wanted})


def test_the_older_pooling_flags(tmp_path):
    source = copied(HF["sentence-poolings"], tmp_path)
    flags = [
        "lasttoken",
        "weightedmean_tokens",
        "mean_sqrt_len_tokens",
        "mean_tokens",
        "max_tokens",
        "cls_token",
    ]
    (source / "1_Pooling/config.json").write_text(
        json.dumps({f"pooling_mode_{flag}": True for flag in flags})
    )
    assert_close(evaluated(loaded(tmp_path, source), expected(source)), expected(source))


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("modules.json", '.Normalize"', '.LSTM"', "LSTM module"),
        ("modules.json", '.Pooling"', '.WeightedLayerPooling"', "WeightedLayerPooling module"),
        ("1_Pooling/config.json", '"mean"', '"median"', "median"),
        ("1_Pooling/config.json", '"mean"', '["mean", "max"]', "takes 16 values, but is given 32"),
        ("2_Dense/config.json", "Tanh", "Mish", "activation_function: .*Mish"),
        ("2_Dense/config.json", '"sentence_embedding"', '"token_embeddings"', "module_input_name"),
    ],
)
def test_sentence_modules_that_we_lack_are_refused_by_name(file, old, new, message, tmp_path):
    source = copied(HF["sentence-dense"], tmp_path)
    (source / file).write_text((source / file).read_text().replace(old, new))
    with pytest.raises(StepError, match=message):
        planned(tmp_path, source)
    assert planned(tmp_path, source, task="feature-extraction")[0].encoder.head[0].stages == ()


def test_remnants_of_pre_training_matter_only_for_fill_mask(tmp_path):
    source = copied(HF["bert-mlm"], tmp_path)
    assert "cls.predictions.bias" in load_file(source / "model.safetensors")
    change_tensors(source / "model.safetensors", {"cls.predictions.bias": None})
    assert planned(tmp_path, source, task="feature-extraction")[0].info.task == "feature-extraction"
    with pytest.raises(StepError, match=r"lacks cls\.predictions\.decoder\.bias\n"):
        planned(tmp_path, source)


def test_a_classifiers_problem_type_reaches_the_model_from_a_checkpoint_and_from_an_onnx_file(tmp_path):
    source = copied(HF["bert-sequence"], tmp_path, problem_type="multi_label_classification")
    model = exported(tmp_path, source)
    assert model.info.problem_type == "multi_label_classification"
    from_file = loaded(tmp_path, model.path, config=source / "config.json")
    assert from_file.info.problem_type == "multi_label_classification"


def test_the_problem_type_can_be_set_but_not_misspelt(tmp_path):
    assert planned(tmp_path, HF["bert-sequence"])[0].info.problem_type is None
    patched = loaded(tmp_path, HF["bert-sequence"], {"problem_type": "regression"}).folder
    assert plan_model(patched, print).info.problem_type == "regression"
    assert plan_model(patched, print, task="feature-extraction").info.problem_type is None
    with pytest.raises(StepError, match="not one of single_label_classification, multi"):
        loaded(tmp_path, HF["bert-sequence"], {"problem_type": "multilabel"})
