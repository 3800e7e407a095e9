"""What goes into a step's key, on cases that the toy steps' options do not have."""

import errno
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from unittest.mock import patch

import pytest

from engine.builds import Settings, load_builds, plan, run
from engine.digests import digest_file, digest_json, visible_files
from engine.registry.code import code_files, code_read

PLUGIN = """
from engine import Artifact, Context, InputPath, Options, step
from pydantic import Field
from .inner.deeper import module

class Listed(Options):
    files: list[InputPath] = []
    tables: list[dict[str, int]] = []
    timed: bool = False
    address: str = ""
    unordered: frozenset[InputPath] = frozenset()
    lambda_: int = Field(0, alias="lambda")

    def other_files(self):
        return {"beside": file for named in self.files if (file := named.with_suffix(".more")).exists()}

@step(host_bound=lambda options: options.timed, tools=["toy-tool"])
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


def step_of(project, builds):
    return run(builds, Settings(out=project / "dist", cache_dir=project.cache)).builds[0].steps[0]


def error_of(project, builds):
    return step_of(project, builds).error


def test_a_file_that_is_gone_when_the_run_starts_is_named(project, builds_of):
    file = project.write("a.txt", "one")
    builds = builds_of("{files: [a.txt]}")
    file.unlink()
    assert "a.txt is not a file or a folder" in error_of(project, builds)


@pytest.mark.parametrize(("is_named", "shown"), [(True, "data/a.txt"), (False, "data")])
def test_a_file_that_cannot_be_read_is_named_or_else_its_folder(
    project, builds_of, monkeypatch, is_named, shown
):
    file, real_open = project.write("data/a.txt", "one"), Path.open

    def failing_open(path, *arguments, **options):
        if path == file:
            raise OSError(errno.EIO, "Input/output error", str(file) if is_named else None)
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", failing_open)
    assert f"cannot read {project / shown}: Input/output error" in error_of(
        project, builds_of("{files: [data]}")
    )


PINNED = """
from pathlib import Path
from engine import Artifact, Context, EngineError, Options, StepError, step

class Remote(Options):
    name: str

def ask(options, context):
    with Path(__file__).with_name("asked").open("a") as asked:
        print(options.name, file=asked)
    if options.name == "unknown":
        raise StepError("no such model", option="name")
    if options.name == "down":
        raise EngineError("no answer")
    return {"commit": options.name}

@step(pin=ask)
def remote(options: Remote, context: Context) -> Artifact:
    raise NotImplementedError
