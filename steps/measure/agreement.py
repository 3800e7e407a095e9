"""How often a model decides as its source does."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from steps.artifacts import ModelInfo
from steps.model.tensor import Tensors
from steps.tasks import all_tasks, task_named
from steps.tasks.parts.decisions import Decider, Evidence
from steps.tasks.parts.metrics import Floats, spearman
from steps.tasks.parts.task import Task

# The source finds its own choice less than twice as likely as the model's.
_NEAR_TIE = math.log(2)

Rows = Iterable[tuple[Floats, Floats]]
"""For each input, the source's scores and the model's."""


@dataclass(frozen=True)
class Agreement:
    share: float
    clear_share: float
    """Counts a near tie as agreeing."""
    changes: dict[int, tuple[str, str]]
    """By position among the answers: what the source says and what the model does. The clearest first."""
    decisions: int = 1


def decider_for(
    info: ModelInfo, samples: Sequence[Tensors], *, assume_labels: bool
) -> tuple[Task, Decider | None]:
    """The task that the outputs are judged as, and what it decides from them: nothing, for embeddings.

    Any task may know the outputs. The one that reads most of them has it, and in a tie the model's own.
    `assume_labels` takes the first output of a model of unknown task for logits.
    """
    names = {spec.role: spec.name for spec in info.outputs}
    if assume_labels and info.task is None and info.outputs[0].role is None:
        names.setdefault("logits", info.outputs[0].name)
    own, evidence = task_named(info.task), Evidence(info, names, samples)
    found = [(task, task.decider(evidence)) for task in (own, *all_tasks().values())]
    return max(found, key=lambda each: len(each[1].outputs) if each[1] else 0)


def agreement(source: Iterable[Tensors], model: Iterable[Tensors], decider: Decider) -> Agreement | None:
    """None where there is nothing to decide, such as the order of one row."""
    rows = ((decider.scores(a), decider.scores(b)) for a, b in zip(source, model, strict=True))
    return _of_rankings(rows) if decider.kind == "rank" else _of_choices(rows, decider)


def _of_rankings(rows: Rows) -> Agreement | None:
    """A regression may have several targets. The worst counts."""
    source, model = (np.concatenate(scores).T for scores in zip(*rows, strict=True))
    correlations = [spearman(a, b) for a, b in zip(source, model, strict=True) if np.ptp(a) > 0]
    return Agreement(min(correlations), min(correlations), {}) if correlations else None


def _of_choices(rows: Rows, decider: Decider) -> Agreement | None:
    regrets, changes = [], []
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
        # Nearly all such decisions are a clear no, so a row counts once: right only if all of them are.
        regrets.append(regret.max(keepdims=True) if decider.kind == "yes_or_no" else regret)
    if not regrets:
        return None
    every = np.concatenate(regrets)
    return Agreement(
        share=float((every == 0).mean()),
        clear_share=float((every < _NEAR_TIE).mean()),
        changes={position: (was, now) for _, position, was, now in sorted(changes)},
        decisions=len(every),
    )
