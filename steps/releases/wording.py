"""Answers as lines for a terminal."""

import numpy as np

from engine import Json

_MOST_LABELS = 5
_MOST_COMPARED = 12


def describe(answers: list[Json], similarities: list[list[float]] | None) -> list[str]:
    lines = []
    for number, found in enumerate(answers, 1):
        heading = " | ".join(found[key] for key in ("text", "text_pair") if key in found)
        lines += [f"{number}. {_shortened(heading)}", *(f"   {line}" for line in _details(found))]
    if similarities:
        shown = range(min(len(similarities), _MOST_COMPARED))
        lines += ["", "Cosine similarity" + " of the first texts" * (len(similarities) > len(shown))]
        lines.append("   " + "".join(f"{column + 1:>7}" for column in shown))
        lines += [f"{row + 1:>3}" + "".join(f"{similarities[row][c]:7.3f}" for c in shown) for row in shown]
    return lines


def _details(found: Json) -> list[str]:
    if "labels" in found:
        return [f"{label['score']:.3f}  {label['label']}" for label in found["labels"][:_MOST_LABELS]]
    if "score" in found:
        return [f"score {found['score']:.3f}"]
    if "masks" in found:
        rows = [
            ", ".join(f"{guess['token']} ({guess['score']:.3f})" for guess in mask) for mask in found["masks"]
        ]
        return rows or ["(no mask token in this text)"]
    if "embedding" in found or "outputs" in found:
        return [
            _tensor(name, values)
            for name, values in found.get("outputs", {"embedding": found.get("embedding")}).items()
        ]
    spans = found.get("entities") or found.get("spans") or list(filter(None, [found.get("answer")]))
    lines = [
        f"{s['score']:.3f}  {s['label'] + ': ' if 'label' in s else ''}{_shortened(s['text'])}" for s in spans
    ]
    return lines or ["(nothing found)"]


def _tensor(name: str, values: object) -> str:
    array = np.asarray(values)
    first = ", ".join(f"{value:.4f}" for value in array.ravel()[:4])
    return f"{name} {list(array.shape)}: {first}{', ...' * (array.size > 4)}"


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 100 else f"{text[:97]}..."
