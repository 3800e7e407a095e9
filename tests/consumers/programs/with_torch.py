"""Answers a list of jobs on standard input with sentence-transformers or Optimum."""

import json
import sys

import numpy as np
import optimum.onnxruntime
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoConfig, AutoTokenizer


def sentence_transformers(folder, texts, pairs=None, backend="onnx"):
    settings = {"backend": backend, "local_files_only": True}
    if backend == "onnx":
        settings["model_kwargs"] = {"export": False, "provider": "CPUExecutionProvider"}
    if pairs:
        return {"scores": CrossEncoder(folder, **settings).predict(list(zip(texts, pairs, strict=True)))}
    return {"embedding": SentenceTransformer(folder, **settings).encode(texts)}


def with_optimum(folder, texts, pairs=None):
    head = AutoConfig.from_pretrained(folder).architectures[0].partition("For")[2] or "FeatureExtraction"
    kind = getattr(optimum.onnxruntime, f"ORTModelFor{head}")
    model = kind.from_pretrained(folder, subfolder="onnx", local_files_only=True)
    tokens = AutoTokenizer.from_pretrained(folder)(
        texts, pairs, padding=True, truncation=True, return_tensors="np"
    )
    outputs = dict(model(**tokens))
    if "last_hidden_state" in outputs:
        mask = tokens["attention_mask"][..., None]
        outputs["embedding"] = (outputs["last_hidden_state"] * mask).sum(axis=1) / mask.sum(axis=1)
    return outputs | {"input_ids": tokens["input_ids"]}


def answer(library, keep, **job):
    outputs = {"sentence-transformers": sentence_transformers, "optimum": with_optimum}[library](**job)
    return {name: np.asarray(outputs[name]).tolist() for name in keep}


print(json.dumps([answer(**job) for job in json.load(sys.stdin)]))
