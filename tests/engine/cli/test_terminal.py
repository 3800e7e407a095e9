import os
import pty
import subprocess
import sys
import termios

import click
import onnxruntime
import pytest

from engine.cli.output import columns
from engine.registry.installed import installed_steps
from engine.registry.reference import options_of
from tests.project import ROOT, finish

HEAVY = {
    "numpy",
    "onnx",
    "onnx_ir",
    "onnxruntime",
    "paddle",
    "tokenizers",
    "safetensors",
    "fsspec",
    "distributed",
}


def on_a_terminal(project, *arguments, width=120, **environment):
    project.environment = {key: value for key, value in project.environment.items() if key != "NO_COLOR"}
    project.environment |= {"TERM": "xterm-256color", "COLUMNS": str(width), **environment}
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, width))
    process = project.start(*arguments, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as output:
        try:
            while chunk := output.read(4096):
                shown += chunk
        except OSError:  # The other end was closed.
            pass
    assert process.wait() == 0, shown
    return shown.decode()


DOWNLOAD = """
import time
from engine import Artifact, Context, step

@step()
def download(context: Context) -> Artifact:
    context.progress("[red]weights", 2_000_000, 8_000_000, "bytes")
    context.note("[bold]a\\x1b]0;title\\x07")
    time.sleep(1)
    (context.out / "file").write_text("x")
    return Artifact(context.out)
"""


@pytest.fixture
def downloading(project):
    project.write("mine.py", DOWNLOAD)
    project.write("toy.yaml", "plugins: [mine.py]\nsteps: [{uses: download}]")
    return project


def test_a_terminal_gets_live_bars_and_a_steps_text_stays_text(downloading):
    shown = on_a_terminal(downloading, "run", "toy.yaml")
    assert "2.0 MB/8.0 MB" in shown
    assert "━" in shown
    assert "\x1b[32mbuilt" in shown
    assert "[red]weights" in shown
    assert "[bold]a\\x1b]0;title\\x07" in shown


def test_no_color(downloading):
    shown = on_a_terminal(downloading, "run", "toy.yaml", NO_COLOR="1")
    assert "built" in shown
    assert "\x1b[3" not in shown


def test_a_pipe_gets_plain_lines_on_standard_error_only(downloading):
    ran = downloading.engine("run", "toy.yaml")
    assert (ran.stdout, "\x1b" in ran.stderr) == ("", False)
    assert "toy: download: [red]weights (8.0 MB)\n" in ran.stderr
    assert "Not validated" in ran.stderr
    assert "Released dist/toy: model/file (1 B)" in ran.stderr


def test_quiet_and_verbose(project):
    project.toy_recipe("steps: [{uses: write}, {uses: judge}]")
    assert project.engine("run", "toy.yaml", "-q").stderr == ""
    assert "pass length: 5 (limit: at most 100)" in project.engine("run", "toy.yaml", "-v").stderr


def test_mermaid_keeps_names_as_text(project):
    project.toy_recipe("name: a (b)\nsteps: [{id: end, uses: write}, {uses: append}]")
    assert project.engine("plan", "toy.yaml", "--format", "mermaid").stdout.splitlines() == [
        "flowchart TD",
        '  subgraph b0["a #40;b#41;"]',
        '    b0s0["end: will run"]',
        '    b0s1["append: will run"]',
        "    b0s0 --> b0s1",
        '    b0s1 --> b0r0[("model")]',
        "  end",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], 'Did you mean "run"?'),
        (["model.yaml"], "Did you mean `engine run model.yaml`?"),
        (["build"], "Did you mean `engine run`?"),
        (["run", "absent.yaml"], "cannot read absent.yaml: No such file"),
        (["run", "."], "holds no recipe"),
        (["run", "x", "--jobs", "0"], "--jobs"),
        (["run", "x", "--var", "length"], "is not NAME=VALUE"),
        (["run", "x", "--ofline"], "--offline"),
        (["steps", "quantise"], 'Did you mean "quantize"?'),
        (["infer", ".", "text"], "is not a release"),
        (["infer", "x", "-", "--pair", "b"], "cannot be mixed"),
        (["init", "org/model"], "write hf:org/model"),
        (["init", "./models/absent"], "write hf:owner/name"),
    ],
)
def test_a_wrong_command_line_exits_2(project, arguments, message):
    assert message in project.engine(*arguments, status=2).stderr


