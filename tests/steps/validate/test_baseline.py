"""Holding a model to an earlier release."""

import shutil

import pytest

from engine import StepError, digest_file, link
from engine.release.manifest import Manifest
from steps.targets import library_name, this_machine
from tests.around import AROUND, attached
from tests.beir import made_up, write_beir
from tests.checkpoints import FIXTURES, exported
from tests.steps.validate.toys import failed, graph, noise, table_of

VERSION_1 = FIXTURES / "version1/release"
LABELS = ["bad", "good"]
TABLE = table_of(2, good=[0, 1], bad=[1, 0], great=[0, 1], slow=[1, 0])


def release_of(folder, edit=lambda entry: entry, **models):
    entries = {}
    for stem, model in models.items():
        deliverable = model.deliverable()
        files = {
            name.replace("{stem}", stem): model.folder / file for name, file in deliverable.files.items()
        }
        for name, file in files.items():
            link(file, folder / name)
        digests = {name: digest_file(file) for name, file in files.items()}
        entries[stem] = edit({"step": "last", "files": digests, **deliverable.manifest})
    manifest = Manifest(name="old", models=entries, sources=[], steps={}, tools={})
    (folder / "manifest.json").write_bytes(manifest.encode())
    for name in ("README.md", "provenance.intoto.json"):
        (folder / name).touch()
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    sums = [f"{digest_file(path)}  {path.relative_to(folder)}\n" for path in files]
    (folder / "SHA256SUMS").write_text("".join(sums))
    return folder


def classifier(bench, table=TABLE, labels=LABELS):
    return bench.toy("text-classification", table, labels)


def test_a_release_of_version_1(bench):
    def model(*labels):
        patch = {"id2label": {str(at): label for at, label in enumerate(labels)}}
        core = exported(bench.folder, FIXTURES / "hf/bert-sequence", patch, task="text-classification")
        return attached(bench.folder, core, max_length=32)

    same = bench.validate(model("no", "maybe", "yes"), baseline=VERSION_1, stages=False)
    assert (failed(same), same.details["baseline"]["cosines"]["logits"] > 0.99) == ([], True)
    turned = bench.validate(model("yes", "no", "maybe"), baseline=VERSION_1, stages=False)
    assert failed(turned) == ["label agreement, near ties aside against the baseline"]


def test_labels_are_matched_by_name(bench):
    old = release_of(bench.folder / "old", model=classifier(bench, TABLE[:, ::-1].copy(), LABELS[::-1]))
    data = bench.data("texts.txt", "good\nbad\ngreat\nslow")
    assert (
        bench.validate(classifier(bench), data=data, baseline=old).details["baseline"]["agreement"]["value"]
        == 1
    )
    with pytest.raises(StepError, match="has labels that this model lacks: bad"):
        bench.validate(classifier(bench, labels=["other", "good"]), data=data, baseline=old)
    with pytest.raises(StepError, match="max_drop needs labels"):
        bench.validate(classifier(bench), data=data, baseline={"path": old, "max_drop": 0})


def test_with_labels_it_may_differ_but_not_be_worse(bench):
    data = bench.data("dev.tsv", "text\tlabel\n" + "good\t1\nbad\t0\ngreat\t1\nslow\t0\n" * 10)
    worse = classifier(bench, table_of(2, good=[0, 1], bad=[1, 0], great=[1, 0], slow=[1, 0]))
    of_better, of_worse = (
        release_of(bench.folder / n, model=m) for n, m in (("a", classifier(bench)), ("b", worse))
    )

    findings = bench.validate(worse, data=data, baseline=of_better, min_score=0.5)
    assert failed(findings) == ["drop in accuracy against the baseline"]
    assert findings.details["baseline"]["metric"]["drop"] == 0.25
    assert failed(bench.validate(worse, data=data, baseline={"path": of_better, "max_drop": 0.25})) == []
    assert failed(bench.validate(classifier(bench), data=data, baseline=of_worse)) == []
    strict = bench.validate(classifier(bench), data=data, baseline={"path": of_worse, "min_agreement": 0.9})
    assert failed(strict) == ["label agreement against the baseline"]


