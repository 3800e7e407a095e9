"""`engine infer`"""

from pathlib import Path

import click

from engine.commands import UsageError, flags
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
@click.option(
    "--aggregation",
    type=click.Choice(["simple", "first", "max", "average"]),
    help="How tokens' tags become entities. Default: first.",
)
@click.option(
    "--max-answer-length",
    type=click.IntRange(min=1),
    metavar="TOKENS",
    help="The longest answer. Default: 15.",
)
@click.option("--allow-no-answer", is_flag=True, help="Give no answer where the model prefers none.")
@click.option("--schema", metavar="NAMES", help="What UIE is to find, as in 'Time, {Person: [Company]}'.")
@click.option(
    "--output", "-o", type=flags.FILE, help="Write the answers to a .jsonl file, or the vectors to a .npy."
)
@flags.as_json
def command(
    release: Path,
    texts: tuple[str, ...],
    pairs: tuple[str, ...],
    file: Path | None,
    read_as: str | None,
    multi_label: bool,
    trust_library: bool,
    aggregation: str | None,
    max_answer_length: int | None,
    allow_no_answer: bool,
    schema: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Try a release, or one of its .onnx files, on texts.

    With no TEXT and no --file, or with - as TEXT, it reads standard input: one text a line, or two with a
    tab between them. Put -- before a TEXT that starts with a hyphen.
    """
    is_piped = texts == ("-",) or not (texts or file)
    if (file and texts) or (pairs and (file or is_piped)):
        raise UsageError(
            "TEXT, --file and standard input cannot be mixed", hint="Give one. --pair goes with TEXT."
        )
    if read_as and not file:
        raise UsageError("--read-as says how to read a file", hint="Add --file.")
    if schema is not None and pairs:
        raise UsageError("with --schema, TEXT is the text to search", hint="Drop --pair.")
    if output:
        _check_output(output, file, as_json)

    from steps.artifacts import TextInput
    from steps.commands.inferring import parse_schema, save, show, with_choices
    from steps.commands.opening import one_model, with_problem_type
    from steps.commands.texts import from_arguments, from_large_file, from_standard_input
    from steps.samples.stream import Stream

    [model] = with_problem_type([one_model(release, trust_library)], multi_label)
    if not model.takes_text:
        raise UsageError(
            f"{release} has no tokenizer, so it cannot take text", hint="Its README.md shows how to run it."
        )
    model = with_choices(
        model, aggregation=aggregation, max_answer_length=max_answer_length, allow_no_answer=allow_no_answer
    )
    names, info = None, model.info
    if schema is not None:
        # The schema gives the first text of each pair.
        names = parse_schema(schema, model)
        info = info.model_copy(update={"text": TextInput(max_length=0, pairs=False)})
    if file:
        data = from_large_file(file, info, read_as)
    else:
        data = Stream.of(
            from_standard_input(info) if is_piped else from_arguments(list(texts), list(pairs), info)
        )
    if output:
        save(model, data, names, output)
    else:
        show(model, data, names, as_json)


def _check_output(output: Path, file: Path | None, as_json: bool) -> None:
    if output.suffix.lower() not in (".jsonl", ".npy"):
        raise UsageError(f"{output} cannot be written", hint="Name a .jsonl or a .npy file.")
    if as_json:
        raise UsageError("--json prints the answers, and --output writes them", hint="Give one of the two.")
    if file and output.exists() and output.samefile(file):
        raise UsageError(f"{output} is the file of texts, and would be lost", hint="Name another.")
