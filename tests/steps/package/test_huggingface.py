import json
import re

import numpy as np
import pytest

from engine import StepError
from engine.testing import run_step
from steps.fuse_transformer import fuse_transformer
from steps.layouts.parts import graph
from steps.layouts.parts.tokenizer import ConsumerTokenizer
from steps.onnx import files
from steps.onnx.session import open_session, run_session
from steps.package import package
from steps.text import load_tokenizer
from tests.around import AROUND, attached
from tests.checkpoints import HF, assert_close, expected, exported
from tests.packages import answers, one_logit, packaged, sentence_model


def read(outcome, name):
    return json.loads((outcome.artifact.files / name).read_text())


def run_graph(outcome, feeds):
    session = open_session(outcome.artifact.files / "onnx/model.onnx")
    return run_session(session, {value.name: feeds[value.name] for value in session.get_inputs()})


def mean(vectors, mask):
    return (vectors * mask[..., None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", ["sentence-dense", "sentence-poolings"])
def test_any_pooling_gives_the_librarys_embedding_of_a_model_with_a_head(tmp_path, name):
    outcome, stored = packaged(tmp_path, exported(tmp_path, HF[name])), expected(HF[name])
    vectors = run_graph(outcome, stored)["last_hidden_state"]
    for pooled in (mean(vectors, stored["attention_mask"]), vectors[:, 0]):
        assert_close({"embedding": pooled}, stored)
    assert read(outcome, "1_Pooling/config.json")["word_embedding_dimension"] == stored["embedding"].shape[1]
    assert "at every token" in outcome.artifact.deliverable().card


def test_a_plain_mean_keeps_the_tokens_vectors_and_has_unit_length(tmp_path):
    model = exported(tmp_path, sentence_model(tmp_path, similarity_fn_name="dot", prompts={"query": "a "}))
    outcome, stored = (
        packaged(tmp_path, run_step(fuse_transformer, tmp_path, model).artifact),
        expected(HF["bert-model"]),
    )
    length = np.linalg.norm(mean(stored["last_hidden_state"], stored["attention_mask"]), axis=1)
    vectors = run_graph(outcome, stored)["last_hidden_state"]
    assert_close({"last_hidden_state": vectors * length[:, None, None]}, stored)
    settings = read(outcome, "config_sentence_transformers.json")
    assert (settings["similarity_fn_name"], settings["prompts"]) == ("dot", {"query": "a "})


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        ("bert-sequence", "BertForSequenceClassification"),
        ("distilbert-qa", "DistilBertForQuestionAnswering"),
        ("roberta-token", "RobertaForTokenClassification"),
        ("mpnet-mlm", "MPNetForMaskedLM"),
        ("xlm-roberta-model", "XLMRobertaModel"),
        ("modernbert-model", "ModernBertModel"),
    ],
)
def test_the_folder_gives_the_librarys_tokens_and_outputs(tmp_path, name, architecture):
    outcome, stored = packaged(tmp_path, exported(tmp_path, HF[name])), expected(HF[name])
    tokens = ConsumerTokenizer(outcome.artifact.files / "tokenizer.json").encode(
        stored["text"].tolist(), stored["text_pair"].tolist()
    )
    np.testing.assert_array_equal(tokens["input_ids"], stored["input_ids"])
    assert_close(run_graph(outcome, stored), stored)
    assert read(outcome, "config.json")["architectures"] == [architecture]
    assert not [note for note in outcome.findings.notes if "other tokens" in note]


def test_names_and_the_length_are_the_consumers(tmp_path):
    model = exported(tmp_path, HF["bert-sequence"], rename={"input_ids": "ids", "logits": "scores"})
    outcome = packaged(tmp_path, attached(tmp_path, model, max_length=12))
    assert_close(run_graph(outcome, expected(HF["bert-sequence"])), expected(HF["bert-sequence"]))
    assert read(outcome, "tokenizer_config.json")["model_max_length"] == 12
    assert list(read(outcome, "config.json")["id2label"].values()) == model.info.labels


@pytest.mark.parametrize("pooling", [{}, {"include_prompt": False}], ids=["pooled", "left out"])
def test_a_default_prompt_goes_into_the_tokenizer(tmp_path, pooling):
    source = sentence_model(tmp_path, pooling, prompts={"query": "the cat: "}, default_prompt_name="query")
    model, texts = exported(tmp_path, source), ["a dog", "", "the river is long"]
    outcome = packaged(tmp_path, model)
    tokens = ConsumerTokenizer(outcome.artifact.files / "tokenizer.json").encode(texts, None)
    given = mean(run_graph(outcome, tokens)["last_hidden_state"], tokens["attention_mask"])
    wanted = answers(attached(tmp_path, model), texts)
    np.testing.assert_allclose(given, wanted["embedding"], atol=1e-5)
    assert read(outcome, "config_sentence_transformers.json")["prompts"] == {}
    manifest = outcome.artifact.deliverable().manifest
    assert (manifest["prompt"], manifest["added_prompt"]) == (None, "the cat: ")


