"""Searching a BEIR folder."""

from functools import cache

import numpy as np
import onnx
import pytest
import pytrec_eval
from pydantic import ValidationError

from engine import StepError
from steps.files.collection import Collection
from steps.samples.beir import read_searches
from steps.validate.options import ValidateOptions
from tests.around import AROUND, attached, in_int8
from tests.beir import made_up, write_beir
from tests.checkpoints import exported
from tests.steps.validate.toys import failed, noise
from tests.tokenizing import open_text_model

DOCUMENTS, QUERIES, QRELS = made_up()


@pytest.fixture
def beir(tmp_path):
    return write_beir(tmp_path / "beir", DOCUMENTS, QUERIES, QRELS)


@pytest.fixture
def unjudged(tmp_path):
    return write_beir(tmp_path / "unjudged", DOCUMENTS, QUERIES)


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return cache(lambda name, **options: exported(tmp_path_factory.mktemp(name), AROUND / name, **options))


def outputs_of(model, texts, pairs=None):
    return open_text_model(model.path)(list(texts), pairs)


def ndcg(table):
    """trec_eval's, of a score for each query and document."""
    run = {
        q: dict(zip(DOCUMENTS, map(float, row), strict=True)) for q, row in zip(QUERIES, table, strict=True)
    }
    rows = pytrec_eval.RelevanceEvaluator(QRELS, {"ndcg_cut.10"}).evaluate(run).values()
    return np.mean([row["ndcg_cut_10"] for row in rows])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def bits(outputs):
    return np.unpackbits(outputs["embedding"].view(np.uint8), axis=1)


def cosines(queries, documents):
    return unit(queries["embedding"].astype(float)) @ unit(documents["embedding"].astype(float)).T


def max_sim(queries, documents):
    products = np.einsum("qiw,djw->qdij", queries["token_embeddings"], documents["token_embeddings"])
    return np.where(documents["token_mask"][None, :, None], products, -np.inf).max(axis=3).sum(axis=2)


@pytest.mark.parametrize(
    ("name", "options", "similarity"),
    [
        ("prompts", {}, cosines),
        ("prompts", {"normalize": True, "output_precision": "int8"}, cosines),
        ("prompts", {"output_precision": "binary"}, lambda q, d: (bits(q)[:, None] == bits(d)).sum(axis=2)),
        ("pylate", {}, max_sim),
    ],
    ids=["dense", "int8", "binary", "late"],
)
def test_either_model_of_a_pair_scores_as_the_two_do_together(bench, beir, core, name, options, similarity):
    query, document = (
        attached(bench.folder, core(name, **options), prompt_name=n) for n in ("query", "document")
    )
    wanted = ndcg(similarity(outputs_of(query, QUERIES.values()), outputs_of(document, DOCUMENTS.values())))
    for model in (query, document):
        findings = bench.validate(model, data=beir, stages=False)
        assert failed(findings) == []
        assert findings.details["metric"]["model"] == pytest.approx(wanted)
        assert findings.details["retrieval"]["crossed"]["metric"]["model"] == pytest.approx(wanted, abs=0.01)


def test_a_sparse_model_with_and_without_its_tokenizer(bench, beir, core, monkeypatch):
    monkeypatch.setattr("steps.samples.beir._PART", 25)
    monkeypatch.setattr("steps.validate.retrieval.searchers._PART", 7)
    model = attached(bench.folder, core("splade"))
    queries, documents = (outputs_of(model, each.values())["embedding"] for each in (QUERIES, DOCUMENTS))
    for each in (model, core("splade")):
        found = bench.validate(each, data=beir, stages=False).details["metric"]
        assert [found["source"], found["model"]] == pytest.approx([ndcg(queries @ documents.T)] * 2)


def test_a_reranker_orders_the_candidates(bench, beir, core):
    model = attached(bench.folder, core("cross-encoder", task="reranking"))
    table = [
        outputs_of(model, [f"the {q}"] * len(DOCUMENTS), [*DOCUMENTS.values()])["scores"]
        for q in QUERIES.values()
    ]
    findings = bench.validate(model, data={"path": beir, "query_prompt": "the "}, stages=False)
    assert findings.details["metric"]["model"] == pytest.approx(ndcg(table))
    assert "crossed" not in findings.details["retrieval"]

    fewer = bench.validate(model, data={"path": beir, "candidates": 11}, metric="recall@10", stages=False)
    assert fewer.details["metric"]["model"] > 0.6  # The relevant ones are among them.


