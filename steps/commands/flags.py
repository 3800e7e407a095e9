"""Flags that several commands share."""

import click

trust_library_flag = click.option(
    "--trust-library",
    is_flag=True,
    help="Run a compiled release's native code, though it was built elsewhere.",
)
