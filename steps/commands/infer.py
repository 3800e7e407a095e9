"""`engine infer`"""

import json
from pathlib import Path

import click

from engine.commands import UsageError, flags, printable, say, warning_line
from steps.commands.flags import trust_library_flag


@click.command("infer")
@click.argument("release", type=flags.PATH)
@click.argument("texts", nargs=-1, metavar="[TEXT]...")
@click.option(
    "--pair", "pairs", multiple=True, help="A second text: one for each TEXT, or several for one TEXT."
)
@click.option(
    "--file", "-f", type=flags.EXISTING_FILE, help="Read the texts from a .txt, .csv, .tsv or .jsonl file."
)
@click.option("--read-as", metavar="SETTINGS", help="How to read --file, as in 'text: body, header: true'.")
@click.option(
    "--multi-label", is_flag=True, help="Several labels can apply, though the release does not say so."
)
@trust_library_flag
@flags.as_json
def command(
    release: Path,
    texts: tuple[str, ...],
    pairs: tuple[str, ...],
    file: Path | None,
    read_as: str | None,
    multi_label: bool,
    trust_library: bool,
    as_json: bool,
) -> None:
    """Try a release, or one of its .onnx files, on texts.

    With no TEXT and no --file, or with - as TEXT, it reads standard input: one text a line, or two with a
    tab between them. Put -- before a TEXT that starts with a hyphen.
    """
    from steps.commands.opening import one_model, with_problem_type
    from steps.commands.releases.answers import answer, similarities
    from steps.commands.releases.wording import describe
    from steps.commands.texts import from_arguments, from_file, from_standard_input

    is_piped = texts == ("-",) or not (texts or file)
    if (file and texts) or (pairs and (file or is_piped)):
        raise UsageError(
            "TEXT, --file and standard input cannot be mixed", hint="Give one. --pair goes with TEXT."
        )
    if read_as and not file:
        raise UsageError("--read-as says how to read a file", hint="Add --file.")
    [model] = with_problem_type([one_model(release, trust_library)], multi_label)
    if not model.takes_text:
        raise UsageError(
            f"{release} has no tokenizer, so it cannot take text", hint="Its README.md shows how to run it."
        )
    if file:
        data = from_file(file, model.info, read_as)
    elif is_piped:
        data = from_standard_input(model.info)
    else:
        data = from_arguments(list(texts), list(pairs), model.info)
    if (prompt := model.info.prompt) and not all(text.startswith(prompt) for text in data.texts):
        say(warning_line(f"this model expects {prompt!r} before every text, and does not add it"))

    answers = [answer(model, row) for row in model.rows(data.texts, data.pairs)]
    cosines = similarities(answers, model.info.output_precision)
    if as_json:
        document = {"version": 1, "task": model.info.task, "results": answers, "similarities": cosines}
        click.echo(json.dumps(document))
    else:
        click.echo(printable("\n".join(describe(model, answers, cosines))))