def test_json_is_printed_for_a_wrong_command_line_too(project):
    assert project.engine("run", "--json", status=2).json["exit_status"] == 2


@pytest.mark.parametrize(
    "arguments", [["--help"], ["--version"], ["check", ROOT / "recipes"], ["steps", "load"]]
)
def test_quick_commands_load_no_heavy_library(project, arguments):
    project.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in project.engine(*arguments).stderr.splitlines()}
    assert "click" in imported
    assert imported & HEAVY == set()


def test_version_names_the_tools(project):
    assert f"onnxruntime {onnxruntime.__version__}\n" in project.engine("--version").stdout


def test_a_steps_options_come_with_defaults_and_examples(project):
    assert "opset: whole number (default: 17)" in project.engine("steps", "export").stdout
    assert "Example: `" in project.engine("steps", "--markdown").stdout
    options = [option for step in installed_steps().values() for option in options_of(step)]
    assert len(options) > 50
    assert [option.name for option in options if not option.example] == []


def test_a_plugins_steps_are_shown_too(downloading):
    assert "Takes nothing." in downloading.engine("steps", "download", "--plugin", "mine.py").stdout


def test_help_cuts_no_description_short(project):
    for arguments in (["--help"], ["cache", "--help"]):
        assert "..." not in project.engine(*arguments).stdout.partition("Commands:")[2]


@pytest.mark.parametrize(("words", "offered"), [("run --ke", "--keep-going"), ("steps qu", "quantize")])
def test_shell_completion(project, words, offered):
    project.environment |= {
        "_ENGINE_COMPLETE": "bash_complete",
        "COMP_WORDS": f"engine {words}",
        "COMP_CWORD": "2",
    }
    assert finish(project.start()).stdout.split() == [f"plain,{offered}"]


def test_a_release_is_suggested_for_what_people_type_in_its_place(project):
    project.toy_recipe("steps: [{uses: write}]")
    project.run()
    for typed in ("toy", "toy.yaml", "dist", "dist/tyo", "dist/toy/manifest.json"):
        hint = project.engine("infer", typed, "text", status=2).stderr.splitlines()[1]
        assert "dist/toy" in hint, typed


def test_verify_takes_a_folder_of_releases(project):
    project.toy_recipe("name: toy-${n}\nmatrix: {n: [1, 2]}\nsteps: [{uses: write}]")
    project.run()
    assert project.engine("verify", "dist").stderr.count("matches its digest") == 2
    project.write("dist/toy-2/model.txt", "changed")
    assert "dist/toy-2 is not as it was released" in project.engine("verify", "dist", status=3).stderr


def test_a_narrow_terminal_gets_lines_that_fit(project):
    for arguments in (["steps"], ["steps", "validate"]):
        lines = click.unstyle(on_a_terminal(project, *arguments, width=80)).splitlines()
        assert 70 < max(map(len, lines)) <= 80


def test_columns_line_up_with_chinese_text():
    assert columns([["你好", "1"], ["abc", "2"]], indent="") == ["你好  1", "abc   2"]


def test_make_names_an_unsupported_python(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    # This interpreter, claiming another version.
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 13, 0)")
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path)}
    command = ["make", "demo", f"PYTHON={sys.executable}"]
    made = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert made.returncode != 0
    assert "this project needs Python 3.11 or 3.12" in made.stderr
    assert not (tmp_path / ".venv").exists()


def test_a_tilde_is_the_home_folder_or_else_part_of_a_name(project):
    project.toy_recipe("steps: [{uses: write}]")
    project.environment["HOME"] = str(project / "home")
    project.run("toy.yaml", "--out=~nobody-here", "--cache-dir=~/cache")
    assert (project / "~nobody-here/toy/model.txt").is_file()
    assert "1 result in" in project.engine("cache", "ls", "--cache-dir=~/cache").stdout
