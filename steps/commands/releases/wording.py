"""Answers as lines for a terminal."""

from engine import Json
from steps.commands.releases.model import ReleasedModel
from steps.tasks import task_named
from steps.tasks.parts.reading import WIDTH, shortened, tensor_line

_MOST_COMPARED = 12


def describe(model: ReleasedModel, answers: list[Json], similarities: list[list[float]] | None) -> list[str]:
    lines = []
    for number, found in enumerate(answers, 1):
        texts = [found[key] for key in ("text", "text_pair") if key in found]
        lines.append(f"{number}. {' | '.join(shortened(text, WIDTH // len(texts)) for text in texts)}")
        lines += [f"   {line}" for line in _details(model, found)]
        if found.get("truncated"):
            lines.append("   (the text is too long, and the model saw only part of it)")
    if similarities:
        shown = range(min(len(similarities), _MOST_COMPARED))
        lines += ["", "Cosine similarity" + " of the first texts" * (len(similarities) > len(shown))]
        lines.append("   " + "".join(f"{column + 1:>7}" for column in shown))
        lines += [f"{row + 1:>3}" + "".join(f"{similarities[row][c]:7.3f}" for c in shown) for row in shown]
    return lines


def _details(model: ReleasedModel, found: Json) -> list[str]:
    if "outputs" in found:
        return [tensor_line(name, values) for name, values in found["outputs"].items()]
    return task_named(model.info.task).show(model, found)
