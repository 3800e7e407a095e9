"""Does what the manual shows. Each page starts in an empty folder, and all share one cache."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from engine.cli.main import engine
from engine.problems import RecipeError
from engine.recipe.load import load_builds
from tests.project import ENGINE, ROOT, Project

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Each as its language, the file that its first line names, and its text."""
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)
    named = (re.match(r"# (\S+\.(yaml|py))\n", text) for _, text in found)
    return [(language, name and name[1], text) for (language, text), name in zip(found, named, strict=True)]


def is_run(language, name, _text):
    return language in ("sh", "python") and not name


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(is_run(*b) for b in blocks(p))], ids=lambda p: p.name
)
def test_the_commands_and_snippets_run(page, cache, tmp_path):
    path = f"{Path(ENGINE).parent}{os.pathsep}{os.environ['PATH']}"
    project = Project(tmp_path, ENGINE_CACHE_DIR=str(cache), PATH=path)
    if not any((name or "").startswith("recipes/") for _, name, _ in blocks(page)):
        shutil.copytree(ROOT / "recipes", project / "recipes")
    for language, name, text in blocks(page):
        if name:
            project.write(name, text)
        elif is_run(language, name, text):
            command = ["bash", "-e", "-o", "pipefail", "-c"] if language == "sh" else [sys.executable, "-c"]
            ran = subprocess.run(
                [*command, text], cwd=project.folder, env=project.environment, capture_output=True, text=True
            )
            assert ran.returncode == 0, f"{text}\n{ran.stderr}"


@each_page
def test_every_step_and_option_shown_exists(page, project):
    for language, name, text in blocks(page):
        if language != "yaml" or name or "uses" not in text:
            continue
        shown = yaml.safe_load(text)
        steps = shown if isinstance(shown, list) else shown["steps"]
        try:
            load_builds([project.write("shown.yaml", yaml.safe_dump({"steps": steps}))])
        except RecipeError as error:
            # A fragment has no steps before it, and none of the files and variables that it names.
            excused = "does not exist|no step comes before|undefined variable|no step has the id|duplicate id"
            assert [str(p) for p in error.problems if not re.search(excused, p.message)] == []  # noqa: PT017


@each_page
def test_every_command_and_flag_shown_exists(page):
    for line in re.findall(
        r"(?:^|`|\$ |run: )engine ((?:[a-z][^`\n#|]*))", page.read_text(encoding="utf-8"), re.M
    ):
        verb, *words = shlex.split(line.rstrip("\\"))
        command = engine.get_command(click.Context(engine), verb)
        if isinstance(command, click.Group) and words:
            command = command.commands[words[0]]
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert {word for word in words if word.startswith("-")} <= flags, line


@each_page
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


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
