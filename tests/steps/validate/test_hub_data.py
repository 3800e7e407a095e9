"""The real hub client, against a server on loopback that speaks the requests for a data set."""

import hashlib
import io
import json

import onnx
import pyarrow
import pytest
from pyarrow import parquet
from pydantic import ValidationError

from engine import StepError
from engine.testing import run_step
from steps.quantize import quantize
from tests.beir import made_up, write_beir
from tests.checkpoints import HF, exported
from tests.project import Project, contents
from tests.steps.load.test_hub import FIRST, SECOND, hub  # noqa: F401
from tests.steps.validate.toys import VOCABULARY, lookup, noise, table_of

SET, NAME = "datasets/owner/reviews", "plain/dev.parquet"
ADDRESS = f"hf:{SET}/{NAME}"
TABLE = table_of(2, good=[0, 9], bad=[9, 0])


def publish(server, commit, **columns):
    stream = io.BytesIO()
    parquet.write_table(pyarrow.table({"sentence": ["good", "bad"], **columns}), stream)
    publish_files(server, commit, {NAME: stream.getvalue()})


def publish_files(server, commit, files):
    listing = []
    for name, content in files.items():
        lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        listing.append({"type": "file", "path": name, "size": len(content), "oid": commit, "lfs": lfs})
        for path in (f"/{SET}/resolve/{revision}/{name}" for revision in (commit, "main")):
            server.files[path], server.headers_at[path] = content, {"X-Repo-Commit": commit}
    about = {"sha": commit, "siblings": [{"rfilename": name} for name in files]}
    server.files[f"/api/{SET}/revision/main"] = json.dumps(about).encode()
    server.files[f"/api/{SET}/tree/{commit}"] = json.dumps(listing).encode()


@pytest.fixture
def server(hub):  # noqa: F811
    publish(hub, FIRST, label=[1, 0])
    return hub


@pytest.fixture
def model(bench):
    return bench.toy("text-classification", TABLE, ["no", "yes"])


def test_a_moved_branch_is_followed_and_a_commit_is_not(bench, model, server):
    def score(data, **options):
        return bench.validate(model, data=data, **options).details["metric"]["model"]

    assert score(ADDRESS) == 1
    publish(server, SECOND, label=[1, 1])
    assert score(ADDRESS) == 0.5
    server.requests.clear()
    assert score({"path": ADDRESS, "revision": FIRST}) == 1
    assert score(ADDRESS, offline=True) == 0.5
    assert not server.requests


def toy_project(server, tmp_path):
    project = Project(tmp_path / "project", HF_ENDPOINT=server.url, HF_HUB_CACHE=str(tmp_path / "hub"))
    onnx.save(lookup("text-classification", TABLE), project / "toy.onnx")
    steps = [
        {"uses": "load", "with": {"source": "toy.onnx", "tokenizer": str(VOCABULARY)}},
        {"uses": "validate", "with": {"data": ADDRESS, "min_score": 1}},
    ]
    project.write("toy.yaml", json.dumps({"version": 1, "name": "toy", "steps": steps}))
    return project


def test_the_lock_holds_the_commit(server, tmp_path):
    project = toy_project(server, tmp_path)
    project.engine("lock", "toy.yaml")
    publish(server, SECOND, label=[1, 1])
    project.run()
    sources = json.loads(project.released(file="manifest.json"))["sources"]
    assert {"step": "validate", "option": "data", "dataset": "owner/reviews", "commit": FIRST} in sources


def test_errors_speak_of_the_address(bench, model, server):
    with pytest.raises(StepError, match=f'hf:{SET} has no file "dev.parquet"'):
        bench.validate(model, data=f"hf:{SET}/dev.parquet")
    with pytest.raises(StepError, match="the hub has no datasets/owner/other"):
        bench.validate(model, data="hf:datasets/owner/other/dev.csv")
    publish(server, SECOND, seen=[0, 1], gold=[1, 0])
    with pytest.raises(StepError, match=f'data: {{path: "{ADDRESS}", label: gold}}'):
        bench.validate(model, data=ADDRESS, max_drop=0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("hf:datasets/reviews", "is written hf:datasets/owner/name/file"),
        ({"path": f"hf:{SET}", "label": "gold"}, "label"),
        ("hf:owner/reviews/dev.csv", "is written hf:datasets/owner/name/file"),
        (f"hf:{SET}/dev.zip", "is not a data file"),
        ({"path": ADDRESS, "header": True}, "header does not apply to a .parquet file"),
    ],
)
def test_a_wrong_address_is_refused_before_any_work(bench, data, message):
    with pytest.raises(ValidationError, match=message):
        bench.validate(None, data=data)


@pytest.mark.parametrize("folder", ["", "en/"])
def test_a_data_set_may_be_a_beir_folder(bench, server, folder):
    model = bench.toy("sentence-embedding", noise(8))
    local = write_beir(bench.folder / "beir", *made_up())
    with pytest.raises(StepError, match=f"lacks corpus.jsonl and queries.jsonl(?s:.*){NAME}"):
        bench.validate(model, data=f"hf:{SET}/{folder}")
    publish_files(server, SECOND, {folder + name: content for name, content in contents(local).items()})
    wanted = bench.validate(model, data=local, metric="mrr@3").details["metric"]
    for offline in (False, True):
        found = bench.validate(model, data=f"hf:{SET}/{folder}", metric="mrr@3", offline=offline)
        assert found.details["metric"] == wanted


def test_quantize_calibrates_on_a_data_set(server, tmp_path):
    def quantized(calibration, **settings):
        return run_step(
            quantize, tmp_path, core, calibration=calibration, **settings
        ).artifact.path.read_bytes()

    core = exported(tmp_path, HF["bert-model"])
    (tmp_path / "first.txt").write_text("good\nbad\n")
    first = quantized(ADDRESS)
    assert first == quantized(tmp_path / "first.txt")
    publish(server, SECOND, sentence=["the cat sat on the mat", "rain"])
    assert quantized(ADDRESS) != first
    server.requests.clear()
    assert quantized({"path": ADDRESS, "revision": FIRST}, offline=True) == first
    assert not server.requests


def test_tune_chooses_and_times_on_the_locked_rows(server, tmp_path):
    texts = [f"{'the ' * count}good" for count in range(8)]
    publish(server, FIRST, sentence=texts, label=[1] * len(texts))
    project = toy_project(server, tmp_path)
    project.engine("lock", "toy.yaml")
    publish(server, SECOND, sentence=texts, label=[0] * len(texts))
    found = project.engine("tune", "toy.yaml", "--portable", "--json").json
    assert found["all_rows"]["score"] == {"measure": "accuracy", "model": 1, "source": 1, "inputs": 8}
