"""The `engine` command, and how it ends when something fails."""

import sys

import click

from engine.api.options import read_docstrings
from engine.cli.output import print_failure
from engine.cli.verbs import command_for, verbs
from engine.errors import EngineError, Exit, UsageError, did_you_mean, from_os_error

_SHOW_NO_OPTIONS = ("run", "check", "plan", "lock", "restore", "verify")
_OTHER_WORDS = {"build": "run", "predict": "infer", "help": "--help", "version": "--version"}


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return verbs()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (command := command_for(cmd_name)) or ctx.resilient_parsing:
            return command
        meant = f"run {cmd_name}" if cmd_name.endswith((".yaml", ".yml")) else _OTHER_WORDS.get(cmd_name)
        hint = f"Did you mean `engine {meant}`?" if meant else did_you_mean(cmd_name, verbs())
        raise UsageError(f'engine has no command "{cmd_name}"', hint=hint)


def _print_versions(ctx: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if not wanted or ctx.resilient_parsing:
        return
    from engine.registry.installed import DISTRIBUTION, installed_steps, tool_version

    click.echo(f"{DISTRIBUTION} {tool_version(DISTRIBUTION)} on Python {sys.version.split()[0]}")
    for tool in sorted({tool for step in installed_steps().values() for tool in step.tools}):
        click.echo(f"  {tool} {tool_version(tool)}")
    ctx.exit()


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--version", is_flag=True, is_eager=True, expose_value=False, callback=_print_versions,
    help="Show the versions of the engine and its tools.",
)  # fmt: skip
def engine() -> None:
    """Turn a transformer encoder checkpoint into a fast, validated, reproducible ONNX release.

    \b
    To start:
      engine init hf:sentence-transformers/all-MiniLM-L6-v2 -o minilm.yaml
      engine run minilm.yaml
      engine infer dist/minilm "A text." "Another."

    Exit status: 0 done; 1 a step failed; 2 the recipe or the command line is wrong; 3 a gate, lock or
    verification said no; 130 interrupted.
    """


def run_command_line() -> int | None:
    """Returns the exit status."""
    if sys.argv[1:] and sys.argv[1] in _SHOW_NO_OPTIONS:
        read_docstrings(False)
    try:
        status: int | None = engine.main(prog_name="engine", standalone_mode=False)
        return status
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return Exit.USAGE
    except click.ClickException as error:
        path = error.ctx.command_path if isinstance(error, click.UsageError) and error.ctx else "engine"
        failure: EngineError = UsageError(error.format_message(), hint=f"See `{path} --help`.")
    except (click.Abort, KeyboardInterrupt):
        failure = EngineError("interrupted")
        failure.exit_status = Exit.INTERRUPTED
    except OSError as error:
        failure = from_os_error(error)
    except EngineError as error:
        failure = error
    print_failure(failure, as_json="--json" in sys.argv[1:])
    return failure.exit_status
