"""Answers as lines for a terminal."""

import numpy as np

from engine import Json
from steps.commands.releases.model import ReleasedModel

_MOST_LABELS = 5
_MOST_COMPARED = 12
_WIDTH = 100


def describe(model: ReleasedModel, answers: list[Json], similarities: list[list[float]] | None) -> list[str]:
    lines = []
    for number, found in enumerate(answers, 1):
        texts = [found[key] for key in ("text", "text_pair") if key in found]
        lines.append(f"{number}. {' | '.join(_shortened(text, _WIDTH // len(texts)) for text in texts)}")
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
    if "labels" in found:
        return _labels(model, found["labels"])
    if "score" in found:
        return [f"score {found['score']:.3f}"]
    if "masks" in found:
        rows = [
            ", ".join(f"{guess['token']} ({guess['score']:.3f})" for guess in mask) for mask in found["masks"]
        ]
        return rows or [f"(no {model.mask_token['content'] if model.mask_token else 'mask'} in this text)"]
    if "embedding" in found:
        return [_tensor("embedding", found["embedding"])]
    if "outputs" in found:
        return [_tensor(name, values) for name, values in found["outputs"].items()]
    spans = [found["answer"]] if found.get("answer") else found.get("entities") or found.get("spans", [])
    return [*map(_span, spans)] or ["(nothing found)"]


def _labels(model: ReleasedModel, labels: list[Json]) -> list[str]:
    """The first few, and every further one that applies."""
    is_regression = model.info.problem_type == "regression"
    lines = [
        f"{label['score']:.3f}  {label['label']}"
        for rank, label in enumerate(labels)
        if rank < _MOST_LABELS or label["score"] > 0.5 or is_regression
    ]
    return lines if len(lines) == len(labels) else [*lines, f"({len(labels) - len(lines)} more in --json)"]


def _span(span: Json) -> str:
    label = f"{span['label']}: " if "label" in span else ""
    return f"{span['score']:.3f}  {label}{_shortened(span['text'])}"


def _tensor(name: str, values: object) -> str:
    array = np.asarray(values)
    first = ", ".join(f"{value:.4f}" for value in array.ravel()[:4])
    return f"{name} {list(array.shape)}: {first}{', ...' * (array.size > 4)}"


def _shortened(text: str, width: int = _WIDTH) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else f"{text[: width - 3]}..."
