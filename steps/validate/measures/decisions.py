"""What a user would make of a model's outputs (a label, a span, a ranking), and whether two models agree."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from steps.artifacts import ModelInfo
from steps.common.graph.session import Tensors
from steps.validate.measures.metrics import spearman

Kind = Literal["label", "span", "boundary", "rank"]

# The source finds its own choice less than twice as likely as the model's.
_NEAR_TIE = math.log(2)
_LONGEST_ANSWER = 30
_ENDS: dict[Kind, tuple[str, str]] = {
    "span": ("start_logits", "end_logits"),
    "boundary": ("start_prob", "end_prob"),
}


@dataclass(frozen=True)
class Decider:
    kind: Kind
    outputs: tuple[str, ...]
    labels: list[str] | None

    @property
    def measure(self) -> str:
        names = {"label": "label agreement", "rank": "rank correlation"}
        return names.get(self.kind, "span agreement")

    def scores(self, answer: Tensors) -> NDArray[np.float64]:
        """Log-odds as `[decisions, choices]`: a row has one decision, or one for each token."""
        first, *others = (answer[name].astype(np.float64) for name in self.outputs)
        if self.kind == "span":
            spans = first.reshape(-1, 1) + others[0].reshape(1, -1)
            allowed = np.tri(len(spans), k=_LONGEST_ANSWER - 1) > np.tri(len(spans), k=-1)
            return np.where(allowed, spans, -np.inf).reshape(1, -1)
        if self.kind == "boundary":
            chance = np.concatenate([first.ravel(), others[0].ravel()]).clip(1e-9, 1 - 1e-9)
            return np.stack([np.log1p(-chance), np.log(chance)], axis=1)
        return first.reshape(-1, first.shape[-1] if first.ndim else 1)

    def show(self, scores: NDArray[np.float64], decision: int) -> str:
        choice = int(scores[decision].argmax())
        match self.kind:
            case "rank":
                return f"{scores[0, 0]:.4g}"
            case "span":
                return "tokens {} to {}".format(*divmod(choice, math.isqrt(scores.size)))
            case "boundary":
                is_end, token = divmod(decision, len(scores) // 2)
                return f"{'' if choice else 'no '}{'end' if is_end else 'start'} at token {token}"
        return self.labels[choice] if self.labels and choice < len(self.labels) else f"#{choice}"


@dataclass(frozen=True)
class Agreement:
    share: float
    clear_share: float
    """Counts a near tie as agreeing."""
    changes: dict[int, tuple[str, str]]
    """By position among the answers: what the source says and what the model does. The clearest first."""


def decider_for(info: ModelInfo, *, assume_labels: bool) -> Decider | None:
    """None for embeddings. `assume_labels` takes the first output of a model of unknown task for logits."""
    by_role = {spec.role: spec for spec in info.outputs}
    for kind, roles in _ENDS.items():
        if all(role in by_role for role in roles):
            return Decider(kind, tuple(by_role[role].name for role in roles), None)
    logits = by_role.get("logits")
    if logits is None and assume_labels and info.task is None and info.outputs[0].role is None:
        logits = info.outputs[0]
    if logits is None:
        return None
    is_score = logits.shape[1:] in ([], [1])
    if logits.shape[-1:] == [1] and not is_score:
        return None
    return Decider("rank" if is_score else "label", (logits.name,), info.labels)


def agreement(source: Iterable[Tensors], model: Iterable[Tensors], decider: Decider) -> Agreement | None:
    """None where there is nothing to decide, such as the order of one row."""
    rows = ((decider.scores(a), decider.scores(b)) for a, b in zip(source, model, strict=True))
    if decider.kind == "rank":
        scores = np.array([[expected[0, 0], found[0, 0]] for expected, found in rows])
        if np.ptp(scores[:, 0]) == 0:
            return None
        correlation = spearman(scores[:, 0], scores[:, 1])
        return Agreement(correlation, correlation, {})
    regrets: list[NDArray[Any]] = []
    changes = []
    for position, (expected, found) in enumerate(rows):
        if not expected.size:  # A row that is all padding.
            continue
        picked = np.take_along_axis(expected, found.argmax(axis=1)[:, None], axis=1)[:, 0]
        regret = expected.max(axis=1) - picked
        if regret.any():
            worst = int(regret.argmax())
            changes.append(
                (-regret[worst], position, decider.show(expected, worst), decider.show(found, worst))
            )
        # Nearly all tokens are no boundary, so a row counts once: right only if all of them are.
        regrets.append(regret.max(keepdims=True, initial=0) if decider.kind == "boundary" else regret)
    if not regrets:
        return None
    every = np.concatenate(regrets)
    return Agreement(
        share=float((every == 0).mean()),
        clear_share=float((every < _NEAR_TIE).mean()),
        changes={position: (was, now) for _, position, was, now in sorted(changes)},
    )
