"""The encoder's own vectors: one for each token, and the pooler's."""

from steps.checkpoint.family import OpenCheckpoint
from steps.tasks.parts.scores import similarity_metrics
from steps.tasks.parts.task import Head, HeadOptions, Task

_OUTPUTS = ("last_hidden_state", "pooler_output")


def _head(checkpoint: OpenCheckpoint, _options: HeadOptions) -> Head:
    if checkpoint.has("pooler.weight"):
        return {"last_hidden_state": (), "pooler_output": checkpoint.pooler()}
    if "pooler.weight" in checkpoint.family.naming.names:
        name = checkpoint.contents.source_name("pooler.weight")
        checkpoint.note(f"the weights lack {name}, so there is no pooler_output")
    return {"last_hidden_state": ()}


TASK = Task(
    head=_head,
    classes=("ForPreTraining", "ForPretraining", "Model"),
    outputs=_OUTPUTS,
    recognises=lambda shapes, _: any(role in shapes for role in _OUTPUTS),
    hub_tag="feature-extraction",
    precedence=10,
    embeds=True,
    metrics=similarity_metrics,
)