def test_a_row_that_was_cut_with_its_closing_token_gets_that_back(tmp_path):
    model, text = (
        attached(tmp_path, exported(tmp_path, HF["sentence-dense"]), max_length=8),
        "the lazy dog " * 5,
    )
    ids = load_tokenizer(model.tokenizer_folder).encode([text], max_length=99).ids[:, :8]
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    given = run_graph(packaged(tmp_path, model), feeds)["sentence_embedding"]
    np.testing.assert_allclose(given, answers(model, [text])["embedding"], atol=1e-5)


def test_a_prompt_that_joins_the_first_word_is_refused(tmp_path):
    model = exported(tmp_path, HF["roberta-model"], task="sentence-embedding")
    with pytest.raises(StepError, match="cannot put the prompt 'query: '"):
        packaged(tmp_path, attached(tmp_path, model, prompt="query: "))


def test_a_paddle_checkpoint_gets_a_config_and_a_tokenizer_json(tmp_path):
    source = HF["bert-model"].parents[1] / "paddlenlp_ernie3_cls"
    outcome = packaged(tmp_path, exported(tmp_path, source))
    assert read(outcome, "config.json")["architectures"] == ["BertForSequenceClassification"]
    assert read(outcome, "tokenizer.json")["version"] == "1.0"


def test_weights_that_do_not_fit_inside_get_the_usual_name(tmp_path, monkeypatch):
    model = exported(tmp_path, HF["bert-model"])
    monkeypatch.setattr(files, "INLINE_LIMIT", 1000)
    outcome = packaged(tmp_path, model)
    assert (outcome.artifact.files / "onnx/model.onnx_data").is_file()
    assert read(outcome, "config.json")["transformers.js_config"]["use_external_data_format"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "sentence-embedding", "output_precision": "binary"}, "output_precision: binary"),
        ({"inputs": ["input_ids"]}, "takes attention_mask"),
        ({"inputs": ["input_ids", "attention_mask", "position_ids"]}, 'cannot feed the input "position_ids"'),
        ({"outputs": ["pooler_output"]}, "needs the output last_hidden_state"),
    ],
)
def test_what_its_consumers_cannot_do_is_refused(tmp_path, options, message):
    with pytest.raises(StepError, match=message):
        packaged(tmp_path, exported(tmp_path, HF["bert-model"], **options))


def test_a_reranker_leaves_its_sigmoid_to_the_consumer(tmp_path):
    outcome = packaged(tmp_path, exported(tmp_path, one_logit(tmp_path), task="reranking"))
    stored = expected(HF["bert-sequence"])
    assert_close(run_graph(outcome, stored), stored | {"logits": stored["logits"][:, :1]})
    assert read(outcome, "config.json")["sentence_transformers"] == {"activation_fn": "torch.nn.Sigmoid"}


@pytest.mark.parametrize("layout", ["huggingface", "opensearch"])
@pytest.mark.parametrize(
    ("name", "message"),
    [("splade", "sparse-embedding"), ("pylate", "late-interaction"), ("yes-or-no", "template")],
)
def test_a_head_or_a_wording_that_consumers_lack_is_refused(tmp_path, layout, name, message):
    with pytest.raises(StepError, match=message):
        packaged(tmp_path, exported(tmp_path, AROUND / name), layout)


def test_windows_are_refused_and_lost_outputs_are_named(tmp_path):
    model = exported(tmp_path, HF["bert-token"])
    windowed = attached(tmp_path, model, max_length=16, stride=4, offsets=True)
    with pytest.raises(StepError, match="cannot keep `stride`"):
        packaged(tmp_path, windowed)
    assert (
        'name: "text_index"'
        in (packaged(tmp_path, windowed, "triton").artifact.files / "model/config.pbtxt").read_text()
    )
    notes = packaged(tmp_path, attached(tmp_path, model, offsets=True)).findings.notes
    assert [note for note in notes if "has no outputs" in note and "offsets" in note]


def test_the_gate_sees_a_head_that_was_dropped(tmp_path, monkeypatch):
    """The fault is put in by hand: a package whose normalising is left to a module."""
    averaged = graph._averaged_tokens
    monkeypatch.setattr(graph, "_averaged_tokens", lambda b, x: averaged(b, x.producer().inputs[0]))
    outcome = run_step(package, tmp_path, exported(tmp_path, sentence_model(tmp_path)), layout="huggingface")
    assert len(outcome.findings.failed_gates) == 1


def test_lower_casing_that_hides_special_tokens_from_the_tokenizer_is_named(tmp_path):
    """sentence-transformers 3 turns a typed [SEP] into [sep] first, which no tokenizer.json can."""
    folder = sentence_model(tmp_path)
    (folder / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    notes = packaged(tmp_path, exported(tmp_path, folder)).findings.notes
    [note] = [note for note in notes if "get other tokens" in note]
    assert re.search(r"such as .*\[[A-Z]+\]", note)
