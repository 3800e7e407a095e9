import os
import shutil
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import asyncssh
import fsspec.asyn
import pytest

from engine.cache.remote import Remote
from engine.cache.result import Blob
from tests.project import Project, contents
from tests.steps.load.server import serve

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


class OneUser(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == ("me", "hunter2")


@pytest.fixture(scope="module")
def sftp(tmp_path_factory):
    """The address of AsyncSSH's SFTP server, the folder that it serves, and a home with no keys in it."""
    folder, loop = tmp_path_factory.mktemp("sftp"), fsspec.asyn.get_loop()

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=OneUser,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(folder)),
        )

    server = fsspec.asyn.sync(loop, listen)
    environment = {"HOME": str(tmp_path_factory.mktemp("home")), "SSH_AUTH_SOCK": ""}
    yield f"sftp://me:hunter2@127.0.0.1:{server.get_port()}", folder, environment
    loop.call_soon_threadsafe(server.close)


@pytest.fixture(params=["folder", "s3"])
def shared(request, tmp_path):
    name, local = f"b{uuid.uuid4().hex}", fsspec.filesystem("file")
    if request.param == "folder":
        return Shared(str(tmp_path / "remote"), {}, local, str(tmp_path / "remote"))
    if request.param == "sftp":
        url, folder, environment = request.getfixturevalue("sftp")
        return Shared(f"{url}/{name}", environment, local, str(folder / name))
    environment = s3_environment()
    files = fsspec.filesystem("s3", endpoint_url=environment["AWS_ENDPOINT_URL"])
    files.mkdir(name)
    return Shared(f"s3://{name}/cache", environment, files, f"{name}/cache")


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


@pytest.mark.parametrize("shared", ["sftp"], indirect=True)
def test_sftp_is_written_read_and_mended(shared, first, tmp_path):
    shared.files.rm_file(max(shared.listing("blobs"), key=shared.files.size))
    second, third = shared.machine(tmp_path / "second"), shared.machine(tmp_path / "third")
    [warning] = shared.run(second).json["warnings"]
    assert "is missing" in warning
    assert shared.run(third, "--remote-read-only").json["warnings"] == []
    assert (third.journal(), third.released()) == ([], "hello!!")

    shared.url = shared.url.replace("hunter2", "hunter3")
    ran = shared.run(third)
    assert "going on without the remote cache sftp://127.0.0.1" in ran.json["warnings"][0]
    assert "hunter" not in ran.stdout + ran.stderr


@pytest.mark.parametrize("shared", ["folder", "s3", "sftp"], indirect=True)
def test_a_chained_address_is_written_and_read(shared, tmp_path):
    shared.url = f"simplecache::{shared.url}"
    first, second = shared.machine(tmp_path / "first"), shared.machine(tmp_path / "second")
    assert shared.run(first).json["warnings"] == []
    assert len(shared.listing("results")) == 3
    assert shared.run(second, "--remote-read-only").json["warnings"] == []
    assert (second.journal(), second.released()) == ([], "hello!!")


@pytest.mark.parametrize("shared", ["folder"], indirect=True)
def test_a_remote_is_read_from_an_archive(shared, first, tmp_path):
    shared.url = f"zip://remote::file://{shutil.make_archive(tmp_path / 'all', 'zip', tmp_path, 'remote')}"
    second = shared.machine(tmp_path / "second")
    assert shared.run(second, "--remote-read-only", "--offline").json["warnings"] == []
    assert (second.journal(), second.released()) == ([], "hello!!")


@pytest.mark.parametrize("shared", ["sftp"], indirect=True)
def test_steps_share_one_sftp_connection(shared, tmp_path, monkeypatch):
    for name, value in shared.environment.items():
        monkeypatch.setenv(name, value)
    warnings = []
    remote = Remote(shared.url, writable=True, warn=warnings.append)

    def round_trip(number):
        blob, file = Blob(sha256=f"{number:064}", size=100_000), tmp_path / str(number)
        file.write_bytes(bytes([number]) * blob.size)
        remote.upload(blob, file)
        remote.download(blob, file.with_suffix(".back"))
        return remote.has(blob) and file.with_suffix(".back").read_bytes() == file.read_bytes()

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(round_trip, range(16)))
    assert warnings == []


@pytest.mark.parametrize("shared", ["s3"], indirect=True)
def test_s3_works_without_the_right_to_list(shared, tmp_path):
    shared.environment["AWS_ACCESS_KEY_ID"] = "no-listing"
    first, second = shared.machine(tmp_path / "first"), shared.machine(tmp_path / "second")
    assert shared.run(first).json["warnings"] == []
    second.toy_recipe(RECIPE.replace("id: again", "with: {text: x}, id: again"))
    ran = shared.run(second, "--remote-read-only")
    assert (list(ran.statuses.values()), ran.json["warnings"]) == (["cached", "cached", "built"], [])


@pytest.mark.parametrize("shared", ["s3"], indirect=True)
@pytest.mark.parametrize(
    ("flags", "message"), [([], "going on without the remote"), (["--remote-read-only"], "denies a read")]
)
def test_s3_without_any_right_is_not_passed_over(shared, tmp_path, flags, message):
    shared.environment["AWS_ACCESS_KEY_ID"] = "no-rights"
    [warning] = shared.run(shared.machine(tmp_path / "first"), *flags).json["warnings"]
    assert message in warning


@pytest.mark.parametrize("shared", ["folder"], indirect=True)
def test_a_read_that_is_answered_with_403_is_a_miss(shared, first, tmp_path):
    """SeaweedFS denies only the listing that follows a miss. AWS denies the read itself."""
    with serve() as server:
        server.files = contents(tmp_path / "remote")
        server.files = {f"/bucket/{name}": content for name, content in server.files.items()}
        server.missing = 403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
        keys = {
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "key",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        shared.url, shared.environment = "s3://bucket", {"AWS_ENDPOINT_URL": server.url, **keys}
        second = shared.machine(tmp_path / "second")
        second.toy_recipe(RECIPE.replace("id: again", "with: {text: x}, id: again"))
        ran = shared.run(second, "--remote-read-only")
    assert (list(ran.statuses.values()), ran.json["warnings"]) == (["cached", "cached", "built"], [])
    assert server.statuses.count(403) > 1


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