def test_prompts_that_the_source_does_not_name(bench, beir, core):
    query = attached(bench.folder, core("prompts"), prompt="cat ", max_length=12)
    document = attached(bench.folder, core("prompts"), prompt="dog ")
    wanted = ndcg(cosines(outputs_of(query, QUERIES.values()), outputs_of(document, DOCUMENTS.values())))
    for model, stated in ((query, {"document_prompt": "dog "}), (document, {"query_prompt": "cat "})):
        found = bench.validate(model, data={"path": beir, **stated}, stages=False)
        assert found.details["metric"]["model"] == pytest.approx(wanted)
    for stated, message in (
        ({}, "does not say what the other side gets"),
        ({"query_prompt": "cat "}, "does not say what the other side gets"),
        ({"query_prompt": "a ", "document_prompt": "b "}, "neither queries nor documents"),
        ({"document_prompt": "", "query_length": 30}, "cuts each query at 12"),
        ({"document_prompt": "", "document_length": 99}, "holds 66 tokens"),
        ({"document_prompt": "", "candidates": 20}, "does not apply to sentence-embedding"),
    ):
        with pytest.raises(StepError, match=message):
            bench.validate(query, data={"path": beir, **stated})


def damaged(bench, model):
    """With the rows of one layer's weight in another order."""
    proto = onnx.load(model.path)
    weight = next(each for each in proto.graph.initializer if list(each.dims) == [48, 16])
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight)[::-1] * 8, weight.name))
    return bench.after(model, proto, step="fuse_transformer")


def test_a_damaged_layer_fails_the_retrieval_gate(bench, beir, unjudged, core):
    # Only what is found can tell: the gates on the vectors themselves are opened wide.
    lax = {"min_cosine": -1, "max_error": 100, "atol": 100}
    model, beir = damaged(bench, core("prompts")), {"path": beir, "query_prompt": "", "document_prompt": ""}
    findings = bench.validate(model, data=beir, metric="mrr@10", max_drop=0.02, **lax)
    assert "drop in mrr@10 on the source's documents" in failed(findings)
    assert findings.details["retrieval"]["crossed"]["metric"]["interval"][0] > 0.02
    assert findings.details["lost_at"] == "fuse_transformer"
    assert failed(bench.validate(core("prompts"), data=beir, metric="mrr@10", max_drop=0.02, **lax)) == []

    both = ["overlap@10", "overlap@10 on the source's documents"]
    assert failed(bench.validate(model, data=unjudged, **lax)) == both
    assert failed(bench.validate(model, data=unjudged, min_agreement=0.01, **lax)) == []


def test_a_turned_space_finds_its_own_documents_and_not_the_sources(bench, beir):
    table = noise(32)
    model = bench.int8("sentence-embedding", table, table[:, ::-1].copy())
    findings = bench.validate(model, data=beir, min_cosine=-1, max_drop=0, min_score=0.5)
    assert failed(findings) == [
        "drop in ndcg@10 on the source's documents",
        "ndcg@10 on the source's documents",
    ]


def test_an_int8_model_without_judgements(bench, unjudged, core):
    model = attached(bench.folder, in_int8(bench.folder, core("prompts")))
    findings = bench.validate(model, data=unjudged)
    heading, _, overlap = findings.summary.rpartition(" ")
    assert heading == "passed on 16 queries and 30 documents: overlap@10"
    assert 0.9 <= float(overlap) <= 1
    with pytest.raises(StepError, match="need judgements"):
        bench.validate(model, data=unjudged, max_drop=0.01)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("corpus.jsonl", '{"_id": 1, "text": ""}\n{"_id": "1", "text": ""}', "has the _id '1' twice"),
        ("corpus.jsonl", '\n{"id": 1, "text": "a"}', 'corpus.jsonl:2 has no "_id"'),
        ("corpus.jsonl", '{"_id": 1, "text": 2}', "corpus.jsonl:1 has no text"),
        ("corpus.jsonl", '{"_id": 1, "text": "\\ud800"}', "half of a character"),
        ("corpus.jsonl", '{"_id": 1, "text": "a"}', "calls no document of corpus.jsonl relevant"),
        ("corpus.jsonl", '[\n{"_id": 1, "text": "a"}]', "corpus.jsonl:1 starts a JSON array"),
        ("qrels/test.tsv", "q0\td0\t0.5", "test.tsv:1 is not a judgement"),
        ("queries.jsonl", "", "queries.jsonl is empty"),
        ("queries.jsonl", "{", "queries.jsonl:1:2 is not valid JSON"),
        ("qrels/test.tsv", "q0 0 d0 1", "test.tsv:1 is not a judgement"),
        ("qrels/test.tsv", "other\td0\t1", "judges the query 'other'"),
    ],
)
def test_a_faulty_folder(bench, beir, core, name, content, message):
    (beir / name).write_text(content)
    with pytest.raises(StepError, match=message):
        bench.validate(core("prompts"), data=beir)


