"""Sets the process of the `engine` command up, before anything slow is imported."""

import gc
import os
import signal
import sys


def main() -> None:
    # Start-up makes many objects and no garbage, and looking for some takes a tenth of a cached run.
    gc.set_threshold(100_000)
    # A thread that talks to a server waits this long for its turn after every system call.
    sys.setswitchinterval(0.0005)
    # Looking for pydantic's own plugins reads every installed package, here and in each step's process.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    from engine.cli.group import run_command_line

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = run_command_line()
    gc.freeze()
    sys.exit(status)
