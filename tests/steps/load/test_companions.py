"""What lies around a checkpoint's weights: sentence-transformers' files, heads saved apart, the README."""

import json
import shutil

import numpy as np
import pytest

from engine import StepError
from engine.testing import run_step
from steps.checkpoint.sentence_keys import ACCOUNTS
from steps.checkpoint.store import read_remarks
from steps.load import load
from steps.load.options import LoadOptions
from steps.sources.encoder.plan import plan_model
from tests.checkpoints import FIXTURES, HF, copied, exported, loaded
from tests.sources.judge import answers, release
from tests.sources.material import edit

FAULTS = FIXTURES / "faults"
RERANKER, NORMALIZED = (FAULTS / name / "model" for name in ("reranker-prompt", "normalized-tokens"))
SETTINGS = "config_sentence_transformers.json"


def changed(source, work, files):
    """A copy in which these JSON files have more keys. A file that is not there is written as it is."""
    folder = copied(source, work)
    for name, content in files.items():
        if isinstance(content, dict):
            edit(folder / name, lambda values, content=content: values | content)
        else:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content)
    return folder


def planned(work, source, **options):
    return plan_model(loaded(work, source).folder, print, **options).info


@pytest.mark.parametrize(
    ("name", "output", "facts"),
    [
        ("untied-head", "logits", {"pooling": None, "normalize": None, "activation": None}),
        ("normalized-tokens", "embedding", {"pooling": ["mean"], "normalize": False}),
        ("reranker-prompt", "logits", {"prompt": None, "activation": "Sigmoid"}),
    ],
)
def test_the_release_answers_as_the_library_that_saved_it(name, output, facts, tmp_path):
    case = json.loads((FAULTS / name / "expected.json").read_text("utf-8"))
    model = release(FAULTS / name / "model", tmp_path, "text_pair" in case["feed"])
    for row, wanted in zip(answers(model, case["feed"]), case["output"], strict=True):
        np.testing.assert_allclose(row[output], wanted, atol=2e-5)
    assert model.info.model_dump(include=set(facts)) == facts


def test_a_rerankers_prompt_is_the_callers_until_a_tokenizer_is_attached(tmp_path):
    assert exported(tmp_path, RERANKER).info.prompt == "query: "


@pytest.mark.parametrize(
    ("config", "activation"),
    [
        ({"sentence_transformers": {"activation_fn": "torch.nn.Identity"}}, "Identity"),
        ({"sbert_ce_default_activation_function": "torch.nn.modules.activation.Tanh"}, "Tanh"),
        ({}, "Sigmoid"),
    ],
)
def test_older_places_of_the_activation(config, activation, tmp_path):
    source = changed(RERANKER, tmp_path, {SETTINGS: {"activation_fn": None}, "config.json": config})
    assert read_remarks(loaded(tmp_path, source).folder).activation == activation


def test_an_onnx_file_keeps_the_prompt_activation_and_licence_of_its_folder(tmp_path):
    source = changed(RERANKER, tmp_path, {"README.md": "---\nlicense: mit\n---\n", "onnx/model.onnx": ""})
    model = exported(tmp_path, source, prompt_by_caller=True)
    shutil.copyfile(model.path, source / "onnx/model.onnx")
    for info in (model.info, loaded(tmp_path, source, file="onnx/model.onnx").info):
        assert (info.prompt, info.activation, info.license) == ("query: ", "Sigmoid", "mit")


def test_pooling_and_normalize_are_those_of_the_model_that_is_built(tmp_path):
    info = planned(tmp_path, NORMALIZED, pooling="cls", normalize=True)
    assert (info.pooling, info.normalize) == (["cls"], True)


@pytest.mark.parametrize(
    ("readme", "license"),
    [
        ("---\r\ntags: [a]\r\nlicense: 'apache-2.0'\r\n---\r\n# A\r\n---\r\n", "apache-2.0"),
        ("---\nlicense:\n- mit\n- cc-by-4.0\n---", "mit, cc-by-4.0"),
        ("---\nlicense: [mit\n---\n", None),
        ("---\nwords\n---\n", None),
        ("# A\n\nlicense: mit\n", None),
    ],
)
def test_the_licence_is_that_of_the_front_matter(readme, license, tmp_path):
    weights = changed(NORMALIZED, tmp_path, {"README.md": readme}) / "model.safetensors"
    assert read_remarks(loaded(tmp_path, weights).folder).license == license
    assert ("README.md" in LoadOptions(source=weights).other_files()) == bool(license)


