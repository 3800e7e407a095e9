"""The real hub client, against a server on loopback that speaks the requests that `load` makes."""

import hashlib
import json

import pytest
from huggingface_hub import constants, hf_hub_download, snapshot_download

from engine import StepError
from engine.testing import _Surroundings
from tests.around import AROUND
from tests.checkpoints import HF
from tests.project import Project
from tests.steps.load.server import serve
from tests.steps.load.support import (
    contents,
    loaded,
    plan_of,
    save_tiny_model,
    with_modules_renamed,
    write,
)

SOURCE, FIRST, SECOND = "hf:owner/tiny", "a" * 40, "b" * 40
DOWNLOAD_PATH = "/{repo_id}/resolve/{revision}/{filename}"
CONFIG, API = "/owner/tiny/resolve/main/config.json", "/api/models/owner/tiny/revision/main"
MODEL = contents(HF["bert-model"])
UNNEEDED = {"pytorch_model.bin": b"x", "onnx/model.onnx": b"x", "LICENSE": b"x"}


def digest_of(outcome):
    """Of all but the way back to the original files, which for a hub model is its address."""
    files = contents(outcome.artifact.folder)
    kept = {name: content for name, content in files.items() if not name.startswith("original/")}
    return hashlib.sha256(repr(kept).encode()).hexdigest()


def publish(hub, commit, files, revision="main"):
    def entry(name, content):
        blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        lfs = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        large = {"lfs": lfs} if name.endswith(".safetensors") else {}
        return {"type": "file", "path": name, "size": len(content), "oid": blob, **large}

    listing = [entry(name, content) for name, content in files.items()]
    model = {"id": "owner/tiny", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
    hub.files[f"/api/models/owner/tiny/revision/{revision}"] = json.dumps(model).encode()
    hub.files[f"/api/models/owner/tiny/tree/{commit}"] = json.dumps(listing).encode()
    for folder in (f"/owner/tiny/resolve/{commit}/", f"/owner/tiny/resolve/{revision}/"):
        for path in [path for path in hub.files if path.startswith(folder)]:
            del hub.files[path], hub.headers_at[path]
        hub.files |= {folder + name: content for name, content in files.items()}
        hub.headers_at |= {folder + name: {"X-Repo-Commit": commit} for name in files}


def downloaded(hub):
    return {path.split("/", 5)[5] for verb, path, _ in hub.requests if verb == "GET" and "/resolve/" in path}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serve() as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + DOWNLOAD_PATH)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        publish(hub, FIRST, MODEL | UNNEEDED)
        yield hub


@pytest.fixture(scope="module")
def local_digest(tmp_path_factory):
    return digest_of(loaded(tmp_path_factory.mktemp("local"), HF["bert-model"]))


def test_only_the_needed_files_are_fetched_with_a_bar(tmp_path, hub, local_digest, monkeypatch):
    bars = []
    monkeypatch.setattr(_Surroundings, "progress", lambda _, *bar: bars.append(bar))
    assert digest_of(loaded(tmp_path, SOURCE)) == local_digest
    assert {"config.json", "model.safetensors"} <= downloaded(hub)
    assert not downloaded(hub) & {*UNNEEDED, "expected.npz"}
    size = len(MODEL["model.safetensors"])
    assert ("model.safetensors", size, size, "bytes") in bars


def test_a_moved_branch_is_followed_and_a_commit_is_not(tmp_path, hub, local_digest):
    loaded(tmp_path, SOURCE)
    publish(hub, SECOND, contents(HF["bert-qa"]))
    assert digest_of(loaded(tmp_path, SOURCE)) != local_digest
    hub.requests.clear()
    assert digest_of(loaded(tmp_path, SOURCE, revision=FIRST)) == local_digest
    assert not hub.requests


@pytest.mark.parametrize("config", ["served", "stored elsewhere", "missing", "missing on a mirror"])
def test_the_commit_of_a_download_wins_over_the_apis(tmp_path, hub, config):
    graph = contents(save_tiny_model(tmp_path / "graph/model.onnx").parent)
    publish(hub, SECOND, graph | ({} if "missing" in config else {"config.json": b"{}"}))
    hub.files[API] = hub.files[API].replace(SECOND.encode(), b"c" * 40)
    if config == "stored elsewhere":
        hub.redirects[CONFIG] = "/storage"
    if config == "missing":
        hub.headers_at[CONFIG] = {"X-Repo-Commit": SECOND}
    assert not loaded(tmp_path, SOURCE).warnings
    assert ("GET", f"/owner/tiny/resolve/{SECOND}/model.onnx") in [request[:2] for request in hub.requests]
    hub.requests.clear()
    loaded(tmp_path, SOURCE)
    assert len(hub.requests) == (3 if config == "missing on a mirror" else 1)