"""


def pinned_recipe(project, *names):
    project.write("mine.py", PINNED)
    steps = [f"  - {{id: s{at}, uses: remote, with: {{name: {name}}}}}\n" for at, name in enumerate(names)]
    return project.write("toy.yaml", f"plugins: [mine.py]\nsteps:\n{''.join(steps)}")


def test_a_server_is_asked_once_for_each_source(project):
    plan(load_builds(pinned_recipe(project, "a", "b", "a")), Settings(cache_dir=project.cache))
    assert (project / "asked").read_text().split() == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "said", "place"), [("unknown", "no such model", "3:41"), ("down", "no answer", "3:20")]
)
def test_a_source_that_cannot_be_pinned_is_shown_where_it_is(project, name, said, place):
    error = error_of(project, load_builds(pinned_recipe(project, name)))
    assert said in error
    assert f"toy.yaml:{place}" in error


def test_what_lies_beside_a_plugin_does_not_count_even_in_a_package(project, builds_of):
    project.write("__init__.py", "")
    project.write("notes.txt", "")
    [build] = builds_of({})
    assert list(code_files(build.tasks["listed"].step.function.__module__)) == [
        "plugin/inner/__init__.py",
        "plugin/inner/beside.py",
        "plugin/inner/deeper/__init__.py",
        "plugin/inner/deeper/module.py",
        "plugin/mine.py",
    ]


def test_a_lock_file_counts_unless_it_is_a_recipes(tmp_path):
    for name in ("a.yaml", "a.lock", "b.yml", "b.lock", "poetry.lock"):
        (tmp_path / name).touch()
    assert list(visible_files(tmp_path)) == ["a.yaml", "b.yml", "poetry.lock"]


@pytest.mark.parametrize(("is_timed", "elsewhere"), [(True, "built"), (False, "cached")])
def test_only_a_result_that_is_bound_to_its_machine_is_built_again_on_another(
    project, builds_of, monkeypatch, is_timed, elsewhere
):
    builds, settings = builds_of({"timed": is_timed}), Settings(out=project / "dist", cache_dir=project.cache)
    run(builds, settings)
    monkeypatch.setattr("engine.run.keys.host_id", lambda: "another")
    assert run(builds, settings).builds[0].steps[0].status == elsewhere


def test_code_counts_as_it_was_when_its_imports_were_read(project, builds_of):
    [build] = builds_of({})
    module = build.tasks["listed"].step.function.__module__
    file = code_files(module)["plugin/inner/beside.py"]
    before = digest_file(file)
    file.write_text("from .another import WORD")
    assert code_read(module)[file] == before


def test_a_package_that_lists_its_modules_counts_with_its_inner_packages(project, builds_of):
    project.write("inner/__init__.py", "FOLDERS = __path__")
    project.write("inner/other/__init__.py", "")
    project.write("inner/other/late.py", "")
    [build] = builds_of({})
    assert "plugin/inner/other/late.py" in code_files(build.tasks["listed"].step.function.__module__)


@pytest.mark.parametrize(
    ("options", "edited"), [("{files: [a.txt]}", "a.more"), ("{unordered: [a.txt]}", "a.txt")]
)
def test_a_file_counts_that_is_in_a_set_or_that_no_option_names(project, builds_of, options, edited):
    project.write("a.txt", "")
    for word, status in (("one", "built"), ("one", "cached"), ("two", "built")):
        project.write(edited, word)
        assert step_of(project, builds_of(options)).status == status


def test_the_query_of_an_address_that_is_not_pinned_counts(project, builds_of):
    for query, status in (("v=1", "built"), ("v=1", "cached"), ("v=2", "built")):
        assert step_of(project, builds_of({"address": f"https://example.org/a?{query}"})).status == status


def test_a_changed_option_is_named_as_in_the_recipe(project, builds_of):
    step_of(project, builds_of({"lambda": 1}))
    assert "lambda changed" in step_of(project, builds_of({"lambda": 2})).reason


def test_a_process_that_runs_again_sees_an_upgraded_library(project, builds_of, monkeypatch):
    monkeypatch.syspath_prepend(project / "site")
    for version in ("1.0", "1.1"):
        project.write("site/toy_tool-0.dist-info/METADATA", f"Name: toy-tool\nVersion: {version}\n")
        invalidate_caches()
        step = step_of(project, builds_of({}))
    assert step.reason == "toy-tool changed from 1.0 to 1.1"


def test_a_folder_that_is_skipped_counts_where_it_is_named_itself_but_for_its_bytecode(tmp_path):
    (tmp_path / "__pycache__").mkdir()
    for name in ("a.py", "__pycache__/a.pyc"):
        (tmp_path / name).touch()
    assert list(visible_files(tmp_path, skip={tmp_path})) == ["a.py"]


def test_a_step_that_is_a_package_counts_whole_but_for_hidden_files_and_bytecode(project, monkeypatch):
    for name in ("__init__.py", "late.py", ".late.py.swp", "__pycache__/late.pyc"):
        project.write(f"site/whole/{name}", "")
    monkeypatch.syspath_prepend(project / "site")
    with patch.dict(sys.modules):
        import_module("whole")
        assert list(code_files("whole")) == ["whole/__init__.py", "whole/late.py"]
