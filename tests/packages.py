"""Makes packages of the tiny checkpoints."""

import json

import numpy as np
from safetensors.numpy import load_file

from engine.testing import run_step
from steps.onnx.session import open_session, run_session
from steps.package import package
from tests.checkpoints import HF, change_tensors, copied


def packaged(work, model, layout="huggingface", **options):
    outcome = run_step(package, work, model, layout=layout, **options)
    assert [gate.passed for gate in outcome.findings.gates] == [True]
    return outcome


def sentence_model(work, pooling=None, **settings):
    """A BERT with a mean and Normalize, as sentence-transformers saves one."""
    folder = copied(HF["bert-model"], work)
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    files = {
        "modules.json": [
            {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
            for kind, path in modules.items()
        ],
        "1_Pooling/config.json": {
            "word_embedding_dimension": 16,
            "pooling_mode_mean_tokens": True,
            **(pooling or {}),
        },
        "config_sentence_transformers.json": settings,
    }
    (folder / "1_Pooling").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def one_logit(work):
    """A reranker: the classifier's first row."""
    folder = copied(HF["bert-sequence"], work, id2label={"0": "score"}, label2id={"score": 0})
    tensors = load_file(folder / "model.safetensors")
    change_tensors(
        folder / "model.safetensors",
        {name: array[:1] for name, array in tensors.items() if name.startswith("classifier.")},
    )
    return folder


def answers(model, texts, pairs=None):
    """Those of a model with a tokenizer."""
    feeds = {"text": texts} | ({"text_pair": pairs} if pairs else {})
    session = open_session(model.path, extensions=True)
    return run_session(session, {name: np.array(column, object) for name, column in feeds.items()})
