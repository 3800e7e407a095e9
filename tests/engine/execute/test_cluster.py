import os
import signal

import psutil
import pytest

from tests.cluster import Cluster
from tests.project import Project, contents, finish, wait_until


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, TOY_JOURNAL=str(folder / "journal")) as started:
        started.add_worker("one")
        started.add_worker("two")
        yield started


@pytest.fixture
def client(cluster, tmp_path):
    """It shares only the tests' journal with the workers."""
    project = Project(tmp_path / "client", TOY_JOURNAL=cluster.environment["TOY_JOURNAL"])
    project.journal_path = cluster.folder / "journal"
    project.journal_path.write_text("")
    return project


def test_workers_build_the_same_bytes_from_files_and_plugins_that_they_never_had(cluster, client, project):
    for machine in (client, project):
        machine.write("data.txt", "from a file")
        machine.toy_recipe("""
steps:
  - {uses: write}
  - {id: a, uses: nap, from: write, with: {name: a, until: b starts}}
  - {id: b, uses: nap, from: write, with: {name: b, until: a starts}}
  - {uses: join, from: {left: a, right: b}}
  - {uses: append, with: {file: data.txt}}
""")
    project.run("toy.yaml", "--jobs", "2")
    assert set(client.run("toy.yaml", *cluster.flags).statuses.values()) == {"built"}
    assert contents(client / "dist/toy") == contents(project / "dist/toy")
    assert cluster.steps_run_by("one") + cluster.steps_run_by("two") == 4
    assert min(cluster.steps_run_by("one"), cluster.steps_run_by("two")) >= 1


def test_a_workers_failure_and_gate_arrive_as_ordinary_ones(cluster, client):
    client.toy_recipe("steps: [{uses: write}, {uses: misbehave, with: {how: abort}}]")
    stderr = client.run("toy.yaml", *cluster.flags, status=1).stderr
    assert "killed by SIGABRT" in stderr
    assert "It ran on the worker tcp://127.0.0.1:" in stderr
    client.toy_recipe("steps: [{uses: write}, {uses: judge, with: {most: 1}}]")
    assert "Worst inputs" in client.run("toy.yaml", *cluster.flags, status=3).stderr


def test_an_input_that_is_damaged_on_the_remote_is_sent_again(cluster, client):
    client.toy_recipe("steps: [{uses: write, with: {text: precious}}, {uses: append}]")
    client.run("toy.yaml", *cluster.flags, "--until", "write")
    [blob] = [
        path for path in (cluster.folder / "remote/v1/blobs").iterdir() if path.read_text() == "precious"
    ]
    blob.write_text("spoiled!")
    assert "is damaged" in client.run("toy.yaml", *cluster.flags).json["warnings"][0]
    assert client.released() == "precious!"


def test_a_worker_with_other_tool_versions_is_refused(cluster, client):
    client.write("site/toy_tool-9.dist-info/METADATA", "Name: toy-tool\nVersion: 9\n")
    client.environment["PYTHONPATH"] = str(client / "site")
    client.toy_recipe("steps: [{uses: write}, {uses: grow, with: {megabytes: 1}}]")
    assert (
        "is refused: toy-tool is not installed, not 9"
        in client.run("toy.yaml", *cluster.flags, status=1).stderr
    )
    assert "grow" not in client.journal()


def test_interrupting_the_run_stops_the_workers_step(cluster, client):
    client.toy_recipe("steps: [{uses: write}, {uses: nap, with: {until: never}}]")
    process = client.start("run", "toy.yaml", *cluster.flags)
    step, _, _ = client.wait_for_pids()
    process.send_signal(signal.SIGTERM)
    finish(process, 130)
    wait_until(lambda: not psutil.pid_exists(step), seconds=30)


def test_a_worker_killed_in_mid_step_is_replaced_by_another(cluster, client):
    client.toy_recipe("steps: [{uses: write}, {uses: nap, with: {until: go}}]")
    process = client.start("run", "toy.yaml", *cluster.flags)
    _, _, worker = client.wait_for_pids()
    assert worker in (cluster.processes["one"].pid, cluster.processes["two"].pid)
    client.journal()
    os.kill(worker, signal.SIGKILL)
    assert client.wait_for_pids()[2] != worker
    client.record("go")
    finish(process)
    assert client.released() == "hellonap"
    cluster.add_worker("three")
