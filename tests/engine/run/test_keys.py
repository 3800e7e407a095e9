"""What goes into a step's key, on cases that the toy steps' options do not have."""

import pytest

from engine.builds import Settings, load_builds, run
from engine.digests import digest_json, visible_files
from engine.registry.code import code_files

PLUGIN = """
from engine import Artifact, Context, InputPath, Options, step
from .inner.deeper import module

class Listed(Options):
    files: list[InputPath] = []
    tables: list[dict[str, int]] = []

@step()
def listed(options: Listed, context: Context) -> Artifact:
    (context.out / "said.txt").write_text(str([file.read_text() for file in options.files] + options.tables))
    return Artifact(context.out)
"""


@pytest.fixture
def builds_of(project):
    project.write("mine.py", PLUGIN)
    project.write("inner/__init__.py", "")
    project.write("inner/deeper/__init__.py", "")
    project.write("inner/deeper/module.py", "from ..beside import WORD")
    project.write("inner/beside.py", "WORD = 'one'")

    def load(options):
        recipe = f"plugins: [mine.py]\nsteps: [{{uses: listed, with: {options}}}]"
        return load_builds(project.write("toy.yaml", recipe))

    return load


def said(project, builds):
    run(builds, Settings(out=project / "dist", cache_dir=project.cache))
    return project.released(file="model/said.txt")


def test_a_file_in_a_list_counts_by_its_content(project, builds_of):
    for word in ("one", "two"):
        project.write("a.txt", word)
        assert said(project, builds_of("{files: [a.txt]}")) == f"['{word}']"


def test_the_order_of_a_mapping_in_a_list_counts(project, builds_of):
    for table in ({"a": 1, "b": 2}, {"b": 2, "a": 1}):
        assert said(project, builds_of({"tables": [table]})) == str([table])


def test_an_import_from_a_package_further_up_counts(builds_of):
    [build] = builds_of({})
    assert "plugin/inner/beside.py" in code_files(build.tasks["listed"].step.function.__module__)


def test_a_digest_does_not_depend_on_the_order_of_keys():
    assert digest_json({"a": 1, "b": 2}) == digest_json({"b": 2, "a": 1})


def test_a_folder_is_its_files_in_order_without_loops_broken_links_or_what_is_skipped(tmp_path):
    names = [f"{letter}.txt" for letter in "mzaqc"]
    for path in (*(tmp_path / name for name in names), tmp_path / "out/model.onnx"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("x")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken").symlink_to("gone")
    assert list(visible_files(tmp_path, skip={tmp_path / "out"})) == sorted(names)
