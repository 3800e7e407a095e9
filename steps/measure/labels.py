"""Matches two models' labels by name, since retraining may reorder, add or drop them."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from steps.model.tensor import Tensors
from steps.wording import some

_NEVER = -1e9


@dataclass(frozen=True)
class MatchedLabels:
    names: list[str] | None
    """The new model's, then those that only the old one has."""
    places: tuple[list[int], list[int]] | None = None
    """Where each model's logits are among them. None if they are matched by position."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, old: list[str] | None, new: list[str] | None) -> Self:
        old, new = _real(old), _real(new)
        if old == new:
            return cls(new)
        olds, news = ([name.casefold() for name in names or ()] for names in (old, new))
        if len(set(olds)) < len(olds) or len(set(news)) < len(news):
            olds, news = old or [], new or []
        is_unique = len(set(olds)) == len(olds) and len(set(news)) == len(news)
        if not (old and new and is_unique and set(olds) & set(news)):
            return cls(new or old, notes=["labels are matched by position, as their names do not tell"])
        dropped = {key: name for key, name in zip(olds, old, strict=True) if key not in news}
        added = [name for key, name in zip(news, new, strict=True) if key not in olds]
        note = "labels are matched by name, and a number in --file counts in the new order"
        note += f"; new: {some(added)}" if added else ""
        note += f"; gone: {some(list(dropped.values()))}" if dropped else ""
        keys = [*news, *dropped]
        return cls([*new, *dropped.values()], ([*map(keys.index, olds)], [*range(len(new))]), [note])

    def spread(self, side: int, outputs: Tensors) -> Tensors:
        """With a logit for each of `names`. A model never gives a label that it lacks."""
        if not (self.places and self.names and "logits" in outputs):
            return outputs
        logits = np.full((*outputs["logits"].shape[:-1], len(self.names)), _NEVER)
        logits[..., self.places[side]] = outputs["logits"]
        return {**outputs, "logits": logits}

    def shared(self, old: Tensors, new: Tensors) -> tuple[Tensors, Tensors]:
        """With the logits of the labels that both have, in one order, unless their number changed."""
        if not (
            self.places and len(self.places[0]) == len(self.places[1]) and "logits" in old and "logits" in new
        ):
            return old, new
        both = sorted(set(self.places[0]) & set(self.places[1]))
        old, new = self.spread(0, old), self.spread(1, new)
        return {**old, "logits": old["logits"][..., both]}, {**new, "logits": new["logits"][..., both]}


def _real(names: list[str] | None) -> list[str] | None:
    """transformers makes names up for a model that has none."""
    return None if names == [f"LABEL_{index}" for index in range(len(names or ()))] else names