@pytest.mark.parametrize("authorization", [None, "Bearer made-up"])
def test_a_renamed_model_is_followed(tmp_path, hub, local_digest, authorization):
    hub.authorization = authorization
    hub.redirects = {path.replace("owner/tiny", "former/name"): path for path in hub.files}
    assert digest_of(loaded(tmp_path, "hf:former/name")) == local_digest
    assert {verb for verb, path, _ in hub.requests if path == CONFIG} == {"HEAD"}


def test_a_revision_with_a_slash(tmp_path, hub, local_digest):
    publish(hub, SECOND, contents(HF["bert-qa"]), revision="refs%2Fpr%2F1")
    assert digest_of(loaded(tmp_path, SOURCE, revision="refs/pr/1")) != local_digest


def test_an_unknown_revision_is_named(tmp_path, hub):
    with pytest.raises(StepError, match='no owner/tiny at revision "v9"'):
        loaded(tmp_path, SOURCE, revision="v9")
    with pytest.raises(StepError, match=f"cannot list the files of hf:owner/tiny@{SECOND}: .* 404"):
        loaded(tmp_path, SOURCE, revision=SECOND)


def test_a_private_model_gets_the_token(tmp_path, hub, local_digest):
    hub.authorization = "Bearer made-up"
    assert digest_of(loaded(tmp_path, SOURCE)) == local_digest


@pytest.mark.parametrize("way", ["flag", "variable", "down", "failing", "portal"])
def test_without_the_hub_the_last_commit_is_used_and_named(tmp_path, hub, local_digest, monkeypatch, way):
    loaded(tmp_path, SOURCE)
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", way == "variable")
    hub.is_down, hub.faults = way == "down", [503] if way == "failing" else []
    hub.files[CONFIG], hub.headers_at[CONFIG] = b"<html>Sign in to use this network</html>", {}
    outcome = loaded(tmp_path, SOURCE, offline=way == "flag")
    assert digest_of(outcome) == local_digest
    assert FIRST in outcome.warnings[0]
    assert len(hub.requests) == (way not in ("flag", "variable"))


def test_offline_with_nothing_downloaded(tmp_path, hub):
    with pytest.raises(StepError, match="hf:owner/tiny has not been downloaded, and this run is offline"):
        loaded(tmp_path, SOURCE, offline=True)
    assert not hub.requests


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_damaged_download_is_never_used(tmp_path, hub, local_digest, name):
    loaded(tmp_path, SOURCE)
    [path] = (tmp_path / "hub").glob(f"*/snapshots/*/{name}")
    path.resolve().chmod(0o644)
    path.write_bytes(MODEL[name][:-4] + b"    ")
    with pytest.raises(StepError, match=f"an intact {name}"):
        loaded(tmp_path, SOURCE, offline=True)
    outcome = loaded(tmp_path, SOURCE)
    assert digest_of(outcome) == local_digest
    assert "damaged" in outcome.warnings[0]


def test_a_file_that_differs_from_its_listing_is_refused(tmp_path, hub):
    hub.files[f"/owner/tiny/resolve/{FIRST}/model.safetensors"] = bytes(len(MODEL["model.safetensors"]))
    with pytest.raises(StepError, match="does not have the digest that the hub lists"):
        loaded(tmp_path, SOURCE)


def test_a_tokenizer_from_the_hub(tmp_path, hub, local_digest):
    assert digest_of(loaded(tmp_path, HF["bert-model"], tokenizer=SOURCE)) == local_digest
    assert downloaded(hub)
    assert "model.safetensors" not in downloaded(hub)


