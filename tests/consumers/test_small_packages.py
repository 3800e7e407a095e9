"""Packages of the tiny checkpoints, in the libraries themselves."""

import json

import numpy as np
import pytest

from steps.layouts.parts.tokenizer_json import first_format
from steps.samples import validation_texts
from steps.text import load_tokenizer
from steps.text.hard_texts import hard_texts
from tests.around import AROUND, attached
from tests.checkpoints import FIXTURES, HF, assert_close, copied, expected, exported
from tests.consumers.support import HUB_CONSUMERS, PROGRAMS, ask, call, python_of
from tests.packages import answers, one_logit, packaged, sentence_model
from tests.tokenizing import FROZEN, frozen_files

pytestmark = pytest.mark.consumers

LENGTH = 48
TEXTS = [*validation_texts()[:20], validation_texts()[-1], ""]


@pytest.fixture(scope="module")
def embedders(tmp_path_factory):
    """By name. Between them they have dense layers, every pooling, prompts and each kind of tokenizer."""

    def build(source, **options):
        work = tmp_path_factory.mktemp("embedder")
        source = source(work) if callable(source) else source
        return work, attached(
            work, exported(work, source, task="sentence-embedding"), max_length=LENGTH, **options
        )

    names = (
        "sentence-dense",
        "sentence-poolings",
        "roberta-model",
        "xlm-roberta-model",
        "mpnet-model",
        "modernbert-model",
    )
    return {
        **{name: build(HF[name]) for name in names},
        "normalised": build(sentence_model),
        "prompt": build(sentence_model, prompt="the cat: "),
        "unpooled prompt": build(
            lambda work: sentence_model(work, {"include_prompt": False}), prompt="the cat: "
        ),
    }


@pytest.mark.parametrize("library", [*HUB_CONSUMERS, "opensearch"])
def test_each_consumer_gives_the_models_embeddings(embedders, library):
    layout = "opensearch" if library == "opensearch" else "huggingface"
    jobs = [{"folder": packaged(*each, layout).artifact.files, "texts": TEXTS} for each in embedders.values()]
    for (name, (_, model)), given in zip(embedders.items(), ask(library, jobs), strict=True):
        np.testing.assert_allclose(
            given["embedding"], answers(model, TEXTS)["embedding"], atol=5e-5, err_msg=name
        )


def test_optimum_gives_transformers_outputs_for_every_task(tmp_path):
    names = ("bert-sequence", "bert-qa", "distilbert-token", "roberta-sequence", "mpnet-mlm", "electra-model")
    jobs = []
    for name in names:
        model, stored = exported(tmp_path, HF[name]), expected(HF[name])
        jobs.append(
            {
                "folder": packaged(tmp_path, model).artifact.files,
                "texts": stored["text"].tolist(),
                "pairs": stored["text_pair"].tolist(),
                "keep": [spec.role for spec in model.info.outputs if spec.role != "pooler_output"],
            }
        )
    for name, given in zip(names, ask("optimum", jobs), strict=True):
        assert_close(given, expected(HF[name]))


def test_transformers_js_feeds_a_pairs_token_types(tmp_path):
    folder, stored = (
        packaged(tmp_path, exported(tmp_path, HF["bert-sequence"])).artifact.files,
        expected(HF["bert-sequence"]),
    )
    job = {"folder": folder, "texts": stored["text"].tolist(), "pairs": stored["text_pair"].tolist()}
    assert_close(*ask("transformers.js", [job]), stored)


@pytest.mark.parametrize(
    ("library", "layout"), [("sentence-transformers", "huggingface"), ("opensearch",) * 2]
)
def test_a_rerankers_scores_get_their_activation_once(tmp_path, library, layout):
    sources = (one_logit(tmp_path), AROUND / "cross-encoder")
    models = [
        attached(tmp_path, exported(tmp_path, each, task="reranking"), max_length=LENGTH) for each in sources
    ]
    rows = {"texts": TEXTS[:-1], "pairs": TEXTS[-2::-1], "keep": ["scores"]}
    jobs = [{"folder": packaged(tmp_path, model, layout).artifact.files, **rows} for model in models]
    for model, given in zip(models, ask(library, jobs), strict=True):
        [scores] = given.values()
        np.testing.assert_allclose(
            scores.ravel(), answers(model, rows["texts"], rows["pairs"])["scores"], atol=5e-5
        )


def test_an_old_tokenizers_library_reads_every_form_of_tokenizer_as_we_do(tmp_path):
    jobs, wanted = [], []
    for name in (name for name in FROZEN if not name.startswith("paddlenlp")):
        folder = frozen_files(name, tmp_path / name)
        source, file = load_tokenizer(folder), tmp_path / f"{name}.json"
        file.write_text(json.dumps(first_format(source, folder, LENGTH, [])))
        texts = [*TEXTS, *hard_texts(source, LENGTH)]
        jobs.append({"file": str(file), "texts": texts, "pairs": ["a b"] * len(texts)})
        wanted.append(source.encode(texts, jobs[-1]["pairs"], max_length=LENGTH).ids.tolist())
    printed = call(python_of("opensearch"), PROGRAMS / "with_old_tokenizers.py", input=json.dumps(jobs))
    assert [
        job["file"]
        for job, ours, theirs in zip(jobs, wanted, json.loads(printed), strict=True)
        if ours != theirs
    ] == []


def bare_bpe(work):
    folder = copied(HF["roberta-model"], work)
    model = json.loads((folder / "tokenizer.json").read_text())["model"]
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.json").write_text(json.dumps(model["vocab"]))
    (folder / "merges.txt").write_text("".join(f"{' '.join(merge)}\n" for merge in model["merges"]))
    return folder


def test_transformers_reads_a_tokenizer_json_that_we_wrote_as_we_do(tmp_path):
    sources = (
        bare_bpe(tmp_path),
        FIXTURES / "paddlenlp_ernie3_cls",
        FIXTURES / "ernie_dygraph",
        HF["xlm-roberta-model"],
    )
    jobs, wanted = [], []
    for source in sources:
        model = exported(tmp_path, source)
        outcome, tokenizer = packaged(tmp_path, model), load_tokenizer(model.tokenizer_folder)
        length = outcome.findings.details["max_length"]
        texts = [*TEXTS, *hard_texts(tokenizer, length)]
        jobs.append({"folder": outcome.artifact.files, "texts": texts, "keep": ["input_ids"]})
        wanted.append(tokenizer.encode(texts, max_length=length).ids)
    for ids, given in zip(wanted, ask("optimum", jobs), strict=True):
        np.testing.assert_array_equal(given["input_ids"], ids)


def test_tritons_schema_reads_the_config(tmp_path):
    model = exported(tmp_path, HF["bert-qa"], rename={"end_logits": 'the "énd"'})
    folder = packaged(tmp_path, attached(tmp_path, model, pairs=True), "triton").artifact.files
    stated = (folder / "model/config.pbtxt").read_text()
    config = json.loads(call(python_of("triton"), PROGRAMS / "with_tritons_schema.py", input=stated))
    assert (config["name"], config["backend"]) == ("model", "onnxruntime")
    assert config["input"] == [
        {"name": name, "data_type": "TYPE_STRING", "dims": ["-1"]} for name in ("text", "text_pair")
    ]
    assert config["output"][1] == {"name": 'the "énd"', "data_type": "TYPE_FP32", "dims": ["-1", "-1"]}
    assert config["model_operations"] == {"op_library_filename": ["libortextensions.so"]}
