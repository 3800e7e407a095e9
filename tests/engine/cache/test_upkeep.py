import os
import time

import pytest

from tests.project import contents, finish


@pytest.fixture
def two_results(project):
    """One of 1,000 bytes from ten days ago, and one of 2,000 from now."""
    project.toy_recipe("vars: {n: 200}\nsteps: [{uses: write, with: {repeat: '${n}'}}]")
    key = project.run().steps["write"]["key"]
    os.utime(project.cache / "v1/results" / key, (time.time() - 10 * 86400,) * 2)
    project.run("toy.yaml", "--var", "n=400")
    return project


def sizes(project):
    listing = project.engine("cache", "ls", "--json").json
    assert listing["size"] == sum(entry["size"] for entry in listing["entries"])
    return [entry["size"] for entry in listing["entries"]]


@pytest.mark.parametrize(
    ("limit", "left"),
    [
        ([], [2000, 1000]),
        (["--max-size", "2.5kB"], [2000]),
        (["--max-age", "1w"], [2000]),
        (["--max-size", "0"], []),
    ],
)
def test_gc_drops_the_least_recently_used(two_results, limit, left):
    two_results.engine("cache", "gc", *limit)
    assert sizes(two_results) == left


def test_a_hit_counts_as_a_use(two_results):
    two_results.run()
    two_results.engine("cache", "gc", "--max-age", "1d")
    assert sizes(two_results) == [1000, 2000]


def test_verify_removes_what_is_damaged(two_results):
    two_results.engine("cache", "verify")
    blob = next((two_results.cache / "v1/blobs").iterdir())
    blob.chmod(0o644)
    blob.write_bytes(bytes(blob.stat().st_size))
    assert f"blobs/{blob.name}" in two_results.engine("cache", "verify", status=3).stderr
    assert not blob.exists()


def test_gc_leaves_a_running_build_what_it_needs(project):
    project.toy_recipe("steps: [{uses: write}, {uses: nap, with: {until: go}}]\nrelease: {a: write, b: nap}")
    process = project.start("run", "toy.yaml")
    project.wait_for_pids()
    project.engine("cache", "gc", "--max-size", "0")
    project.record("go")
    finish(process)
    assert project.journal().count("write") == 1
    assert project.released(file="a.txt") == "hello"


def test_a_cache_that_does_not_exist_is_empty_and_stays_so(project):
    assert sizes(project) == []
    project.engine("cache", "gc", "--max-size", "1GB")
    assert contents(project.folder).keys() == {".toy/journal"}


def test_a_limit_needs_a_unit(project):
    assert (
        "is not a number with one of the units"
        in project.engine("cache", "gc", "--max-age", "30", status=2).stderr
    )


def test_gc_leaves_a_running_build_its_locks_however_old(project):
    project.toy_recipe("steps: [{uses: write}, {uses: nap_alone, with: {until: go}}]")
    process = project.start("run", "toy.yaml")
    project.wait_for_pids()
    [lock] = project.cache.glob("v1/locks/machine-*")
    os.utime(lock, (0, 0))
    project.engine("cache", "gc")
    kept = lock.exists()
    project.record("go")
    finish(process)
    project.engine("cache", "gc")
    assert (kept, lock.exists()) == (True, False)
