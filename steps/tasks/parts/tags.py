"""Reads a tagger's labels as entities."""

import re
from collections.abc import Sequence

Entity = tuple[int, int, str]


def entities(tags: Sequence[str]) -> list[Entity]:
    """Each entity's first word, last word and type, from tags in the IOB, IOBES or BILOU scheme, or bare."""
    found: list[Entity] = []
    is_open = False
    for index, tag in enumerate(tags):
        if tag == "O":
            is_open = False
            continue
        place, kind = _split(tag)
        if is_open and place not in "BSU" and found[-1][2] == kind:
            found[-1] = (found[-1][0], index, kind)
        else:
            found.append((index, index, kind))
        is_open = place not in "ELSU"
    return found


def _split(tag: str) -> tuple[str, str]:
    """The word's place in its entity, and the type. Paddle's data sets write `PER-B` for `B-PER`."""
    if match := re.fullmatch(r"([BIMESLU])[-_](.+)", tag):
        return match[1], match[2]
    if match := re.fullmatch(r"(.+)[-_]([BIMESLU])", tag):
        return match[2], match[1]
    return "I", tag
