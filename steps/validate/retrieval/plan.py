"""Settles what is searched and by whom. All that can be refused is refused here, before anything runs."""

from dataclasses import dataclass
from typing import Literal, get_args

from engine import Context, StepError
from steps.artifacts import ModelInfo, OnnxModel, Precision, TextInput
from steps.checkpoint.store import read_contents
from steps.files.collection import Collection, Similarity
from steps.measure.ranking import depth_of
from steps.measure.vectors import Kind
from steps.samples import takes_pairs
from steps.samples.batches import reads_text
from steps.samples.beir import Searches, read_searches
from steps.validate.baseline.choice import choose_earlier, needs_text, open_baseline
from steps.validate.baseline.limits import coarser
from steps.validate.baseline_option import Baseline
from steps.validate.options import ValidateOptions
from steps.validate.retrieval.readers import baseline_reader, model_reader, source_reader
from steps.validate.retrieval.searchers import Readers, Reranker, VectorSearcher
from steps.validate.retrieval.sides import Sides, pair_setup, sides_of

TOP = 10
"""How many documents the overlap is of."""
_OVERLAP = f"overlap@{TOP}"
_CANDIDATES = 100
_NOT_FOR = {
    "dense": ("candidates",),
    "sparse": ("candidates",),
    "late": ("candidates", "similarity"),
    "pairs": ("similarity", "query_length", "document_length"),
}


@dataclass(frozen=True)
class Plan:
    searcher: VectorSearcher | Reranker
    sides: Sides
    metric: str | None
    """None without judgements."""
    source: Readers
    model: Readers
    baseline: Readers | None
    baseline_precision: Precision
    """The coarser of the baseline's and the model's."""


def plan_retrieval(model: OnnxModel, data: Collection, options: ValidateOptions, context: Context) -> Plan:
    kind = _kind(model.info)
    if kind is None or not reads_text(model):
        raise StepError(
            f"data is a BEIR folder, and this {model.info.task or 'kind of'} model cannot search it",
            hint="That takes a tokenizer, and the task sentence-embedding, sparse-embedding, "
            "late-interaction or reranking.",
            option="data",
        )
    for name in _NOT_FOR[kind]:
        if getattr(data, name) is not None:
            raise StepError(f"`{name}` does not apply to {model.info.task}", hint="Remove it.", option="data")
    searches = read_searches(data, context.note, options.half)
    metric = _metric(searches, options)
    depth, ranked = max(TOP, depth_of(metric) if metric else 0), len(searches.corpus.numbers)
    searcher: VectorSearcher | Reranker
    if kind == "pairs":
        sides = Sides(*[pair_setup(model)] * 2)
        prompts = data.query_prompt or "", data.document_prompt or ""
        searcher = Reranker(searches, depth, data.candidates or _CANDIDATES, prompts, context)
        ranked = min(ranked, searcher.candidates)
        how = f"The model orders BM25's best {ranked} for each query{', and the relevant' * bool(metric)}."
    else:
        sides = sides_of(model, data)
        searcher = VectorSearcher(searches, depth, kind, _similarity(model, kind, data), context)
        how = f"Queries have {_told(sides.query)}, and documents {_told(sides.document)}."
        how += "" if kind == "late" else f" The similarity is {searcher.similarity}."
    _check_can_fail(metric, ranked, options)
    context.note(
        f"Searched {len(searches.corpus.numbers)} documents with {len(searches.queries)} queries. {how}"
    )
    if options.reference:
        context.note("`reference` answers a sample of the texts. The built-in reference does the searching.")
    source, own = (
        Readers(*(reader(model, text, options.threads, context) for text in sides))
        for reader in (source_reader, model_reader)
    )
    baseline, precision = None, model.info.precision
    if options.baseline:
        baseline, precision = _baseline(model.info, options.baseline, sides, options.threads, context)
    return Plan(searcher, sides, metric, source, own, baseline, precision)


