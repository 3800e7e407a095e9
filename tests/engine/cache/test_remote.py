import os
import shutil
import socket
import uuid
from dataclasses import dataclass

import fsspec
import pytest

from tests.project import Project, contents

RECIPE = "steps: [{uses: write}, {uses: append}, {id: again, uses: append}]"


@dataclass
class Shared:
    url: str
    environment: dict
    files: fsspec.AbstractFileSystem
    root: str

    def machine(self, folder):
        project = Project(folder, **self.environment)
        project.toy_recipe(RECIPE)
        return project

    def run(self, project, *flags):
        return project.run("toy.yaml", "--remote-cache", self.url, *flags)

    def listing(self, area=""):
        self.files.invalidate_cache()
        return self.files.find(f"{self.root}/v1/{area}")


def s3_environment():
    if not (endpoint := os.environ.get("ENGINE_TEST_S3")):
        pytest.skip("needs an S3 server in ENGINE_TEST_S3, which .ci/run starts")
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
    }


@pytest.fixture(params=["folder", "s3"])
def shared(request, tmp_path):
    if request.param == "folder":
        return Shared(str(tmp_path / "remote"), {}, fsspec.filesystem("file"), str(tmp_path / "remote"))
    environment, bucket = s3_environment(), f"b{uuid.uuid4().hex}"
    files = fsspec.filesystem("s3", endpoint_url=environment["AWS_ENDPOINT_URL"])
    files.mkdir(bucket)
    return Shared(f"s3://{bucket}/cache", environment, files, f"{bucket}/cache")


@pytest.fixture
def first(shared, tmp_path):
    project = shared.machine(tmp_path / "first")
    assert shared.run(project).json["warnings"] == []
    return project


def test_a_second_machine_releases_the_same_bytes_and_fetches_only_those(shared, first, tmp_path):
    second = shared.machine(tmp_path / "second")
    assert set(shared.run(second).statuses.values()) == {"cached"}
    assert second.journal() == []
    assert contents(second / "dist/toy") == contents(first / "dist/toy")
    assert list(contents(second.cache / "v1/blobs").values()) == [b"hello!!"]


@pytest.mark.parametrize(("area", "remove"), [("blobs", False), ("blobs", True), ("results", False)])
def test_a_damaged_remote_costs_a_warning_and_a_rebuild_that_mends_it(shared, first, tmp_path, area, remove):
    for path in shared.listing(area):
        shared.files.rm_file(path) if remove else shared.files.pipe_file(path, b"x" * shared.files.size(path))
    second, third = shared.machine(tmp_path / "second"), shared.machine(tmp_path / "third")
    assert ("is missing" if remove else "is damaged") in shared.run(second).json["warnings"][0]
    assert contents(second / "dist/toy") == contents(first / "dist/toy")
    assert shared.run(third).json["warnings"] == []
    assert third.journal() == []


def test_read_only_reads_and_writes_nothing(shared, first, tmp_path):
    before = shared.listing()
    second = shared.machine(tmp_path / "second")
    second.toy_recipe(RECIPE.replace("id: again", "with: {text: x}, id: again"))
    ran = shared.run(second, "--remote-read-only")
    assert (list(ran.statuses.values()), ran.json["warnings"]) == (["cached", "cached", "built"], [])
    assert shared.listing() == before


def test_a_read_only_remote_that_is_not_there_is_not_passed_over(shared, tmp_path):
    [warning] = shared.run(shared.machine(tmp_path / "first"), "--remote-read-only").json["warnings"]
    assert "there is no remote cache at" in warning


def test_a_warm_machine_fills_an_empty_remote(shared, tmp_path):
    warm, cold = shared.machine(tmp_path / "warm"), shared.machine(tmp_path / "cold")
    warm.run()
    shared.run(warm)
    assert set(shared.run(cold).statuses.values()) == {"cached"}


def test_results_from_a_remote_that_is_gone_are_rebuilt(tmp_path, project):
    first = Project(tmp_path / "first")
    for machine in (first, project):
        machine.toy_recipe(RECIPE)
        machine.run("toy.yaml", "--remote-cache", tmp_path / "remote")
    shutil.rmtree(tmp_path / "remote")
    project.toy_recipe(RECIPE + "\nrelease: {model: write}")
    project.run()
    assert project.released() == "hello"


def test_a_server_that_is_down_costs_one_warning(tmp_path):
    # Bound but not listening, so connections to it are refused.
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        keys = {
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "hunter2",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        project = Project(tmp_path, AWS_ENDPOINT_URL=f"http://127.0.0.1:{unused.getsockname()[1]}", **keys)
        project.toy_recipe(RECIPE)
        ran = project.run("toy.yaml", "--remote-cache", "s3://bucket/cache")
    [warning] = ran.json["warnings"]
    assert "going on without the remote cache s3://bucket/cache" in warning
    assert project.released() == "hello!!"
    assert b"hunter2" not in b"".join([*contents(tmp_path).values(), ran.stderr.encode()])


def test_a_server_that_refuses_the_credentials_costs_a_warning_without_them(tmp_path):
    project = Project(tmp_path, **s3_environment(), AWS_SECRET_ACCESS_KEY="hunter2")
    project.toy_recipe(RECIPE)
    ran = project.run("toy.yaml", "--remote-cache", "s3://bucket/cache")
    assert "going on without the remote cache" in ran.json["warnings"][0]
    assert "hunter2" not in ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--remote-cache", "carrier://me:hunter2@pigeon/x"], "--remote-cache carrier://pigeon/x"),
        (["--remote-read-only"], "needs --remote-cache"),
        (["--scheduler", "tcp://127.0.0.1:1"], "--scheduler needs a remote cache"),
        (["--offline", "--remote-cache", "s3://bucket"], "--offline cannot reach"),
        (["--offline", "--remote-cache", "folder", "--scheduler", "127.0.0.1:1"], "--offline cannot reach"),
        (["--until", ""], "no step has that id"),
    ],
)
def test_flags_that_cannot_work_are_refused(project, flags, message):
    project.toy_recipe(RECIPE)
    assert message in project.run("toy.yaml", *flags, status=2).stderr
