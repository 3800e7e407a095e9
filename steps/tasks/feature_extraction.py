"""The encoder's own vectors: one for each token, and the pooler's."""

from steps.tasks.parts.scores import similarity_metrics
from steps.tasks.parts.task import Task

_OUTPUTS = ("last_hidden_state", "pooler_output")

TASK = Task(
    outputs=_OUTPUTS,
    recognises=lambda shapes, _: any(role in shapes for role in _OUTPUTS),
    precedence=10,
    embeds=True,
    metrics=similarity_metrics,
)
