"""The option that names a BEIR folder and says how it is searched. `steps.samples.beir` reads it."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from engine import InputPath, Options
from steps.files.hub_address import HubAddress

CORPUS, QUERIES = "corpus.jsonl", "queries.jsonl"
Similarity = Literal["cosine", "dot", "euclidean", "manhattan"]


class Searched(Options):
    """How a folder is searched, wherever it is."""

    path: Path | str
    split: str | None = Field(None, pattern=r"^[\w.-]+$", examples=["dev"])
    """Which file of qrels/ has the judgements. By default `test`."""
    query_prompt: str | None = Field(None, examples=["query: "])
    """What goes before each query. By default the source's prompt for queries, or the model's own."""
    document_prompt: str | None = Field(None, examples=["passage: "])
    """The same for documents."""
    query_length: int | None = Field(None, ge=8, examples=[64])
    """The most tokens of a query, where the model itself reads only documents. By default the source's."""
    document_length: int | None = Field(None, ge=8, examples=[256])
    """The most tokens of a document, where the model itself reads only queries."""
    similarity: Similarity | None = Field(None, examples=["dot"])
    """How your index compares embeddings. By default as the source says, or else `cosine`; sparse, `dot`."""
    candidates: int | None = Field(None, ge=11, le=1000, examples=[30])
    """How many of BM25's best documents a reranker orders for each query. By default 100."""


class HubCollection(HubAddress, Searched):
    path: str = Field(examples=["hf:datasets/mteb/scifact"])
    """A BEIR folder that is a data set on the hub, or is in one. The lock pins its commit."""


class Collection(Searched):
    path: InputPath = Field(examples=["data/scifact"])
    """A folder with corpus.jsonl, queries.jsonl and, if you have judgements, qrels/test.tsv."""

    @field_validator("path")
    @classmethod
    def _has_both_files(cls, path: Path) -> Path:
        if missing := [name for name in (CORPUS, QUERIES) if not (path / name).is_file()]:
            raise ValueError(
                f"{path.name} lacks {' and '.join(missing)}, so it is not a BEIR folder. "
                "Give one, or a data file"
            )
        return path
