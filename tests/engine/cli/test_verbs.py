import re

import pytest

from tests.e2e.support import code_blocks
from tests.project import ROOT, finish

SHIPPED = "init import-olive run check plan tune infer diff lock restore sign verify steps schema cache"


def install(project, entry):
    """The command that the manual shows."""
    [code] = [
        block for block in code_blocks(ROOT / "docs/writing-a-step.md", "python") if "click.command" in block
    ]
    project.write("site/stems.py", code)
    project.write("site/mine-2.0.dist-info/METADATA", "Name: mine\nVersion: 2.0\n")
    project.write("site/mine-2.0.dist-info/entry_points.txt", f"[engine.commands]\n{entry}\n")
    project.environment["PYTHONPATH"] = str(project / "site")


def test_an_installed_package_adds_a_command(project):
    install(project, "stems = stems:command")
    assert project.engine("stems", ROOT / "tests/fixtures/version1/release").stdout == "model\n"
    assert "nowhere does not exist" in project.engine("stems", "nowhere", status=2).stderr
    assert 'Did you mean "stems"?' in project.engine("stemms", status=2).stderr
    listed = re.findall(r"^  (\S+)", project.engine("--help").stdout.partition("Commands:")[2], re.M)
    assert listed == [*SHIPPED.split(), "stems"]
    project.environment |= {
        "_ENGINE_COMPLETE": "bash_complete",
        "COMP_WORDS": "engine ste",
        "COMP_CWORD": "1",
    }
    assert finish(project.start()).stdout.split() == ["plain,steps", "plain,stems"]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("stems = absent:command", 'the command "stems" of mine cannot be loaded: ModuleNotFoundError'),
        ("stems = stems", "stems is not a click command"),
        ("run = stems:command", 'the engine and mine both define the command "run"'),
        ("infer = stems:command", 'both define the command "infer"'),
    ],
)
def test_a_faulty_command_is_named_and_stops_no_build(project, entry, expected):
    install(project, entry)
    assert expected in project.engine("--help", status=2).stderr
    project.toy_recipe("steps: [{uses: write}]")
    assert project.run().statuses == {"write": "built"}
