import os
import shutil
import sys
from importlib import import_module
from unittest.mock import patch

import pytest

from engine.builds import Observer, Settings, load_builds, run
from engine.registry.code import code_files, differing_code, forget_files, installed_code
from engine.registry.installed import installed_steps
from tests.project import ROOT

STEP = """
from engine import Artifact, Context, step
%s

@step()
def greet(context: Context) -> Artifact:
    (context.out / "greeting.txt").write_text(%s)
    return Artifact(context.out)
"""


def greeting(project):
    return project.released(file="model/greeting.txt")


def test_a_plugins_neighbours_are_part_of_its_key_even_with_size_and_time_kept(project):
    project.environment.pop("PYTHONDONTWRITEBYTECODE", None)
    words = project.write("tools/words.py", "WORD = 'one'")
    project.write("tools/my-steps.py", STEP % ("from . import words", "words.WORD"))
    project.write("toy.yaml", "plugins: [tools/my-steps.py]\nsteps: [{uses: greet}]")
    project.run()
    before = words.stat()
    words.write_text("WORD = 'two'")
    os.utime(words, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.run().steps["greet"]["reason"] == "the step's code changed"
    assert greeting(project) == "two"


def test_a_repo_may_have_folders_called_engine_and_steps(project):
    for name in ("engine/__init__.py", "steps/__init__.py"):
        project.write(name, "raise SystemExit('the wrong package')")
    project.write("steps/mine.py", STEP % ("import steps.artifacts", "'fine'"))
    project.write("toy.yaml", "plugins: [steps/mine.py]\nsteps: [{uses: greet}]")
    project.run()
    assert greeting(project) == "fine"


def test_an_installed_package_adds_steps_through_its_entry_point(project):
    project.write("site/greeter.py", STEP % ("", "'installed'"))
    project.write("site/greeter-2.0.dist-info/METADATA", "Name: greeter\nVersion: 2.0\n")
    project.write("site/greeter-2.0.dist-info/entry_points.txt", "[engine.steps]\ngreeter = greeter\n")
    project.environment["PYTHONPATH"] = str(project / "site")
    project.write("toy.yaml", "steps: [{uses: greet}]")
    project.run()
    assert greeting(project) == "installed"
    assert '"greeter": "2.0"' in project.released(file="manifest.json")
    project.write("site/greeter.py", STEP % ("", "'edited in place'"))
    project.run()
    assert greeting(project) == "edited in place"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = 1\ndef f(:", ["SyntaxError", "mine.py:2:"]),
        ("x = 1\ny = x / 0", ["ZeroDivisionError", "mine.py:2:1", "2 | y = x / 0"]),
        ("import words", ["mine.py:1:1", "from . import words"]),
        ("x = 1", ["mine.py defines no step", "toy.yaml:1:11"]),
        (
            STEP.replace("(context", "(model, context", 1) % ("", "''"),
            ["mine.py:", 'argument "model" must be'],
        ),
        (STEP.replace("greet", "load") % ("", "''"), ['the step "load", which exists already']),
    ],
)
def test_a_plugins_mistakes_are_shown_where_they_are(project, code, expected):
    project.write("words.py", "")
    project.write("mine.py", code)
    project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]")
    stderr = project.engine("check", "toy.yaml", status=2).stderr
    assert [text for text in expected if text not in stderr] == []


def test_a_steps_code_is_what_it_imports_late_too_and_not_other_steps():
    files = code_files(installed_steps()["quantize"].function.__module__)
    assert {"steps/artifacts.py", "steps/onnx/store.py", "steps/onnx/join.py"} <= files.keys()
    assert any(name.startswith("steps/samples/") and not name.endswith(".py") for name in files)
    assert not [name for name in files if name.startswith(("steps/load", "steps/validate", "engine/"))]


LISTING = """
import pkgutil
from importlib import import_module

WORDS = [import_module(f"{__name__}.{found.name}").WORD for found in pkgutil.iter_modules(__path__)]
"""


def test_a_package_that_lists_its_own_modules_counts_whole_with_what_they_import(project):
    project.write("words/__init__.py", LISTING)
    project.write("words/a.py", "from ..shared import WORD")
    project.write("shared.py", "WORD = 'one'")
    project.write("plain/__init__.py", "")
    project.write("mine.py", STEP % ("from . import plain, words", "' '.join(words.WORDS)"))
    project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]")
    project.run()
    for file, word, expected in [
        ("shared.py", "two", "two"),
        ("words/a.py", "three", "three"),
        ("words/b.py", "four", "three four"),
    ]:
        project.write(file, f"WORD = {word!r}")
        assert project.run().steps["greet"]["reason"] == "the step's code changed"
        assert greeting(project) == expected
    project.write("plain/unused.py", "")
    assert project.run().statuses == {"greet": "cached"}


