"""Counts the queries and documents that the model sees only a part of."""

from collections.abc import Iterable

from engine import Context
from steps.artifacts import OnnxModel
from steps.samples import Texts
from steps.samples.batches import TextBatcher
from steps.text import tokenizer_for
from steps.validate.checks.truncation import check_truncation
from steps.validate.retrieval.plan import Plan
from steps.validate.retrieval.searchers import Reranker


def check_cut_texts(model: OnnxModel, plan: Plan, limit: float | None, context: Context) -> None:
    """Those of the side that the released file reads. If it reads neither by itself, the documents."""
    searcher, sides = plan.searcher, plan.sides
    text = sides.query if model.info.text == sides.query else sides.document
    streams: dict[str, Iterable[Texts]] = {}
    if isinstance(searcher, Reranker):
        streams["pair"] = searcher.pairs()
    else:
        if text == sides.query:
            streams["query"] = [Texts(searcher.searches.queries)]
        if text == sides.document:
            streams["document"] = (Texts(texts) for _, texts in searcher.searches.corpus.parts())
    info = model.info.model_copy(update={"text": text})
    batcher = TextBatcher(info, tokenizer_for(model.tokenizer_folder, text), text.max_length)
    cut, total = list[str](), 0
    context.progress("counting the texts that are cut")
    for noun, parts in streams.items():
        first = total
        for part in parts:
            cut += [f"{noun} number {total - first + row + 1}" for row in batcher.cut_rows(part)]
            total += len(part.texts)
    check_truncation(cut, total, text.max_length, limit, context)