def test_a_setfit_head_is_not_left_out(tmp_path):
    assert planned(tmp_path, FAULTS / "setfit/model").labels == ["a", "b", "c"]


def test_modules_without_their_listing_are_named(tmp_path):
    source = copied(HF["sentence-dense"], tmp_path)
    assert run_step(load, tmp_path, source=source).findings.notes == []
    (source / "modules.json").unlink()
    notes = run_step(load, tmp_path, source=source).findings.notes
    assert {"1_Pooling/", "2_Dense/"} <= {note.split()[0] for note in notes}


@pytest.mark.parametrize("name", ["sparse_linear.pt", "adapter_config.json", "4_Dense/config.json"])
def test_an_unused_file_is_named_and_is_in_a_single_files_key(name, tmp_path):
    weights = changed(NORMALIZED, tmp_path, {name: "{}"}) / "model.safetensors"
    [note] = run_step(load, tmp_path, source=weights).findings.notes
    assert note.startswith(name.removesuffix("config.json"))
    assert {name, "2_Normalize/config.json"} <= LoadOptions(source=weights).other_files().keys()


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("sentence-keys/*.json")), ids=lambda file: file.stem)
def test_every_key_that_sentence_transformers_reads_is_accounted_for(file):
    read = json.loads(file.read_text())
    assert read.keys() == ACCOUNTS.keys()
    for kind, keys in read.items():
        listed = [key for group in ACCOUNTS[kind] for key in group]
        assert len(set(listed)) == len(listed)
        assert keys.keys() - set(listed) == set(), kind
        for key, default in ACCOUNTS[kind].defaults.items():
            assert keys.get(key) in (None, default), key


@pytest.mark.parametrize(
    ("kind", "key"), [(kind, key) for kind, account in ACCOUNTS.items() for key in account.defaults]
)
def test_a_key_that_is_held_to_its_default_is_refused_by_name(kind, key, tmp_path):
    usual = ACCOUNTS[kind].defaults[key]
    values = {"module_output_name": "sentence_embedding"} if kind == "Normalize" else {}
    values[key] = not usual if isinstance(usual, bool) else "token_embeddings"
    source = HF["sentence-dense"] if kind == "Dense" else NORMALIZED
    folder = min(source.glob(f"*_{kind}")).name
    with pytest.raises(StepError, match=key):
        planned(tmp_path, changed(source, tmp_path, {f"{folder}/config.json": values}))


def test_a_key_that_no_version_reads_is_named(tmp_path):
    source, notes = changed(NORMALIZED, tmp_path, {"1_Pooling/config.json": {"skip_first": 2}}), []
    plan_model(loaded(tmp_path, source).folder, notes.append)
    assert any("Pooling module has skip_first" in note for note in notes)


def test_another_kind_of_model_is_not_taken_for_an_embedder(tmp_path):
    with pytest.raises(StepError, match="model_type: SparseEncoder"):
        planned(
            tmp_path,
            changed(NORMALIZED, tmp_path, {SETTINGS: {"model_type": "SparseEncoder"}}),
            task="sentence-embedding",
        )


def test_a_module_after_a_cross_encoder_is_refused(tmp_path):
    source = copied(RERANKER, tmp_path)
    module = {"name": "1", "path": "1_LSTM", "type": "sentence_transformers.models.LSTM"}
    edit(source / "modules.json", lambda modules: [*modules, module])
    with pytest.raises(StepError, match="LSTM module after the cross-encoder"):
        planned(tmp_path, source, task="text-classification")


def test_two_modules_of_one_name_are_refused(tmp_path):
    source = copied(NORMALIZED, tmp_path)
    edit(source / "modules.json", lambda modules: [module | {"name": "0"} for module in modules])
    with pytest.raises(StepError, match="two modules one name"):
        loaded(tmp_path, source)