def test_an_onnx_file_brings_its_external_data_and_the_tokenizer_above_it(tmp_path, hub):
    graph = contents(save_tiny_model(tmp_path / "graph/model.onnx", external=True).parent, "onnx/")
    tokenizer = {"vocab.txt": b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n"}
    publish(hub, SECOND, graph | tokenizer | {"onnx/other.onnx": b"x", "model.safetensors": b"x"})
    model = loaded(tmp_path, SOURCE, file="onnx/model.onnx").artifact
    assert downloaded(hub) == {*graph, *tokenizer}
    assert contents(model.tokenizer_folder) == tokenizer


def test_sentence_modules_are_fetched_from_wherever_modules_json_says(tmp_path, hub):
    publish(hub, SECOND, with_modules_renamed())
    assert plan_of(tmp_path, SOURCE) == plan_of(tmp_path, HF["sentence-dense"])


def download_each(names):
    """As transformers does, which leaves no listing."""
    return [hf_hub_download("owner/tiny", name) for name in names]


def download_all(**options):
    return snapshot_download("owner/tiny", endpoint=constants.ENDPOINT, **options)


@pytest.mark.parametrize("way", ["flag", "variable"])
@pytest.mark.parametrize("has_listing", [True, False])
def test_offline_uses_what_another_tool_downloaded(
    tmp_path, hub, local_digest, monkeypatch, way, has_listing
):
    download_all() if has_listing else download_each(MODEL)
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", way == "variable")
    outcome = loaded(tmp_path, SOURCE, offline=way == "flag")
    assert digest_of(outcome) == local_digest
    assert FIRST in outcome.warnings[0]
    assert any("whether it has all" in warning for warning in outcome.warnings) != has_listing
    assert not hub.requests

    [path] = (tmp_path / "hub").glob("*/snapshots/*/model.safetensors")
    path.resolve().chmod(0o644)
    path.write_bytes(MODEL["model.safetensors"][:-4] + b"    ")
    with pytest.raises(StepError, match=r"an intact model\.safetensors"):
        loaded(tmp_path, SOURCE, offline=True)


def test_offline_names_a_listed_file_that_another_tool_left_out(tmp_path, hub):
    publish(hub, SECOND, contents(HF["sentence-dense"]))
    download_all(ignore_patterns="modules.json")
    with pytest.raises(StepError, match=r"modules\.json of hf:owner/tiny has not been downloaded"):
        loaded(tmp_path, SOURCE, offline=True)


def test_a_part_of_a_commit_is_not_cached_as_the_whole(tmp_path, hub):
    files = contents(HF["sentence-dense"])
    publish(hub, SECOND, files)
    download_each(files.keys() - {"modules.json"})
    project = Project(tmp_path / "project", HF_ENDPOINT=hub.url, HF_HUB_CACHE=constants.HF_HUB_CACHE)
    project.write("a.yaml", f"{{version: 1, steps: [{{uses: load, with: {{source: '{SOURCE}'}}}}]}}")
    flags = ["a.yaml", "--remote-cache", "remote"]
    part, whole = project.run(*flags, "--offline").steps["load"], project.run(*flags).steps["load"]
    assert part["key"] == whole["key"]
    assert part["digest"] != whole["digest"]
    assert project.run(*flags, "--offline").statuses == {"load": "cached"}


@pytest.mark.parametrize("token_before", [None, "of someone who has not accepted the terms"])
def test_a_gated_model_loads_once_it_is_granted(tmp_path, hub, local_digest, monkeypatch, token_before):
    """The hub lists such a model to anyone, with asterisks for the weights' digests."""
    granted, tree = dict(hub.files), f"/api/models/owner/tiny/tree/{FIRST}"
    digest = hashlib.sha256(MODEL["model.safetensors"]).hexdigest().encode()
    hub.files = {tree: granted[tree].replace(digest, b"*" * 64)}
    monkeypatch.setenv("HF_TOKEN", "other") if token_before else monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(StepError) as caught:
        loaded(tmp_path, SOURCE, revision=FIRST)
    assert "accept its terms and set HF_TOKEN" in caught.value.hint
    hub.files = granted
    hub.requests.clear()
    monkeypatch.setenv("HF_TOKEN", "made-up")
    assert digest_of(loaded(tmp_path, SOURCE, revision=FIRST)) == local_digest
    assert tree in hub.requests[0][1]


def test_a_listing_made_without_a_token_is_made_again_with_one(tmp_path, hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    loaded(tmp_path, SOURCE)
    monkeypatch.setenv("HF_TOKEN", "made-up")
    loaded(tmp_path, SOURCE)
    loaded(tmp_path, SOURCE)
    assert [token for _, path, token in hub.requests if "/tree/" in path] == [None, "Bearer made-up"]


@pytest.mark.parametrize("on_hub", ["base", "adapter"])
def test_an_adapters_base_is_pinned(hub, on_hub, tmp_path):
    """The one repository of this hub has the base at one revision, and the adapter at another."""
    files = contents(AROUND / "lora")
    named = {"base_model_name_or_path": "owner/tiny", "revision": "whole"}
    files["adapter_config.json"] = json.dumps(json.loads(files["adapter_config.json"]) | named).encode()
    publish(hub, SECOND, MODEL, "whole")
    publish(hub, FIRST, files)
    project = Project(
        tmp_path / "project", HF_ENDPOINT=constants.ENDPOINT, HF_HUB_CACHE=str(tmp_path / "hub")
    )
    source = SOURCE if on_hub == "adapter" else str(write(project / "adapter", files))
    steps = [{"uses": "load", "with": {"source": source}}]
    project.write("toy.yaml", json.dumps({"version": 1, "name": "toy", "steps": steps}))
    project.engine("lock", "toy.yaml")
    assert SECOND in (project / "toy.lock").read_text()
    publish(hub, "c" * 40, contents(HF["ernie-model"]), "whole")
    project.run()
    sources = json.loads(project.released(file="manifest.json"))["sources"]
    assert {"step": "load", "option": "base", "repository": "owner/tiny", "commit": SECOND} in sources
