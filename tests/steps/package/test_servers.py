import hashlib
import json
import zipfile

import pytest

from engine import StepError
from steps.package import PackageOptions
from tests.around import attached
from tests.checkpoints import HF, exported
from tests.packages import one_logit, packaged, sentence_model
from tests.project import Project, contents

RECIPE = """
steps:
  - {uses: load, with: {source: copy}}
  - uses: export
  - uses: attach_tokenizer
  - uses: validate
  - {id: hub, uses: package, with: {layout: huggingface}}
  - {id: triton, uses: package, from: validate, with: {layout: triton}}
  - {id: search, uses: package, from: validate, with: {layout: opensearch}}
release: {model: validate, hub: hub, triton: triton, search: search}
"""


def test_packages_are_released_and_come_out_the_same_elsewhere(project, tmp_path):
    sentence_model(project.folder)
    project.write("all.yaml", RECIPE)
    assert project.run("all.yaml").json["builds"][0]["unchecked"] == []
    released = contents(project / "dist/all")
    assert {"hub/onnx/model.onnx", "triton/model/config.pbtxt", "search/model.zip"} <= released.keys()
    assert released["triton/model/1/model.onnx"] == released["model.onnx"]
    assert 'SentenceTransformer("hub", backend="onnx")' in released["README.md"].decode()
    assert "embedding" in project.engine("infer", "dist/all", "a text").stdout

    other = Project(
        tmp_path / "other", ENGINE_CACHE_DIR=str(project.cache), TZ="Asia/Tokyo", PYTHONHASHSEED="7"
    )
    forced = [word for id in ("hub", "triton", "search") for word in ("--force", id)]
    other.engine("run", project / "all.yaml", *forced, umask=0o077)
    assert contents(other / "dist/all") == released


def test_tritons_config_states_the_signature(tmp_path):
    model = exported(tmp_path, HF["bert-sequence"], rename={"logits": 'my "scores"'})
    outcome = packaged(tmp_path, attached(tmp_path, model, pairs=True), "triton", name="intent")
    assert (outcome.artifact.files / "intent/config.pbtxt").read_text().splitlines() == [
        'name: "intent"',
        'backend: "onnxruntime"',
        "max_batch_size: 0",
        'input { name: "text" data_type: TYPE_STRING dims: [-1] }',
        'input { name: "text_pair" data_type: TYPE_STRING dims: [-1] }',
        r'output { name: "my \"scores\"" data_type: TYPE_FP32 dims: [-1, 3] }',
        "instance_group { kind: KIND_CPU }",
        'model_operations { op_library_filename: "libortextensions.so" }',
    ]
    assert (
        "library"
        not in (packaged(tmp_path, model, "triton").artifact.files / "model/config.pbtxt").read_text()
    )


def opensearch_request(work, model, **options):
    folder = packaged(work, model, "opensearch", **options).artifact.files
    request, archive = json.loads((folder / "register.json").read_text()), (folder / "model.zip").read_bytes()
    assert request["model_format"] == "ONNX"
    assert request["model_content_hash_value"] == hashlib.sha256(archive).hexdigest()
    assert request["model_content_size_in_bytes"] == len(archive)
    with zipfile.ZipFile(folder / "model.zip") as opened:
        assert opened.namelist() == ["model.onnx", "tokenizer.json"]
    return request


@pytest.mark.parametrize(("name", "model_type"), [("sentence-dense", "bert"), ("mpnet-model", "mpnet")])
def test_opensearch_is_told_the_type_that_makes_it_feed_the_graphs_inputs(tmp_path, name, model_type):
    model = exported(tmp_path, HF[name], task="sentence-embedding")
    request = opensearch_request(tmp_path, model, name="search", url="https://example.org/a.zip")
    assert [request[key] for key in ("name", "url", "function_name")] == [
        "search",
        "https://example.org/a.zip",
        "TEXT_EMBEDDING",
    ]
    assert request["model_config"] == {
        "model_type": model_type,
        "embedding_dimension": model.info.outputs[0].shape[1],
        "framework_type": "sentence_transformers",
        "pooling_mode": "mean",
        "normalize_result": name == "sentence-dense",
    }


def test_opensearch_takes_a_reranker_and_no_classifier(tmp_path):
    assert (
        opensearch_request(tmp_path, exported(tmp_path, one_logit(tmp_path)))["function_name"]
        == "TEXT_SIMILARITY"
    )
    with pytest.raises(StepError, match="but not text-classification"):
        packaged(tmp_path, exported(tmp_path, HF["bert-sequence"]), "opensearch")


def test_opensearch_cannot_keep_a_long_length(tmp_path):
    model = exported(
        tmp_path, HF["modernbert-model"], {"max_position_embeddings": 1024}, task="sentence-embedding"
    )
    with pytest.raises(StepError, match="cuts texts at 512"):
        packaged(tmp_path, attached(tmp_path, model, max_length=600), "opensearch")


def test_an_option_of_another_layout_is_refused(tmp_path):
    with pytest.raises(StepError, match="`url` does not apply to the triton layout"):
        packaged(tmp_path, exported(tmp_path, HF["bert-model"]), "triton", url="https://example.org/a.zip")


@pytest.mark.parametrize(
    "options",
    [{"name": "../up"}, {"name": "a\n"}, {"url": "https://me:word@example.org/a.zip"}, {"url": "a.zip"}],
)
def test_a_name_is_one_folder_and_an_address_has_no_password(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        PackageOptions(layout="opensearch", **options)
