"""What a user would make of a model's outputs: a choice, a yes or no for each value, or a ranking."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.tasks.parts.metrics import Floats

_LEAST_CHANCE = 1e-9


@dataclass(frozen=True)
class Decider:
    measure: str
    kind: Literal["choice", "yes_or_no", "rank"]
    outputs: Sequence[str]
    arrange: Callable[..., Floats]
    """Those outputs as `[decisions, choices]`, in which a difference is log-odds. A ranking's stay scores."""
    show: Callable[[Floats, int], str] = lambda _scores, _decision: ""
    """What one of the decisions is, in words."""
    width: int | None = None
    """How many scores an input has, unless it has some for each token."""

    def scores(self, answer: Tensors) -> Floats:
        return self.arrange(*(answer[name].astype(np.float64) for name in self.outputs))


@dataclass(frozen=True)
class Evidence:
    info: ModelInfo
    names: Mapping[str | None, str]
    """Of the outputs, by role."""
    samples: Sequence[Tensors]
    """A few of the source's answers. They show what a graph need not declare."""

    def outputs(self, *roles: str) -> list[str]:
        """Empty unless the model has all of them."""
        return [self.names[role] for role in roles] if self.names.keys() >= set(roles) else []

    @property
    def logits_shape(self) -> tuple[int, ...]:
        """Of one input's logits. Empty if there are none."""
        return (self.samples[0][self.names["logits"]].shape or (1,)) if "logits" in self.names else ()

    def are_chances(self, outputs: Sequence[str]) -> bool:
        """A checkpoint's head gives logits. Programs and ONNX files often end in a softmax or a sigmoid."""
        values = np.concatenate([sample[name].ravel() for sample in self.samples for name in outputs])
        return self.info.reference["kind"] != "encoder" and bool(((values >= 0) & (values <= 1)).all())

    def label(self, index: int) -> str:
        labels = self.info.labels
        return labels[index] if labels and index < len(labels) else f"#{index}"


def one_label(evidence: Evidence, width: int | None = None) -> Decider:
    """A choice along the last axis of the logits."""
    outputs = evidence.outputs("logits")
    are_chances = evidence.are_chances(outputs)
    return Decider(
        "label agreement",
        "choice",
        outputs,
        lambda values: as_logits(values, are_chances).reshape(-1, values.shape[-1]),
        lambda scores, decision: evidence.label(int(scores[decision].argmax())),
        width,
    )


def label_of_each_token(evidence: Evidence) -> Decider | None:
    shape = evidence.logits_shape
    return one_label(evidence) if len(shape) == 2 and shape[1] > 1 else None


def yes_or_no(values: Sequence[Floats], are_chances: bool) -> Floats:
    """Each value as a decision of its own, between choice 0, no, and choice 1, yes."""
    yes = np.concatenate([each.ravel() for each in values])
    return as_logits(np.stack([1 - yes if are_chances else 0 * yes, yes], 1), are_chances)


def as_logits(values: Floats, are_chances: bool) -> Floats:
    return np.log(np.maximum(values, _LEAST_CHANCE)) if are_chances else values
