"""Whatever happens to a run, a release is whole and right or as it was, and the next run succeeds."""

import hashlib
import os
import random
import subprocess
import time

import pytest

from engine.release.check import verify_release
from tests.project import ENGINE, finish

RECIPE = """
vars: {word: a}
steps:
  - {uses: write, with: {text: "${word}"}}
  - {uses: grow, with: {megabytes: 8}}
  - {uses: append}
release: {model: append, large: grow, small: write}
"""


def released_word(project, out="dist"):
    """The word that the release was built from, after checking that all of it was."""
    folder = project / out / "toy"
    verify_release(folder)
    word = (folder / "small.txt").read_text()
    large = hashlib.shake_128(word.encode()).hexdigest(4_000_000)
    assert (folder / "large.txt").read_text() == large
    assert (folder / "model.txt").read_text() == large + "!"
    return word


def test_eight_runs_at_once_on_one_cache(project):
    project.toy_recipe(RECIPE)
    for process in [project.start("run", "toy.yaml", "--var", f"word={'ab'[n % 2]}") for n in range(8)]:
        finish(process)
    assert sorted(project.journal()) == ["append", "append", "grow", "grow", "write", "write"]
    assert released_word(project) in "ab"


def test_kill_at_twenty_seeded_moments(project):
    project.toy_recipe(RECIPE)
    started = time.monotonic()
    project.run()
    duration, moments, word = time.monotonic() - started, random.Random(20), "a"
    for attempt in range(20):
        process = project.start("run", "toy.yaml", "--var", f"word=w{attempt}")
        if attempt % 3:
            time.sleep(moments.uniform(0.2, 1) * duration)
        else:
            # Writing the release is too brief for chance to hit often.
            while process.poll() is None and not (project / "dist/.toy.new").exists():
                time.sleep(0.001)
            time.sleep(moments.uniform(0, 0.03))
        process.kill()
        finish(process, status=None)
        assert released_word(project) in (word, f"w{attempt}")
        word = f"w{attempt}"
        project.run("toy.yaml", "--var", f"word={word}")
        assert released_word(project) == word
    project.engine("cache", "verify")
    assert list((project.cache / "v1/runs").iterdir()) == []
    assert not list((project / "dist").glob(".toy.*"))


def test_gc_again_and_again_during_builds(project):
    project.toy_recipe(RECIPE)
    for word in "ab":
        process = project.start("run", "toy.yaml", "--var", f"word={word}")
        while process.poll() is None:
            project.engine("cache", "gc", "--max-size", "0")
        finish(process)
        assert released_word(project) == word


SMALL_DISK = """
mount -t tmpfs -o "size=$SIZE" none "$FULL" && cp -r before/. dist || exit
"$ENGINE" run toy.yaml --var word=b; echo "status $?"
cp -r dist after-failure
mount -o remount,size=200m "$FULL" && "$ENGINE" run toy.yaml --var word=b && cp -r dist after-success
"""


@pytest.mark.parametrize(("full", "size"), [(".cache", "6m"), (".cache", "12m"), ("dist", "20m")])
def test_a_full_disk(project, full, size):
    project.toy_recipe(RECIPE)
    project.run("toy.yaml", "--out", "before", "--cache-dir", "other-cache")
    for name in (full, "dist"):
        (project / name).mkdir(exist_ok=True)
    # A real file system that fills up, mounted where only this test sees it.
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    try:
        subprocess.run(
            [*unshare, "mount", "-t", "tmpfs", "none", project / full], check=True, capture_output=True
        )
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this user cannot mount a small file system")
    environment = project.environment | {"FULL": full, "SIZE": size, "ENGINE": ENGINE}
    command = [*unshare, "sh", "-c", SMALL_DISK]
    ran = subprocess.run(command, cwd=project.folder, env=environment, capture_output=True, text=True)
    assert ran.stdout == "status 1\n", ran.stderr
    assert "No space left on device" in ran.stderr
    assert "Traceback" not in ran.stderr
    assert released_word(project, "after-failure") == "a"
    assert released_word(project, "after-success") == "b"
