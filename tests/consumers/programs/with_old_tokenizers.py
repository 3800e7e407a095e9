"""Gives the ids for a list of jobs on standard input, with a `tokenizers` from before version 1."""

import json
import sys

from tokenizers import Tokenizer


def answer(file, texts, pairs):
    rows = Tokenizer.from_file(file).encode_batch(list(zip(texts, pairs, strict=True)))
    return [row.ids for row in rows]


print(json.dumps([answer(**job) for job in json.load(sys.stdin)]))
