"""SetFit's classifier: a linear layer on a sentence embedding."""

from engine import StepError
from steps.checkpoint.family import OpenCheckpoint
from steps.model.encoder import LogSigmoid, Stages, UnitLength
from steps.tasks.parts.sentence import embedding_stages
from steps.tasks.parts.task import HeadOptions


def setfit_stages(checkpoint: OpenCheckpoint) -> Stages:
    """The softmax of what they give is SetFit's `predict_proba`; with several labels, the sigmoid is."""
    head = checkpoint.contents.setfit
    assert head
    if head.refusal:
        checkpoint.misfit = head.refusal
        return ()
    (stages, width), linear = embedding_stages(checkpoint, HeadOptions()), checkpoint.linear("setfit")
    if linear.weight.shape[0] != width:
        raise StepError(
            f"{checkpoint.contents.source_name('setfit.weight')} takes {linear.weight.shape[0]} values, "
            f"but the embedding has {width}",
            hint="Check that the head is this model's.",
        )
    return *stages, *[UnitLength()] * head.normalize, linear, *[LogSigmoid()] * head.shares_sigmoids
