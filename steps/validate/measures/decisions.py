"""What a user would make of a model's outputs: a label, a set of labels, a span or a ranking."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo
from steps.onnx.session import Tensors

Kind = Literal["label", "label_set", "span", "boundary", "rank"]

_LONGEST_ANSWER = 30
_LEAST_CHANCE = 1e-9
_ENDS: dict[Kind, tuple[str, str]] = {
    "span": ("start_logits", "end_logits"),
    "boundary": ("start_prob", "end_prob"),
}


@dataclass(frozen=True)
class Decider:
    kind: Kind
    outputs: tuple[str, ...]
    gives_chances: bool
    """The outputs are probabilities, not logits."""
    labels: list[str] | None = None
    width: int | None = None
    """How many scores an input has, unless it has some for each token."""

    @property
    def measure(self) -> str:
        if self.kind in _ENDS:
            return "span agreement"
        return "rank correlation" if self.kind == "rank" else "label agreement"

    @property
    def is_yes_or_no(self) -> bool:
        """Each value is a decision of its own, between choice 0, no, and choice 1, yes."""
        return self.kind in ("label_set", "boundary")

    def scores(self, answer: Tensors) -> NDArray[np.float64]:
        """`[decisions, choices]`, in which a difference is log-odds. A ranking's scores stay as they are."""
        values = [answer[name].astype(np.float64) for name in self.outputs]
        if self.kind == "rank":
            return values[0].reshape(1, -1)
        if self.is_yes_or_no:
            yes = np.concatenate([each.ravel() for each in values])
            return _log(np.stack([1 - yes, yes], 1)) if self.gives_chances else np.stack([0 * yes, yes], 1)
        first, *others = map(_log, values) if self.gives_chances else values
        if self.kind == "span":
            spans = first.reshape(-1, 1) + others[0].reshape(1, -1)
            allowed = np.tri(len(spans), k=_LONGEST_ANSWER - 1) > np.tri(len(spans), k=-1)
            return np.where(allowed, spans, -np.inf).reshape(1, -1)
        return first.reshape(-1, first.shape[-1])

    def show(self, scores: NDArray[np.float64], decision: int) -> str:
        choice = int(scores[decision].argmax())
        match self.kind:
            case "span":
                return "tokens {} to {}".format(*divmod(choice, math.isqrt(scores.size)))
            case "boundary":
                is_end, token = divmod(decision, len(scores) // 2)
                return f"{'' if choice else 'no '}{'end' if is_end else 'start'} at token {token}"
            case "label_set":
                return f"{'' if choice else 'not '}{self._label(decision)}"
        return self._label(choice)

    def _label(self, index: int) -> str:
        return self.labels[index] if self.labels and index < len(self.labels) else f"#{index}"


def decider_for(info: ModelInfo, samples: Sequence[Tensors], *, assume_labels: bool) -> Decider | None:
    """None for embeddings. `assume_labels` takes the first output of a model of unknown task for logits.

    `samples` are a few of the source's answers. They show what a graph need not declare.
    """
    by_role = {spec.role: spec.name for spec in info.outputs}
    for kind, (start, end) in _ENDS.items():
        if start in by_role and end in by_role:
            ends = by_role[start], by_role[end]
            return Decider(kind, ends, kind == "boundary" or _are_chances(ends, samples, info))
    logits = by_role.get("logits")
    if logits is None and assume_labels and info.task is None and info.outputs[0].role is None:
        logits = info.outputs[0].name
    if logits is None:
        return None
    gives_chances = _are_chances([logits], samples, info)
    match samples[0][logits].shape or (1,):
        case [width]:
            return Decider(_kind(width, info), (logits,), gives_chances, info.labels, width)
        case [_, classes] if classes > 1:
            return Decider("label", (logits,), gives_chances, info.labels)
    return None


def _kind(width: int, info: ModelInfo) -> Kind:
    if info.problem_type == "multi_label_classification":
        return "label_set"
    return "rank" if width == 1 or info.problem_type == "regression" else "label"


def _are_chances(outputs: Sequence[str], samples: Sequence[Tensors], info: ModelInfo) -> bool:
    """A checkpoint's head gives logits. Programs and ONNX files often end in a softmax or a sigmoid."""
    values = np.concatenate([sample[name].ravel() for sample in samples for name in outputs])
    return info.reference["kind"] != "encoder" and bool(((values >= 0) & (values <= 1)).all())


def _log(chances: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log(np.maximum(chances, _LEAST_CHANCE))