def _kind(info: ModelInfo) -> Kind | Literal["pairs"] | None:
    shapes = {spec.role: spec.shape for spec in info.outputs}
    if "token_embeddings" in shapes:
        return "late" if "token_mask" in shapes else None
    if "embedding" in shapes:
        return None if takes_pairs(info) else "sparse" if info.task == "sparse-embedding" else "dense"
    has_score = "scores" in shapes or shapes.get("logits", [])[1:] == [1]
    return "pairs" if has_score and (info.text is None or info.text.pairs) else None


def _metric(searches: Searches, options: ValidateOptions) -> str | None:
    if searches.grades:
        return options.metric or f"ndcg@{TOP}"
    asked = options.wants_score or (options.baseline and options.baseline.max_drop is not None)
    if asked:
        raise StepError(
            "metric, max_drop and min_score need judgements, and data has no qrels/test.tsv",
            hint=f"Add it, or set min_agreement: the share of each query's top {TOP} that must stay.",
            option="data",
        )
    return None


def _check_can_fail(metric: str | None, ranked: int, options: ValidateOptions) -> None:
    gated = {"metric": metric} if metric else {"data": _OVERLAP}
    for option, limits in (("min_agreement", options), ("baseline", options.baseline)):
        if limits and limits.min_agreement is not None:
            gated[option] = _OVERLAP
    for option, measure in gated.items():
        if measure.startswith(("recall", "overlap")) and depth_of(measure) >= ranked:
            raise StepError(
                f"{measure} cannot tell models apart, since each query ranks only {ranked} documents",
                hint="Give more documents or `candidates`, or use ndcg with judgements.",
                option=option,
            )


def _similarity(model: OnnxModel, kind: Kind, data: Collection) -> Similarity:
    stated: str | None = data.similarity
    if stated is None and model.info.reference["kind"] == "encoder":
        stated = read_contents(model.source_folder).sentence_settings.similarity
    if kind == "late":
        return "dot"
    stated = {"dot_product": "dot"}.get(stated or "", stated) or ("cosine" if kind == "dense" else "dot")
    known: tuple[Similarity, ...] = get_args(Similarity) if kind == "dense" else ("dot", "cosine")
    for similarity in known:
        if similarity == stated:
            return similarity
    raise StepError(
        f"the similarity {stated} is not implemented for {kind} embeddings",
        hint=f"Set data's `similarity` to one of: {', '.join(known)}.",
        option="data",
    )


def _told(text: TextInput) -> str:
    return (
        f"{f'the prompt {text.prompt!r}' if text.prompt else 'no prompt'} and up to {text.max_length} tokens"
    )


def _baseline(
    info: ModelInfo, baseline: Baseline, sides: Sides, threads: int | None, context: Context
) -> tuple[Readers, Precision]:
    models = open_baseline(baseline, threads)
    is_reranker = _kind(info) == "pairs"
    if is_reranker and (baseline.query_model or baseline.document_model):
        raise StepError("a reranker has one model", hint="Name the baseline's by `model`.", option="baseline")
    if is_reranker and not baseline.same_index:
        raise StepError("a reranker has no index", hint="Remove `same_index`.", option="baseline")
    pool = {baseline.model: models[baseline.model]} if baseline.model else models
    chosen = []
    for role, text in sides._asdict().items():
        option = "model" if is_reranker else f"{role}_model"
        named = getattr(baseline, option)
        chosen.append(needs_text(choose_earlier(models if named else pool, named, info, text, option)))
        if _kind(chosen[-1].model.info) != _kind(info):
            message = f"the baseline's {chosen[-1].model.stem}.onnx is not of the task {info.task}"
            raise StepError(message, hint="Name a release of the same task.", option="baseline")
    stems = dict.fromkeys(f"{each.model.stem}.onnx" for each in chosen)
    context.note(f"The baseline searched with {' and '.join(stems)}.")
    return Readers(*map(baseline_reader, chosen)), coarser(info, *(each.model.info for each in chosen))
