"""How far two released models' outputs are apart."""

from collections.abc import Iterable
from itertools import starmap

import numpy as np

from engine import Json
from steps.commands.releases.model import ReleasedModel
from steps.commands.releases.tally import Tally
from steps.measure.labels import MatchedLabels
from steps.model.rounded import restored
from steps.model.tensor import Tensors
from steps.samples import Texts, builtin_texts, generated_feeds, takes_pairs
from steps.tasks.parts.metrics import cosine

_SAMPLES = 32


def compare_outputs(old: ReleasedModel, new: ReleasedModel, data: Texts | None) -> Json:
    """Measurements for each output that both have, or under "skipped" why there are none."""

    def readable(olds: Tensors, news: Tensors) -> tuple[Tensors, Tensors]:
        return _unrounded(olds, old), _unrounded(news, new)

    if old.takes_text and new.takes_text:
        if takes_pairs(old.info) != takes_pairs(new.info):
            return {"skipped": "one takes pairs of texts and the other does not"}
        if data is None:
            builtin = builtin_texts("validation", old.info)
            data = Texts(builtin.texts[:_SAMPLES], builtin.pairs and builtin.pairs[:_SAMPLES])
        tally = Tally(old, new, data)
        rows = zip(*(model.rows(data.texts, data.pairs) for model in (old, new)), strict=True)
        return _measure(starmap(readable, starmap(tally.add, rows)), "texts") | tally.findings()
    if old.info.inputs != new.info.inputs:
        return {"skipped": "their inputs differ"}
    # One row each, as a batch would hold padding, whose outputs carry no meaning.
    feeds = generated_feeds(old.info, [(1, length) for length in (8, 16, 24, 32)])
    labels = MatchedLabels.of(old.info.labels, new.info.labels)
    answers = (labels.shared(old.run(feed), new.run(feed)) for feed in feeds)
    found = _measure(starmap(readable, answers), "generated inputs")
    return found | {"notes": labels.notes}


def _unrounded(outputs: Tensors, model: ReleasedModel) -> Tensors:
    return {
        name: restored(values, model.info.output_precision) if name == "embedding" else values
        for name, values in outputs.items()
    }


def _measure(results: Iterable[tuple[Tensors, Tensors]], unit: str) -> Json:
    cosines: dict[str, list[float]] = {}
    largest: dict[str, float] = {}
    other_shape: set[str] = set()
    count = 0
    for olds, news in results:
        count += 1
        for name in (name for name in olds if name in news):
            if olds[name].shape != news[name].shape:
                other_shape.add(name)
                continue
            old, new = olds[name].astype(np.float64).ravel(), news[name].astype(np.float64).ravel()
            cosines.setdefault(name, []).append(cosine(old, new))
            largest[name] = float(np.maximum(largest.get(name, 0.0), np.abs(old - new).max(initial=0)))
    measured = {
        name: {
            "mean_cosine": float(np.mean(found)),
            "min_cosine": float(np.min(found)),
            "max_difference": largest[name],
        }
        for name, found in cosines.items()
    }
    if not measured and not other_shape:
        return {"skipped": "they have no output in common"}
    return {"inputs": f"{count} {unit}", "measured": measured, "other_shape": sorted(other_shape)}
