"""The batches that models are measured on."""

import csv
import pickle
from functools import cache
from pathlib import Path

import numpy as np

from steps.model.tensor import Tensors
from steps.text import load_tokenizer
from steps.text.files import TOKENIZER_FILES
from steps.text.source import SourceTokenizer
from tests.hub import hub_folder

BATCH = 32
IN_FILE_ORDER = "batch 32"
_SENTENCES = 128


def read_rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix == ".tsv":
            return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        return list(csv.reader(file))


def speed_workloads(repository: str, sentences: list[str]) -> dict[str, list[Tensors]]:
    texts = sentences[:_SENTENCES]
    by_length = sorted(texts, key=lambda text: batched(repository, [text], 1)[0]["input_ids"].size)
    long = [" ".join(texts)]
    return {
        IN_FILE_ORDER: batched(repository, texts, BATCH),
        "sorted 32": batched(repository, by_length, BATCH),
        "single": batched(repository, texts[: _SENTENCES // 2], 1),
        "128 tokens": batched(repository, long, 1, max_length=128) * 8,
        "512 tokens": batched(repository, long, 1, max_length=512) * 2,
    }


def batched(repository: str, texts: list[str], size: int, max_length: int = 256) -> list[Tensors]:
    """Each batch is padded to its longest row, and holds every input that some model takes."""
    batches = []
    for start in range(0, len(texts), size):
        rows = texts[start : start + size]
        tokens = _tokenizer(repository).encode(rows, max_length=max_length)
        tensors = {"input_ids": tokens.ids, "attention_mask": tokens.mask, "token_type_ids": tokens.type_ids}
        batches.append({**tensors, "text": np.array(rows, object)})
    return batches


def save(batches: list[Tensors], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(batches))
    return path


@cache
def _tokenizer(repository: str) -> SourceTokenizer:
    return load_tokenizer(hub_folder(repository, *TOKENIZER_FILES))
