"""`engine tune`"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click

from engine import EngineError
from engine.commands import Exit, Settings, UsageError, deliver_recipe, flags, say, watch


def _cut(flag: str, meaning: str) -> Callable[[flags.Command], flags.Command]:
    return click.option(flag, type=click.IntRange(min=1), multiple=True, metavar="N", help=meaning)


@click.command("tune", short_help="Find the best settings that pass a recipe's gates.")
@click.argument("recipe", type=flags.FILE)
@click.option("--minimize", type=click.Choice(["latency", "size"]), help="The goal. Default: latency.")
@click.option("--maximize", type=click.Choice(["throughput"]), help="The other goal.")
@click.option(
    "--budget", type=click.FloatRange(min=0, min_open=True), metavar="SECONDS", help="Stop after this long."
)
@click.option(
    "--batch-size",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Rows in a timed call. Default: 1 for latency, and 32 for throughput.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="To time with. Default: validate's `threads`.",
)
@_cut("--max-length", "Also try cutting texts at N tokens. May be repeated.")
@_cut("--truncate-dim", "Also try embeddings of N values. May be repeated.")
@click.option("--portable", is_flag=True, help="Try no compiled model.")
@flags.together(flags.new_file, flags.variables, flags.cache_dir, flags.jobs, flags.offline)
@flags.together(flags.remote, flags.scheduler, flags.as_json, flags.verbosity)
def command(
    recipe: Path,
    minimize: Literal["latency", "size"] | None,
    maximize: Literal["throughput"] | None,
    budget: float | None,
    batch_size: int | None,
    threads: int | None,
    max_length: tuple[int, ...],
    truncate_dim: tuple[int, ...],
    portable: bool,
    output: Path | None,
    variables: dict[str, str],
    as_json: bool,
    quiet: bool,
    verbose: bool,
    **settings: Any,
) -> int:
    """Build variants of RECIPE, time them, and find the best that passes its validate gates.

    With -o, write that one as a recipe. If none passes, show the nearest and exit with 3.
    """
    from steps.commands.tuning.budget import Budget, OutOfTimeError

    clock = Budget(budget or math.inf)  # It runs during the slow imports too.

    from engine.commands import Draft, Workshop
    from steps.commands.tuning import wording
    from steps.commands.tuning.candidates import Freedom, candidates_for
    from steps.commands.tuning.search import Search
    from steps.commands.tuning.summary import summary
    from steps.commands.tuning.timing import Workload

    if minimize and maximize:
        raise UsageError("--minimize and --maximize contradict each other", hint="Drop one.")
    if math.isnan(clock.seconds):
        raise UsageError("--budget is not a number", hint="Give it in seconds.")
    goal = maximize or minimize or "latency"
    freedom = Freedom(goal == "size", portable, {"max_length": max_length, "truncate_dim": truncate_dim})
    candidates, notes = candidates_for(Draft.read(recipe, variables), freedom)
    with (
        watch(quiet=quiet, verbose=verbose) as observer,
        Workshop.open(Settings(**settings), observer) as workshop,
    ):
        search = Search(candidates, goal, Workload(batch_size, threads), clock, workshop, quiet)
        try:
            search.run()
        except OutOfTimeError:
            raise EngineError(
                f"the budget of {budget:g} s ended before a winner was checked; "
                f"candidates tried: {', '.join(search.trials) or 'none'}",
                hint="What was built is in the cache. Run it again to go on, or give a larger --budget.",
            ) from None
        found = summary(search, notes)

    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(wording.lines(found)))
    if search.winner is None:
        return Exit.REFUSED
    if output:
        deliver_recipe(
            search.winner.draft.text(output.parent, wording.conclusion(found)), output, quiet=quiet
        )
    elif not quiet:
        say("Add -o FILE to write its recipe.")
    return Exit.OK
