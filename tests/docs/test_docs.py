"""Does what the manual shows. Each page starts in an empty folder, and all share one cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.manual import PAGES, blocks
from tests.project import ENGINE, ROOT, Project


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("page", [p for p in PAGES if any(b.is_run for b in blocks(p))], ids=lambda p: p.name)
def test_the_commands_and_snippets_run(page, cache, tmp_path):
    path = f"{Path(ENGINE).parent}{os.pathsep}{os.environ['PATH']}"
    project = Project(tmp_path, ENGINE_CACHE_DIR=str(cache), PATH=path)
    if not any((name or "").startswith("recipes/") for _, name, _ in blocks(page)):
        shutil.copytree(ROOT / "recipes", project / "recipes")
    (project / "tests").symlink_to(ROOT / "tests")
    for block in blocks(page):
        language, name, text = block
        if name:
            project.write(name, text)
        elif block.is_run:
            command = ["bash", "-e", "-o", "pipefail", "-c"] if language == "sh" else [sys.executable, "-c"]
            ran = subprocess.run(
                [*command, text], cwd=project.folder, env=project.environment, capture_output=True, text=True
            )
            assert ran.returncode == 0, f"{text}\n{ran.stderr}"


@pytest.fixture
def repository(project):
    for _, name, text in blocks(ROOT / "docs/repositories.md"):
        if name:
            project.write(name, text)
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    return project


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint, which .ci/run installs")
def test_the_workflow_passes_actionlint(repository):
    subprocess.run(["actionlint", ".github/workflows/release.yaml"], cwd=repository.folder, check=True)


def test_the_pre_commit_hook_stops_a_mistake(repository):
    def hook():
        subprocess.run(
            ["git", "add", "recipes", ".pre-commit-config.yaml"], cwd=repository.folder, check=True
        )
        settings = {
            "PATH": f"{Path(ENGINE).parent}:{os.environ['PATH']}",
            "PRE_COMMIT_HOME": str(repository / ".hooks"),
        }
        command = [sys.executable, "-m", "pre_commit", "run"]
        return subprocess.run(
            command, cwd=repository.folder, env=os.environ | settings, capture_output=True, text=True
        )

    assert "Passed" in hook().stdout
    repository.write(
        "recipes/typo.yaml", "extends: search.yaml\nsteps: [{id: quantize, with: {precison: int4}}]"
    )
    stopped = hook()
    assert (stopped.returncode, 'Did you mean "precision"?' in stopped.stdout) == (1, True)
