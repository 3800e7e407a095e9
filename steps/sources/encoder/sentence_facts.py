"""What a model's info says of its prompts and its embedding."""

from itertools import takewhile

from engine import Json, StepError
from steps.artifacts import Task
from steps.checkpoint.store import Contents
from steps.model.encoder import Linear, Pool, Round, UnitLength
from steps.tasks import task_named
from steps.tasks.parts.task import Head


def sentence_facts(contents: Contents, task: Task, head: Head) -> Json:
    """Fields of `ModelInfo`."""
    stages = list(head.get("embedding", ()))
    if contents.setfit and task_named(task).claims(contents):
        stages = list(
            takewhile(lambda stage: not (isinstance(stage, Linear) and stage.id == "setfit"), head["logits"])
        )
    unrounded = [stage for stage in stages if not isinstance(stage, Round)]
    prompt = contents.sentence_settings.prompt if _is_prompted(contents, task) else None
    return {
        **dict.fromkeys(("prompt", "default_prompt"), prompt or None),
        "prompts": contents.sentence_settings.prompts,
        "pooling": next((list(stage.modes) for stage in stages if isinstance(stage, Pool)), None),
        "normalize": isinstance(unrounded[-1], UnitLength) if unrounded else None,
        "output_precision": next((stage.precision for stage in stages if isinstance(stage, Round)), None),
    }


def _is_prompted(contents: Contents, task: Task) -> bool:
    """Whether the task is that of the sentence-transformers class which saved the model."""
    saved_by, chosen = contents.sentence_settings.model_type, task_named(task)
    if saved_by == "CrossEncoder" and chosen.has_problem_type:
        if contents.sentence_modules:
            raise StepError(
                f"modules.json has a {contents.sentence_modules[0].kind} module after the cross-encoder, "
                "which is not implemented",
                hint="Remove it from modules.json, and apply it to the logits yourself.",
            )
        return True
    if chosen.reads_modules and saved_by not in ("SentenceTransformer", "CrossEncoder"):
        raise StepError(
            f"config_sentence_transformers.json has model_type: {saved_by}, which is no {task} model",
            hint="Leave `task` out. Or export with `task: feature-extraction`, and do the rest yourself.",
        )
    return chosen.reads_modules or chosen.is_specialised or chosen.claims(contents)
