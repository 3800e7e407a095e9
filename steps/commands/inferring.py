"""The work of `engine infer`, once its model and texts are known."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import click
import yaml
from tqdm import tqdm

from engine import Json
from engine.commands import UsageError, printable, say, warning_line
from steps.answers.rows import in_length_order
from steps.answers.schema import Schema, read_schema, spans_for
from steps.commands.releases import wording, writing
from steps.commands.releases.answers import MOST_COMPARED, answers_to, ranked, similarities
from steps.commands.releases.model import ReleasedModel
from steps.model.tensor import Array
from steps.samples.stream import Example, Stream
from steps.tasks import task_named
from steps.tasks.parts.reading import Choices

T = TypeVar("T")
# Texts are sorted by length within a group. Its answers are held at once, and may be vectors for each token.
_GROUP_TEXTS, _GROUP_CHARACTERS = 512, 2**15


def with_choices(model: ReleasedModel, **flags: Any) -> ReleasedModel:
    given = {name: value for name, value in flags.items() if value}
    for name in given.keys() - set(task_named(model.info.task).choices):
        raise UsageError(
            f"--{name.replace('_', '-')} does not apply to the task {model.info.task or 'of this model'}",
            hint="Drop it.",
        )
    return replace(model, choices=Choices(**given))


def parse_schema(text: str, model: ReleasedModel) -> Schema:
    if not task_named(model.info.task).takes_schema or (model.info.text and not model.info.text.pairs):
        raise UsageError("--schema is for an information extraction model that takes pairs", hint="Drop it.")
    try:
        return read_schema(yaml.load(f"[{text}]", yaml.BaseLoader))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = error if isinstance(error, ValueError) else "it is not valid YAML"
        hint = "Write it as --schema 'Time, {Person: [Company, Position]}'."
        raise UsageError(f"--schema cannot be used: {cause}", hint=hint) from None


def save(model: ReleasedModel, data: Stream, schema: Schema | None, path: Path) -> None:
    if path.suffix.lower() == ".jsonl":
        writing.write_lines(path, _answers(model, data, schema, shows_progress=True))
    else:
        role = writing.role_for_array(model.info)

        def values(texts: list[str], pairs: list[str] | None) -> Iterator[Array]:
            return (row.outputs[role] for row in model.rows(texts, pairs))

        work = partial(in_length_order, values, batch_size=model.batch_size)
        rows = _in_groups(work, data, model, shows_progress=True)
        writing.write_array(path, rows, data.count, is_scalar=len(model.info.outputs[0].shape) == 1)
    say(printable(f"Wrote {data.count:,} {'row' if data.count == 1 else 'rows'} to {path}"))


def show(model: ReleasedModel, data: Stream, schema: Schema | None, as_json: bool) -> None:
    # On a terminal the answers themselves show the progress.
    answers = _answers(model, data, schema, shows_progress=not sys.stdout.isatty())
    # A model that cannot run fails here, before anything is printed.
    first = list(islice(answers, data.count if data.count <= MOST_COMPARED else 1))
    cosines, ranking = similarities(first, model.info.output_precision), ranked(first)
    if as_json:
        rest = {"version": 1, "task": model.info.task, "similarities": cosines, "ranking": ranking}
        click.echo(json.dumps(rest)[:-1] + ', "results": [', nl=False)
        for number, found in enumerate(chain(first, answers)):
            click.echo(", " * bool(number) + json.dumps(found), nl=False)
        click.echo("]}")
        return
    after = (
        wording.similarity_lines(cosines) if cosines else wording.ranking_lines(ranking) if ranking else []
    )
    for line in chain(wording.describe(model, chain(first, answers)), after):
        click.echo(printable(line))


def _answers(
    model: ReleasedModel, data: Stream, schema: Schema | None, *, shows_progress: bool
) -> Iterator[Json]:
    def work(texts: list[str], pairs: list[str] | None) -> list[Json]:
        if schema is None:
            return answers_to(model, texts, pairs)
        try:
            return spans_for(schema, texts, partial(answers_to, model))
        except ValueError as error:
            raise UsageError(
                str(error), hint="Build it with `expose_tokens` on, and all its outputs."
            ) from None

    return _in_groups(work, data, model, shows_progress=shows_progress)


def _in_groups(
    work: Callable[[list[str], list[str] | None], list[T]],
    data: Stream,
    model: ReleasedModel,
    *,
    shows_progress: bool,
) -> Iterator[T]:
    prompt = model.info.prompt
    # With None, the bar shows only on a terminal.
    with tqdm(
        total=data.count, unit=" texts", leave=False, delay=0.5, disable=None if shows_progress else True
    ) as bar:
        for group in _groups(data.examples()):
            texts, pairs = [text for text, _ in group], [pair for _, pair in group if pair is not None]
            if prompt and not all(text.startswith(prompt) for text in texts):
                say(warning_line(f"this model expects {prompt!r} before every text, and does not add it"))
                prompt = None
            found = work(texts, pairs or None)
            bar.update(len(group))
            yield from found


def _groups(examples: Iterable[Example]) -> Iterator[list[Example]]:
    group: list[Example] = []
    size = 0
    for text, pair in examples:
        group.append((text, pair))
        size += len(text) + len(pair or "")
        if len(group) == _GROUP_TEXTS or size >= _GROUP_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group
