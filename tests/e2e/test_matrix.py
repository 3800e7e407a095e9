from collections import Counter

import pytest

from tests.checkpoints import FIXTURES
from tests.cluster import Cluster
from tests.project import Project, contents

RECIPE = f"""
name: "${{source}}-${{precision}}"
matrix:
  source: [ernie1_fluid, ernie_dygraph]
  precision: [int8, int4, fp16]
steps:
  - uses: load
    with: {{source: "{FIXTURES}/${{source}}"}}
  - uses: export
  - uses: fuse_transformer
  - uses: quantize
    with: {{precision: "${{precision}}"}}
"""


def build(folder, *flags):
    project = Project(folder)
    project.write("matrix.yaml", RECIPE)
    builds = project.run("matrix.yaml", *flags).json["builds"]
    built = Counter(step["uses"] for build in builds for step in build["steps"] if step["status"] == "built")
    return built, {build["name"]: contents(project / build["release"]) for build in builds}


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return build(tmp_path_factory.mktemp("serial"), "--jobs", "1")


def test_each_source_is_loaded_and_exported_once(serial):
    built, releases = serial
    assert built == {"load": 2, "export": 2, "fuse_transformer": 2, "quantize": 6}
    assert len({files["model.onnx"] for files in releases.values()}) == 6


def test_in_parallel_the_bytes_are_the_same(serial, tmp_path):
    assert build(tmp_path, "--jobs", "3") == serial


def test_on_a_cluster_too_and_a_second_machine_then_runs_no_step(serial, tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.add_worker("one")
        cluster.add_worker("two")
        assert build(tmp_path / "client", *cluster.flags) == serial
        assert cluster.steps_run_by("one") + cluster.steps_run_by("two") == 10
    assert build(tmp_path / "second", "--remote-cache", tmp_path / "remote") == ({}, serial[1])