def test_embeddings_must_be_close(bench):
    same, other, wider = (
        bench.toy("sentence-embedding", each) for each in (noise(32), noise(32, 1), noise(48))
    )
    old, data = release_of(bench.folder / "old", model=same), bench.data("texts.txt", "good film\nbad")
    assert [failed(bench.validate(model, data=data, baseline=old)) for model in (same, other, wider)] == [
        [],
        ["embedding: cosine against the baseline"],
        ["outputs against the baseline"],
    ]


def test_a_retrained_model_does_not_fit_the_old_index(bench):
    beir = write_beir(bench.folder / "beir", *made_up())
    old = release_of(bench.folder / "old", model=bench.toy("sentence-embedding", noise(32)))
    turned, wider = (bench.toy("sentence-embedding", each) for each in (noise(32)[:, ::-1].copy(), noise(48)))
    for model, gate in ((turned, "drop in ndcg@10 on the baseline's documents"), (wider, "vector size")):
        assert failed(bench.validate(model, data=beir, baseline={"path": old, "max_drop": 0.1})) == [gate]
        anew = {"path": old, "max_drop": 0.1, "same_index": False}
        assert failed(bench.validate(model, data=beir, baseline=anew)) == []


def test_the_baselines_two_models_are_told_by_their_prompts(bench):
    beir, core = write_beir(bench.folder / "beir", *made_up()[:2]), exported(bench.folder, AROUND / "prompts")
    query, passage = (attached(bench.folder, core, prompt_name=name) for name in ("query", "document"))
    pair = release_of(bench.folder / "pair", a=passage, b=query)
    for old in (pair, release_of(bench.folder / "bare", model=core)):
        found = bench.validate(query, data=beir, baseline=old, stages=False).details["baseline"]
        assert [found[way]["overlap"]["value"] for way in ("own", "crossed")] == [1, 1]
    swapped = bench.validate(query, data=beir, baseline={"path": pair, "query_model": "a"}, stages=False)
    assert "overlap@10 on the baseline's documents" in failed(swapped)
    with pytest.raises(StepError, match="no model that reads texts with the prompt 'over '"):
        bench.validate(query, data=beir, baseline={"path": pair, "model": "b"})


def test_a_baseline_that_cannot_be_used(bench):
    model = classifier(bench)
    changed = shutil.copytree(VERSION_1, bench.folder / "changed")
    (changed / "model.onnx").write_bytes(b"other")
    several = release_of(bench.folder / "several", fast=model, exact=model)
    embedder = release_of(bench.folder / "embedder", model=bench.toy("sentence-embedding", noise(32)))
    for baseline, message in (
        (changed, "model.onnx does not match its digest"),
        (several, "`model` to one of: fast, exact"),
        ({"path": several, "model": "fats"}, 'Did you mean "fast"'),
        (embedder, "does not give logits"),
    ):
        with pytest.raises(StepError, match=message):
            bench.validate(model, baseline=baseline)


def test_a_foreign_library_is_not_loaded_unless_it_is_trusted(bench, monkeypatch):
    monkeypatch.setattr("steps.kernels.trust.has_compiler", lambda: False)
    name = library_name(this_machine())
    library = bench.folder / "old" / name
    library.parent.mkdir(parents=True)
    library.write_bytes(b"not ours")

    def compiled(entry):
        runtime = entry["runtime"] | {"kernels": {"libraries": {this_machine(): name}}}
        return entry | {"runtime": runtime, "files": entry["files"] | {name: digest_file(library)}}

    old = release_of(bench.folder / "old", compiled, model=classifier(bench))
    with pytest.raises(StepError, match="trust_library: true"):
        bench.validate(classifier(bench), baseline=old)
    with pytest.raises(StepError, match=r"onnxruntime cannot run model\.onnx.*load"):
        bench.validate(classifier(bench), baseline={"path": old, "trust_library": True})


def test_outputs_are_matched_by_role_or_else_by_name(bench):
    def model(name):
        outputs, body = f"float[batch, 3] {name}, float[batch, 3] y", f"{name} = Neg(x) y = Abs(x)"
        loaded = bench.load(graph(f"(float[batch, 3] x) => ({outputs}) {{ {body} }}"), roles={name: "logits"})
        assert [spec.role for spec in loaded.info.outputs] == ["logits", None]
        return loaded

    findings = bench.validate(model("new"), baseline=release_of(bench.folder / "old", model=model("old")))
    assert (failed(findings), findings.details["baseline"]["agreement"]["value"]) == ([], 1)
