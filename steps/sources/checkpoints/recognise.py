"""Tells from a source's tensor names which library wrote them, and which canonical tensor each one is."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from engine import StepError
from steps.checkpoint.config import Library
from steps.checkpoint.naming import Naming
from steps.checkpoint.tensors import PARTS
from steps.families import families
from steps.wording import some


@dataclass(frozen=True)
class Match:
    prefix: str
    layers: int
    names: dict[str, str]
    """The source's name for each canonical tensor that it has."""
    foreign: list[str]
    """Inside the encoder, but not part of the arithmetic that we know."""
    unused: list[str]
    missing: Sequence[str] = ()
    """Absent tensors whose names do not follow from the naming."""


def find_library(names: Collection[str]) -> Library | None:
    """The library whose names for an encoder's layers these are. Some share a few, so the most decide."""
    counts = {key: len(_in_layers(names, family.naming)) for key, family in families().items()}
    best = max(counts, key=counts.__getitem__)
    return best[0] if counts[best] else None


def match_names(names: Collection[str], naming: Naming, weights_name: str) -> Match:
    layers = _layers(names, naming)
    if len(layers) != 1:
        raise StepError(
            f"{weights_name} holds several encoders, under {some(sorted(layers))}"
            if layers
            else f"{weights_name} has other tensor names than its config's model_type uses",
            hint="Save the one encoder that you want, with its own config.",
        )
    [(prefix, count)] = layers.items()
    # A head lies beside the encoder, inside whatever wraps them both.
    wrappers = ["", *(prefix[: dot.end()] for dot in re.finditer(r"\.", prefix))]
    found: dict[str, str] = {}
    known: set[str] = set()
    for name in (name for part in PARTS for name in naming.shapes(part, count)):
        spellings = [wrapper + own for own in naming.spell(name, prefix) for wrapper in wrappers]
        for own in spellings:
            hits = [other for other in names if fnmatchcase(other, own)] if own.startswith("*") else [own]
            # Several hits are the heads of several tasks, and none is the checkpoint's own.
            if len(hits) == 1 and hits[0] in names:
                found.setdefault(name, hits[0])
                known.add(hits[0])
    scopes = tuple(scope.format(p=prefix) for scope in naming.encoder_scopes)
    others = [name for name in names if name not in known]
    # What extends a known tensor's name is state that training kept for it.
    inside = [name for name in others if name.startswith(scopes) and not name.endswith(naming.ignored)]
    foreign = [name for name in inside if not name.startswith(tuple(known))]
    return Match(prefix, count, found, foreign, [name for name in others if name not in foreign])


def _layers(names: Collection[str], naming: Naming) -> dict[str, int]:
    """How many layers lie under each prefix."""
    counts: dict[str, int] = {}
    for match in _in_layers(names, naming):
        counts[match[1]] = max(counts.get(match[1], 0), int(match[2]) + 1)
    return counts


def _in_layers(names: Collection[str], naming: Naming) -> list[re.Match[str]]:
    """Each has a prefix and a layer's number."""
    templates = [own for name in PARTS["layers"] for own in naming.names.get(name, ())]
    # All of a layer's tensors start alike, up to its number.
    start = templates[0].partition("{i}")[0]
    ends = "|".join(re.escape(own.partition("{i}")[2]) for own in templates)
    prefix = r"(|.*\.)" if "{p}" in start else "()"
    pattern = re.compile(rf"{prefix}{re.escape(start.removeprefix('{p}'))}([0-9]{{1,3}})(?:{ends})")
    return list(filter(None, map(pattern.fullmatch, names)))
