"""`engine infer`"""

import json
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from engine.cli import flags
from engine.cli.output import printable
from engine.cli.releases import one_model, read_texts
from engine.errors import UsageError

if TYPE_CHECKING:
    from steps.releases.model import ReleasedModel


@click.command("infer")
@click.argument("release", type=flags.PATH)
@click.argument("texts", nargs=-1, metavar="[TEXT]...")
@click.option(
    "--pair", "pairs", multiple=True, help="A second text: one for each TEXT, or several for one TEXT."
)
@click.option(
    "--file", "-f", type=flags.EXISTING_FILE, help="Read the texts from a .txt, .csv, .tsv or .jsonl file."
)
@flags.as_json
def command(
    release: Path, texts: tuple[str, ...], pairs: tuple[str, ...], file: Path | None, as_json: bool
) -> None:
    """Try a release, or one of its .onnx files, on texts.

    With no TEXT and no --file it reads standard input: one text a line, or two with a tab between them.
    """
    from steps.releases.answers import answer, similarities
    from steps.releases.wording import describe

    model = one_model(release)
    if not model.takes_text:
        raise UsageError(
            f"{release} has no tokenizer, so it cannot take text", hint="Its README.md shows how to run it."
        )
    if (file and texts) or (pairs and not texts):
        raise UsageError("TEXT, --file and standard input cannot be mixed", hint="--pair goes with TEXT.")
    firsts, seconds = _arguments(model, list(texts), list(pairs)) if texts else _lines(model, file)
    answers = [answer(model, row) for row in model.rows(firsts, seconds)]
    cosines = similarities(answers)
    if as_json:
        document = {"version": 1, "task": model.info.task, "results": answers, "similarities": cosines}
        click.echo(json.dumps(document))
    else:
        click.echo(printable("\n".join(describe(model, answers, cosines))))


def _arguments(
    model: "ReleasedModel", texts: list[str], pairs: list[str]
) -> tuple[list[str], list[str] | None]:
    from steps.common.samples import takes_pairs

    if any("\ud800" <= char <= "\udfff" for text in (*texts, *pairs) for char in text):
        raise UsageError(
            "a text is not valid UTF-8", hint="Set the terminal's encoding to UTF-8, or use --file."
        )
    if takes_pairs(model.info) and not pairs:
        raise UsageError("this model takes pairs of texts", hint='Add --pair "the second text".')
    if pairs and model.info.text and not model.info.text.pairs:
        raise UsageError("this model takes single texts", hint="Drop --pair, or build it with `pairs: true`.")
    if not pairs:
        return texts, None
    if len(texts) != len(pairs) and 1 not in (len(texts), len(pairs)):
        raise UsageError(
            f"{len(texts)} texts do not go with {len(pairs)} pairs", hint="Give as many of each, or one."
        )
    count = max(len(texts), len(pairs))
    return texts * (count // len(texts)), pairs * (count // len(pairs))


def _lines(model: "ReleasedModel", file: Path | None) -> tuple[list[str], list[str] | None]:
    if file is None and sys.stdin.isatty():
        raise UsageError("there is no text to try", hint="Give TEXT or --file, or pipe lines in.")
    if file:
        data = read_texts(file, model)
        return data.texts, data.pairs
    from steps.common.samples import takes_pairs

    with tempfile.TemporaryDirectory() as folder:
        piped = Path(folder, "input.tsv" if takes_pairs(model.info) else "input.txt")
        piped.write_bytes(sys.stdin.buffer.read())
        try:
            data = read_texts(piped, model, header=False if takes_pairs(model.info) else None)
        except UsageError as error:
            hint = "Pipe in UTF-8: one text a line, or for pairs two with a tab between them."
            raise UsageError(error.message.replace(str(piped), "standard input"), hint=hint) from None
    return data.texts, data.pairs
