"""Starts the script in the user's interpreter. The engine's parent process imports this."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from engine import Json, StepError
from steps.measure.library import script

_HINT = "Name the python of an environment that has transformers, sentence-transformers or PaddleNLP."
_PATIENCE = 60
# Threads that spin while they wait crawl on a busy machine.
_DEFAULTS = {"OMP_WAIT_POLICY": "PASSIVE"}


def library_versions(python: str) -> dict[str, str]:
    try:
        ran = subprocess.run(
            _command(python), stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE, check=True
        )
        versions = dict(json.loads(ran.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, TypeError, IndexError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it does not answer as Python 3.8 or later"
        raise StepError(f"cannot run {python}: {reason}", hint=_HINT, option="reference") from None
    if not versions.keys() & {"transformers", "paddlenlp"}:
        raise StepError(f"{python} has neither transformers nor paddlenlp", hint=_HINT, option="reference")
    return versions


@contextmanager
def serving(python: str, job: Json, folder: Path) -> Iterator[Callable[[Json], None]]:
    """Gives a function that sends the script a batch's texts, and returns once it has answered."""
    log = folder / "log.txt"
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            [*_command(python), json.dumps(job)],
            cwd=folder,
            env=_DEFAULTS | dict(os.environ) | {"HF_HUB_OFFLINE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            bufsize=0,
        ) as process,
    ):

        def wait(action: str) -> None:
            assert process.stdout
            if (reply := process.stdout.readline().strip()) == b"null":
                return
            last = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
            reason = json.loads(reply) if reply else f"it ended with status {process.wait()}. {last}"
            reason = " ".join(reason.replace(job["root"], "the source").split())[:400]
            raise StepError(
                f"{job['library']} cannot {action}: {reason}",
                hint=f"Check that {python} runs this model by itself, or save its outputs as an .npz file.",
                option="reference",
            )

        def ask(texts: Json) -> None:
            assert process.stdin
            with suppress(BrokenPipeError):  # Waiting tells why.
                process.stdin.write(f"{json.dumps(texts)}\n".encode())
            wait("run the inputs")

        try:
            wait("load the source")
            yield ask
        finally:
            process.kill()


def _command(python: str) -> list[str]:
    """With -E, our PYTHONPATH does not become theirs."""
    return [python, "-E", script.__file__]
