"""A model's text files, as people save them and as they travel with the model."""

import json

import pytest

from engine import StepError
from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.export import export
from steps.load.options import LoadOptions
from steps.text import load_tokenizer
from tests.checkpoints import HF
from tests.steps.load.support import (
    ERNIE,
    contents,
    digest_of,
    loaded,
    plan_of,
    save_tiny_model,
    with_modules_renamed,
    write,
)

SENTENCE = HF["sentence-dense"]
SETTINGS = {"sentence_bert_config.json": b'{"max_seq_length": 9, "do_lower_case": true}'}
SAVED = {
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def texts_of(folder):
    files = contents(folder)
    return {name: files[name].decode() for name in files if name.endswith((".json", ".txt"))}


def sentence_settings(artifact):
    tokenizer = load_tokenizer(artifact.folder / "tokenizer")
    return tokenizer.sentence_max_length, tokenizer.spec["normalizer"].get("normalizers", [{}])[0].get("type")


@pytest.mark.parametrize("source", [ERNIE, SENTENCE], ids=["ernie", "sentence"])
@pytest.mark.parametrize("way", SAVED)
def test_however_the_text_files_are_saved_load_gives_the_same_bytes(tmp_path, source, way):
    resaved = {name: SAVED[way](text) for name, text in texts_of(source).items()}
    folder = write(tmp_path / "mes modèles (2)", contents(source) | resaved)
    assert digest_of(loaded(tmp_path, folder)) == digest_of(loaded(tmp_path, source))


@pytest.mark.parametrize(
    "name", ["modules.json", "2_Dense/config.json", "tokenizer_config.json", "sentence_bert_config.json"]
)
def test_a_file_is_found_in_any_letter_case(tmp_path, name):
    files = contents(SENTENCE)
    files[name.upper()] = files.pop(name)
    assert digest_of(loaded(tmp_path, write(tmp_path / "in", files))) == digest_of(loaded(tmp_path, SENTENCE))


def test_a_vocabulary_in_a_code_page_is_named(tmp_path):
    folder = write(tmp_path / "in", contents(ERNIE) | {"vocab.txt": "[PAD]\ncafé\n".encode("cp1252")})
    outcome = loaded(tmp_path, folder)
    assert "cannot be read: vocab.txt:2 is not UTF-8" in outcome.findings.notes[0]
    with pytest.raises(StepError, match=r"(?s)^vocab.txt:2 is not UTF-8.*Save it as UTF-8"):
        load_tokenizer(outcome.artifact.folder / "tokenizer")


def test_quoted_numbers_and_flags_of_sentence_modules_are_read_as_meant(tmp_path):
    quoted = {
        "1_Pooling/config.json": {"pooling_mode_cls_token": "false", "pooling_mode_mean_tokens": "true"},
        "2_Dense/config.json": {"in_features": "16", "out_features": 12.0, "use_residual": "false"},
    }
    files = contents(SENTENCE) | {name: json.dumps(config).encode() for name, config in quoted.items()}
    assert plan_of(tmp_path, write(tmp_path / "in", files)) == plan_of(tmp_path, SENTENCE)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode_cls_token": "maybe"}, 'wrong "pooling_mode_cls_token"'),
        ("2_Dense/config.json", {"in_features": 16, "out_features": 12, "bias": False}, "has a bias, but"),
        ("config_sentence_transformers.json", {"default_prompt_name": "query"}, "no prompt of that name"),
        ("modules.json", [{"type": "sentence_transformers.models.Pooling", "path": ""}], "is missing"),
    ],
)
def test_a_sentence_file_that_cannot_be_followed_is_refused(tmp_path, name, content, message):
    with pytest.raises(StepError, match=message):
        loaded(tmp_path, write(tmp_path / "in", contents(SENTENCE) | {name: json.dumps(content).encode()}))


def test_the_key_of_a_single_file_covers_modules_in_any_folder(tmp_path):
    weights = write(tmp_path / "in", with_modules_renamed()) / "model.safetensors"
    others = LoadOptions(source=weights).other_files()
    assert {"pooling/config.json", "first-dense/model.safetensors"} <= others.keys()
    assert plan_of(tmp_path, weights) == plan_of(tmp_path, SENTENCE)


def test_another_tokenizer_leaves_the_sentence_settings_as_they_are(tmp_path):
    folder = write(tmp_path / "in", contents(SENTENCE) | SETTINGS)
    alone = loaded(tmp_path, folder, tokenizer=SENTENCE / "tokenizer.json")
    assert (sentence_settings(alone.artifact), alone.findings.notes) == ((9, "Lowercase"), [])
    with_others = loaded(tmp_path, folder, tokenizer=SENTENCE)
    assert sentence_settings(with_others.artifact) == (9, "Lowercase")
    assert "keeps its own sentence_bert_config.json" in with_others.findings.notes[0]
    options = LoadOptions(source=folder / "model.safetensors", tokenizer=SENTENCE)
    assert "sentence_bert_config.json" in options.other_files()


def test_sentence_settings_wait_for_the_tokenizer_that_is_attached(tmp_path):
    files = {name: content for name, content in contents(SENTENCE).items() if "tokenizer" not in name}
    checkpoint = loaded(tmp_path, write(tmp_path / "in", files | SETTINGS)).artifact
    model = run_step(export, tmp_path, checkpoint).artifact
    assert list(model.deliverable().files) == ["{stem}.onnx"]
    attached = run_step(attach_tokenizer, tmp_path, model, tokenizer=SENTENCE / "tokenizer.json").artifact
    assert (attached.info.text.max_length, sentence_settings(attached)) == (9, (9, "Lowercase"))


@pytest.mark.parametrize("name", ["sentence_bert_config.json", "sentence_distilbert_config.json"])
def test_sentence_settings_are_found_above_a_graph_that_has_its_own_tokenizer(tmp_path, name):
    files = {name: SETTINGS["sentence_bert_config.json"], "onnx/vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n"}
    save_tiny_model(write(tmp_path / "in", files) / "onnx/model.onnx")
    assert sentence_settings(loaded(tmp_path, tmp_path / "in").artifact) == (9, "Lowercase")


@pytest.mark.parametrize("is_onnx", [False, True], ids=["checkpoint", "onnx"])
@pytest.mark.parametrize(
    ("setting", "noted"),
    [
        ({"sbert_ce_default_activation_function": "torch.nn.modules.activation.Sigmoid"}, True),
        ({"sentence_transformers": {"activation_fn": "torch.nn.modules.activation.Sigmoid"}}, True),
        ({"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}, False),
    ],
    ids=["old", "new", "identity"],
)
def test_a_cross_encoders_activation_is_noted(tmp_path, is_onnx, setting, noted):
    config = {} if is_onnx else json.loads((SENTENCE / "config.json").read_text())
    files = ({} if is_onnx else contents(SENTENCE)) | {"config.json": json.dumps(config | setting).encode()}
    source = write(tmp_path / "in", files)
    if is_onnx:
        save_tiny_model(source / "model.onnx")
    notes = [note for note in loaded(tmp_path, source).findings.notes if "gives logits" in note]
    assert ["apply Sigmoid" in note for note in notes] == [True] * noted
