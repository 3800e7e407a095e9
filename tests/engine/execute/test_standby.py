"""A step that names `preload` has its process started while the step before it works."""

import pytest

from tests.engine.execute.test_failures import is_gone
from tests.project import wait_until

LIBRARY = """
import os
with open(os.environ["TOY_JOURNAL"], "a") as journal:
    journal.write(f"imported\\nimporter {os.getpid()}\\n")
"""
PLUGIN = """
from engine import Context, step
from .toys import Text, text

@step(preload=["heavy"])
def weigh(source: Text, context: Context) -> Text:
    import heavy
    return text(context, f"{source.read()} weighed")
"""


@pytest.fixture
def before_weighing(project):
    def write(earlier, library=LIBRARY):
        project.environment["PYTHONPATH"] = str(project.write("site/heavy.py", library).parent)
        project.write("weighing.py", PLUGIN)
        recipe = project.toy_recipe(f"steps: [{{uses: write}}, {earlier}, {{uses: weigh}}]")
        recipe.write_text(recipe.read_text().replace("[toys.py]", "[toys.py, weighing.py]"))

    return write


def test_the_modules_are_imported_once_and_before_the_step_is_due(project, before_weighing):
    before_weighing("{uses: nap, with: {until: imported}, timeout: 60}")
    project.run()
    assert project.released() == "hellonap weighed"
    assert project.journal().count("imported") == 1
    project.run()
    assert project.journal() == []


def test_a_process_whose_step_never_came_ends_with_the_run(project, before_weighing):
    before_weighing(
        "{uses: nap, with: {until: imported}, timeout: 60}, {uses: misbehave, with: {how: refuse}}"
    )
    assert project.run(status=1).statuses["weigh"] == "skipped"
    [pid] = [int(line.split()[1]) for line in project.journal() if line.startswith("importer")]
    wait_until(lambda: is_gone(pid), seconds=20)
    assert list((project.cache / "v1/runs").iterdir()) == []


@pytest.mark.parametrize(
    ("library", "expected"),
    [("raise KeyError('broken')", "KeyError: 'broken'"), ("import os; os.abort()", "killed by SIGABRT")],
)
def test_an_import_that_fails_is_the_steps_own_error(project, before_weighing, library, expected):
    before_weighing("{uses: nap}", library)
    ran = project.run(status=1)
    assert ran.statuses == {"write": "built", "nap": "built", "weigh": "failed"}
    assert expected in ran.stderr


def test_a_process_starts_two_preloading_steps_ahead(project, before_weighing):
    before_weighing("{uses: nap, with: {until: imported}, timeout: 60}, {uses: glance}")
    glance = '@step(preload=["json"])\ndef glance(source: Text, context: Context) -> Text:\n'
    project.write("weighing.py", f"{PLUGIN}\n{glance}    return text(context, source.read())\n")
    project.run()
    assert project.released() == "hellonap weighed"


PINNING = """
import os, pathlib, time
from engine import Context, step
from .toys import Text, text

def slow_server(options, context):
    journal, deadline = pathlib.Path(os.environ["TOY_JOURNAL"]), time.monotonic() + 60
    while not journal.read_text() and time.monotonic() < deadline:
        time.sleep(0.02)
    return {"imported": bool(journal.read_text())}

@step(preload=["heavy"], pin=slow_server)
def ask(context: Context) -> Text:
    return text(context, str(context.pin["imported"]))
"""


def test_a_new_builds_first_process_starts_while_its_source_is_pinned(project):
    project.environment["PYTHONPATH"] = str(project.write("site/heavy.py", LIBRARY).parent)
    project.write("pinning.py", PINNING)
    recipe = project.toy_recipe("steps: [{uses: ask}]")
    recipe.write_text(recipe.read_text().replace("[toys.py]", "[toys.py, pinning.py]"))
    project.run()
    assert project.released() == "True"
