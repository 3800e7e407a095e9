"""Answers as lines for a terminal."""

from collections.abc import Iterable, Iterator

from engine import Json
from steps.commands.releases.model import ReleasedModel
from steps.tasks import task_named
from steps.tasks.parts.reading import WIDTH, shortened, tensor_line

_MOST_COMPARED = 12


def _answer_lines(model: ReleasedModel, number: int, found: Json) -> list[str]:
    texts = [found[key] for key in ("text", "text_pair") if key in found]
    lines = _details(model, found)
    if found.get("truncated"):
        lines.append("(the text is too long, and the model saw only part of it)")
    title = " | ".join(shortened(text, WIDTH // len(texts)) for text in texts)
    return [f"{number}. {title}", *(f"   {line}" for line in lines)]


def describe(model: ReleasedModel, answers: Iterable[Json]) -> Iterator[str]:
    for number, found in enumerate(answers, 1):
        yield from _answer_lines(model, number, found)


def similarity_lines(similarities: list[list[float]]) -> list[str]:
    shown = range(min(len(similarities), _MOST_COMPARED))
    return [
        "",
        "Cosine similarity" + " of the first texts" * (len(similarities) > len(shown)),
        "   " + "".join(f"{column + 1:>7}" for column in shown),
        *(f"{row + 1:>3}" + "".join(f"{similarities[row][c]:7.3f}" for c in shown) for row in shown),
    ]


def ranking_lines(ranking: list[Json]) -> list[str]:
    lines = (f"{each['score']:8.3f}  {each['index'] + 1}. {shortened(each['text'])}" for each in ranking)
    return ["", "Best first", *lines]


def _details(model: ReleasedModel, found: Json) -> list[str]:
    if windows := found.get("windows"):
        return [
            f"window {number}: " * (len(windows) > 1) + line
            for number, window in enumerate(windows, 1)
            for line in _details(model, window)
        ]
    if "outputs" in found:
        return [tensor_line(name, values) for name, values in found["outputs"].items()]
    return task_named(model.info.task).show(model.reading, found)
