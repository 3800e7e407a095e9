"""How two models' answers differ in their task's terms, and how each scores on the user's labels."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine import Json, StepError
from steps.answers.rows import with_logits
from steps.artifacts import ModelInfo
from steps.commands.releases.model import ReleasedModel
from steps.measure.labels import MatchedLabels
from steps.model.tensor import Tensors
from steps.samples import Texts
from steps.tasks import task_named
from steps.tasks.parts.decisions import Decider, Evidence
from steps.tasks.parts.metrics import Floats, spearman
from steps.tasks.parts.reading import Row, shortened
from steps.tasks.parts.scores import Scores


@dataclass
class _Side:
    decider: Decider | None
    scores: Scores | None
    predictions: list[Any] = field(default_factory=list)
    values: list[Floats] = field(default_factory=list)
    """Of a model that ranks."""

    def totals(self) -> dict[str, float]:
        if self.scores is None:
            return {}
        return {
            name: metric(self.scores.truth, self.predictions) for name, metric in self.scores.metrics.items()
        }


class Tally:
    """It takes a row at a time, as a masked-language model's logits would not fit in memory."""

    def __init__(self, old: ReleasedModel, new: ReleasedModel, data: Texts) -> None:
        self._models, self._data = (old, new), data
        self._labels = MatchedLabels.of(old.info.labels, new.info.labels)
        self._notes = list(self._labels.notes)
        if data.doubt:
            self._notes.append(f"nothing is scored: {data.doubt.message}\n{data.doubt.hint}")
        self._sides: list[_Side] = []
        self._compared = self._changed = 0
        self._left_out: Counter[str] = Counter()
        self._changes: dict[tuple[str, str], Json] = {}

    def add(self, old: Row, new: Row) -> tuple[Tensors, Tensors]:
        """Gives their outputs with the labels matched."""
        rows = [with_logits(row, model.reading) for model, row in zip(self._models, (old, new), strict=True)]
        rows = [replace(row, outputs=self._labels.spread(side, row.outputs)) for side, row in enumerate(rows)]
        self._sides = self._sides or list(map(self._side, self._models, rows))
        for side, row in zip(self._sides, rows, strict=True):
            if side.scores:
                side.predictions.append(side.scores.predict(len(side.predictions), row.outputs))
        if reason := self._compare(*rows):
            self._left_out[reason] += 1
        return self._labels.shared(old.outputs, new.outputs)

    def findings(self) -> Json:
        old, new = self._sides
        found: Json = {}
        if any(model.reading.stride is not None for model in self._models):
            self._notes.append("of a text that is windowed, only the first window is compared")
        if self._compared:
            changes = sorted(self._changes.values(), key=lambda change: -change["count"])
            found["answers"] = {"compared": self._compared, "changed": self._changed, "changes": changes}
        if len(old.values) > 1:
            # A regression may have several targets. The worst counts.
            targets = zip(*(np.concatenate(side.values).T for side in self._sides), strict=True)
            if correlations := [spearman(a, b) for a, b in targets if np.ptp(a) or np.ptp(b)]:
                found["rank_correlation"] = min(correlations)
        before, after = old.totals(), new.totals()
        if metrics := [metric for metric in after if metric in before]:
            found["scores"] = {metric: [before[metric], after[metric]] for metric in metrics}
        elif self._data.labels is not None and (old.scores or new.scores):
            self._notes.append("nothing is scored, as the two have no metric in common")
        notes = [
            f"the answers to {count} texts are not compared, as {why}"
            for why, count in self._left_out.items()
        ]
        return found | {"notes": [*dict.fromkeys(self._notes), *notes]}

    def _side(self, model: ReleasedModel, row: Row) -> _Side:
        # A row has its outputs by role, and its logits are logits, as a checkpoint's are.
        outputs = [spec.model_copy(update={"name": spec.role or spec.name}) for spec in model.info.outputs]
        outputs = [spec for spec in outputs if spec.name in row.outputs]
        names = self._labels.names
        if names and "logits" in row.outputs and row.outputs["logits"].shape[-1] != len(names):
            names = model.info.labels
        info = model.info.model_copy(
            update={"outputs": outputs, "labels": names, "reference": {"kind": "encoder"}}
        )
        decider = task_named(info.task).decider(
            Evidence(info, {s.role: s.name for s in outputs}, [row.outputs])
        )
        return _Side(decider, self._scores(model, row, info, decider))

    def _scores(
        self, model: ReleasedModel, row: Row, info: ModelInfo, decider: Decider | None
    ) -> Scores | None:
        if self._data.labels is None:
            return None
        task = task_named(info.task)
        tokenizer = model.tokenizer if task.by_token and row.ids is not None else None
        try:
            scores = task.metrics(self._data.labelled(info, decider, tokenizer))
        except StepError as error:
            self._notes.append(f"{model.release} is not scored: {error.message}")
            return None
        if not scores:
            self._notes.append(f"{model.release} is not scored: its task has no metric for such labels")
        return scores

    def _compare(self, old: Row, new: Row) -> str | None:
        """Counts the row, or says why it cannot."""
        first, second = (side.decider for side in self._sides)
        if first is None and second is None:
            return None
        if first is None or second is None or (first.kind, first.outputs) != (second.kind, second.outputs):
            return "the models give different kinds of answer"
        if first.width is None and (
            old.ids is None or new.ids is None or not np.array_equal(old.ids, new.ids)
        ):
            return "their tokens differ, or are not among the outputs"
        was, now = first.scores(old.outputs), second.scores(new.outputs)
        if was.shape != now.shape:
            return "their labels cannot be matched"
        if first.kind == "rank":
            self._sides[0].values.append(was)
            self._sides[1].values.append(now)
            return None
        changed = np.flatnonzero(was.argmax(axis=1) != now.argmax(axis=1)).tolist()
        if changed and first.width is None and new.ids is not None and len(now) == len(new.ids):
            # Nobody reads the tags of special tokens.
            read = (new.passage or self._models[1].passages.find(new.text, new.pair, len(new.ids))).positions
            changed = [position for position in changed if position in read]
        self._compared += 1
        self._changed += bool(changed)
        for before, after in dict.fromkeys((first.show(was, at), second.show(now, at)) for at in changed):
            example = shortened(" | ".join(filter(None, [new.text, new.pair])), 60)
            change = {"old": before, "new": after, "count": 0, "example": example}
            self._changes.setdefault((before, after), change)["count"] += 1
        return None
