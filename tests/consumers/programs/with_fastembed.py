"""Answers a list of jobs on standard input with fastembed."""

import json
import sys
import tempfile
from pathlib import Path

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType


def answer(name, folder, texts, **_):
    width = json.loads(Path(folder, "1_Pooling/config.json").read_text())["word_embedding_dimension"]
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, False, ModelSource(hf=name), width)
    with tempfile.TemporaryDirectory() as cache:
        model = TextEmbedding(name, cache, specific_model_path=folder, local_files_only=True)
        return {"embedding": [row.tolist() for row in model.embed(texts, batch_size=16)]}


print(json.dumps([answer(f"local/{index}", **job) for index, job in enumerate(json.load(sys.stdin))]))