def test_a_python_process_that_runs_again_sees_an_edited_plugin(project):
    recipe = project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]")
    for word in ("one", "two"):
        project.write("mine.py", STEP % (f"DESCRIBED = {word!r}", "DESCRIBED"))
        [build] = load_builds([recipe])
        report = run([build], Settings(out=project / "dist", cache_dir=project.cache))
        assert build.tasks["greet"].step.function.__globals__["DESCRIBED"] == word
        assert (report.builds[0].steps[0].status, greeting(project)) == ("built", word)


@pytest.mark.parametrize(
    "statement", ["from .words import *", "from .words import(WORD)", "from.words\timport\tWORD"]
)
def test_a_neighbour_is_found_however_its_import_is_spelled(project, statement):
    project.write("words.py", "WORD = 'one'")
    project.write("mine.py", STEP % (statement, "WORD"))
    [build] = load_builds([project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]")])
    assert "plugin/words.py" in code_files(build.tasks["greet"].step.function.__module__)


def test_code_that_is_edited_during_a_run_is_not_cached_under_the_old_key(project):
    words = project.write("words.py", "WORD = 'one'")
    project.write("mine.py", STEP % ("from . import words", "words.WORD"))
    builds = load_builds([project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]")])
    settings = Settings(out=project / "dist", cache_dir=project.cache)

    class Editor(Observer):
        def started(self, build, step, reason):
            words.write_text("WORD = 'two'")

    assert "words.py changed while" in run(builds, settings, Editor()).builds[0].steps[0].error
    words.write_text("WORD = 'one'")
    run(builds, settings)
    assert greeting(project) == "one"


def test_a_memo_of_code_that_is_edited_during_a_run_is_not_kept(project):
    words = project.write("words.py", "WORD = 'one'")
    memo = "(context.memo('word', {}, lambda to: (to / 'a').write_text(words.WORD)) / 'a').read_text()"
    project.write("mine.py", STEP % ("from . import words", memo))
    builds = load_builds(project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]"))
    settings = Settings(out=project / "dist", cache_dir=project.cache)

    class Editor(Observer):
        def started(self, build, step, reason):
            words.write_text("WORD = 'two'")

    assert run(builds, settings, Editor()).exit_status == 1
    words.write_text("WORD = 'one'")
    run(builds, settings)
    assert greeting(project) == "one"


def test_a_plugins_options_are_documented_by_their_docstrings(project):
    options = 'from engine import Options\nclass Mine(Options):\n    word: str = "a"\n    """What to say."""'
    project.write(
        "mine.py", STEP.replace("(context:", "(options: Mine, context:") % (options, "options.word")
    )
    assert "What to say." in project.engine("steps", "greet", "--plugin", "mine.py").stdout


def test_the_decorator_needs_no_parentheses(project):
    project.write("mine.py", STEP.replace("@step()", "@step") % ("", "'bare'"))
    project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]")
    project.run()
    assert greeting(project) == "bare"


def test_a_step_runs_with_the_libraries_telemetry_off(project):
    switches = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")
    project.environment = {name: value for name, value in project.environment.items() if name not in switches}
    project.write("mine.py", STEP % ("import os", f"''.join(os.environ[name] for name in {switches})"))
    project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: greet}]")
    project.run()
    assert greeting(project) == "11"


@pytest.mark.parametrize("file", ["wording.py", "wording/__init__.py"])
def test_installed_code_differs_from_another_machines_once_it_is_edited_or_gone(project, monkeypatch, file):
    path = project.write(f"site/{file}", "WORD = 'one'")
    monkeypatch.syspath_prepend(project / "site")
    forget_files()
    with patch.dict(sys.modules):
        import_module("wording")
        theirs = installed_code("wording")
    assert (len(theirs), list(differing_code(theirs))) == (1, [])
    path.write_text("WORD = 'two'")
    assert list(differing_code(theirs)) == list(theirs)
    shutil.rmtree(project / "site")
    assert list(differing_code(theirs)) == list(theirs)


WRAPPED = """
from engine import Artifact, Context, step

class Wrapped(Artifact):
    deliverable_module = "MODULE"

@step
def wrapped(context: Context) -> Wrapped:
    (context.out / "a.txt").write_text("a")
    return Wrapped(context.out)
"""
WRAPPING = """
from engine import Deliverable

def deliverable(artifact):
    return Deliverable(files={}, texts={"said.txt": %r})
"""


@pytest.mark.parametrize("module", ["wrapping.release", "alone"])
def test_editing_what_makes_a_deliverable_changes_the_release_and_rebuilds_nothing(project, module):
    project.write("site/wrapping/__init__.py", "")
    project.write("mine.py", WRAPPED.replace("MODULE", module))
    project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: wrapped}]")
    project.environment["PYTHONPATH"] = os.pathsep.join([str(project / "site"), str(ROOT)])
    for word, status in (("one", "built"), ("another", "cached")):
        project.write(f"site/{module.replace('.', '/')}.py", WRAPPING % word)
        assert (project.run().statuses, project.released(file="said.txt")) == ({"wrapped": status}, word)