def test_what_cannot_be_measured_is_refused(bench, beir, core):
    with pytest.raises(StepError, match="cannot search it"):
        bench.validate(bench.toy("text-classification", noise(2)), data=beir)
    with pytest.raises(StepError, match="recall@100 cannot tell models apart"):
        bench.validate(core("prompts"), data=beir, metric="recall@100")
    few = write_beir(bench.folder / "few", *made_up(10, 4))
    with pytest.raises(StepError, match="overlap@10 cannot tell models apart"):
        bench.validate(core("prompts"), data=few, min_agreement=0.9)
    (beir / "qrels/test.tsv").rename(beir / "qrels/dev.tsv")
    with pytest.raises(StepError, match="Set `split` to one of: dev"):
        bench.validate(core("prompts"), data=beir)
    assert bench.validate(core("prompts"), data={"path": beir, "split": "dev"}).details["metric"]["model"] > 0


def test_every_text_that_the_model_reads_is_counted_if_cut(bench, core):
    documents = {f"d{at}": "cat " * (20 if at >= 60 else 1) for at in range(80)}
    beir = write_beir(bench.folder / "long", documents, {"q": "dog"})
    for side, share in (("document", 0.25), ("query", 0)):
        model = attached(bench.folder, core("prompts"), prompt_name=side, max_length=16)
        findings = bench.validate(model, data=beir, max_truncated=0.2, stages=False)
        assert findings.details["truncated"]["share"] == share
        assert ("share of rows cut" in failed(findings)) == bool(share)


@pytest.mark.parametrize(
    "content",
    [
        "1\t2\t3\n",
        "topic\tdoc\tgrade\r\n1\t2\t3.0\r\n",
        '"query-id"\t"corpus-id"\t"score"\n"1"\t"2"\t"3"\n',
        "\tcorpus-id\tQuery_ID\tscore\t\n0\t2\t1\t3\t\n",
    ],
)
def test_judgements_as_data_frames_and_spreadsheets_save_them(tmp_path, content):
    write_beir(tmp_path, dict.fromkeys("012", ""), dict.fromkeys("012", ""), {"0": {}})
    (tmp_path / "qrels/test.tsv").write_text(content)
    searches = read_searches(Collection(path=tmp_path), print)
    assert (searches.query_ids, searches.grades) == (["1"], [{2: 3}])


def test_the_halves_share_no_query(beir):
    first, second = (read_searches(Collection(path=beir), print, half) for half in (1, 2))
    assert (len(first.grades), sorted(first.query_ids + second.query_ids)) == (8, sorted(QUERIES))


def test_options_that_do_not_fit(beir):
    for options, message in (
        ({"data": beir, "metric": "accuracy"}, "does not apply to a BEIR folder"),
        ({"data": beir / "corpus.jsonl", "metric": "ndcg@10"}, "needs a BEIR folder"),
        ({"data": beir, "metric": "ndcg"}, 'Did you mean "ndcg@10"'),
        ({"data": beir, "metric": "ndcg@0"}, "1 to 1000"),
        ({"data": beir / "qrels"}, "lacks corpus.jsonl and queries.jsonl"),
        ({"data": {"path": beir, "label": "x"}}, "label"),
        ({"baseline": beir}, "not a release"),
    ):
        with pytest.raises(ValidationError, match=message):
            ValidateOptions.model_validate(options)


PLUGIN = """
    from engine import Context, step
    from steps.api import OnnxModel

    @step
    def damage(model: OnnxModel, context: Context) -> OnnxModel:
        import onnx_ir as ir
        from steps.api import derive, read_core

        core = read_core(model)
        weight = next(each for each in core.graph.initializers.values() if list(each.shape) == [48, 16])
        weight.const_value = ir.tensor(weight.const_value.numpy()[::-1] * 8, name=weight.name)
        return derive(model, core, context.out, step="damage")
"""
RECIPE = f"""
    version: 1
    plugins: [damage.py]
    steps:
      - {{uses: load, with: {{source: "{AROUND / "prompts"}"}}}}
      - uses: export
      - uses: damage
      - uses: validate
        with:
          data: {{path: beir, query_prompt: "", document_prompt: ""}}
          max_drop: 0.02
          min_cosine: -1
          max_error: 100
          atol: 100
"""


def test_the_command_releases_no_damaged_model(project):
    write_beir(project / "beir", DOCUMENTS, QUERIES, QRELS)
    project.write("damage.py", PLUGIN)
    project.write("toy.yaml", RECIPE)
    ran = project.run(status=3)
    assert "drop in ndcg@10 on the source's documents" in ran.stderr
    assert ran.steps["validate"]["details"]["lost_at"] == "damage"
    assert not (project / "dist/toy").exists()
