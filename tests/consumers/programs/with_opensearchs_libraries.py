"""Runs packages as ml-commons' source says that it does, on its versions of onnxruntime and tokenizers."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


def answer(folder, texts, pairs=None, **_):
    config = json.loads(Path(folder, "register.json").read_text())["model_config"]
    with zipfile.ZipFile(Path(folder, "model.zip")) as archive:
        session = onnxruntime.InferenceSession(archive.read("model.onnx"), providers=["CPUExecutionProvider"])
        tokenizer = Tokenizer.from_buffer(archive.read("tokenizer.json"))
    rows = []
    for text, pair in zip(texts, pairs or [None] * len(texts), strict=True):
        tokens = tokenizer.encode(text, pair)
        feeds = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask}
        if config["model_type"] in ("bert", "albert"):
            feeds["token_type_ids"] = tokens.type_ids
        rows.append(session.run(None, {name: np.array([row], np.int64) for name, row in feeds.items()})[0][0])
    if pairs:
        return {"logits": np.array(rows).tolist()}
    assert config["pooling_mode"] == "mean"
    means = np.array([row.mean(axis=0) for row in rows])
    assert means.shape[1] == config["embedding_dimension"]
    lengths = np.linalg.norm(means, axis=1, keepdims=True) if config["normalize_result"] else 1
    return {"embedding": (means / lengths).tolist()}


print(json.dumps([answer(**job) for job in json.load(sys.stdin)]))
