"""Which tasks a checkpoint has a head for, which one it says it is, and its labels."""

from contextlib import suppress
from dataclasses import replace

from engine import StepError
from steps.artifacts import Task
from steps.checkpoint.config import Config
from steps.checkpoint.family import OpenCheckpoint
from steps.checkpoint.tensors import template
from steps.model.encoder import Linear, Stages
from steps.tasks import all_tasks, task_named
from steps.tasks.parts.task import HeadOptions

_GENERATORS = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")


def stated_task(config: Config) -> Task | None:
    """The task that the config's model class is for."""
    return next(
        (name for name, task in all_tasks().items() if config.model_class.endswith(task.classes)), None
    )


def choose_task(wanted: Task | None, checkpoint: OpenCheckpoint) -> Task:
    lacks = _lacks(checkpoint)
    available = [task for task, cause in lacks.items() if cause is None]
    task = wanted or _default_task(checkpoint, available)
    if cause := _lack(task, checkpoint) if task_named(task).is_specialised else lacks.get(task):
        is_stated = not wanted and task == stated_task(checkpoint.config)
        origin = f", although {checkpoint.config.says('architectures')}" if is_stated else ""
        message = f"the checkpoint has no {task} head{origin}: {cause}"
        raise StepError(message, hint=_choices(available), option="task")
    return task


def _lacks(checkpoint: OpenCheckpoint) -> dict[Task, str | None]:
    """For each task whose head is trained, why the checkpoint has none. None if it has."""
    return {name: _lack(name, checkpoint) for name, task in all_tasks().items() if task.is_trained}


def _lack(task: Task, checkpoint: OpenCheckpoint) -> str | None:
    trial = replace(checkpoint, asked=[], note=lambda _: None)
    with suppress(StepError):  # It is raised again if this task is chosen.
        task_named(task).head(trial, HeadOptions())
    contents, stated = trial.contents, stated_task(trial.config)
    if any(template(name) not in contents.naming.names for name in trial.missing):
        return f"{contents.model_type} checkpoints in this format never do"
    if trial.missing:
        return f"it lacks {', '.join(map(contents.source_name, trial.missing))}"
    if (
        "classifier.weight" in trial.asked
        and stated not in (task, task_named(task).extends)
        and task_named(stated).is_trained
    ):
        return f"{trial.config.says('architectures')}, so its classifier was trained for {stated}"
    return trial.misfit


def _default_task(checkpoint: OpenCheckpoint, available: list[Task]) -> Task:
    config, stated = checkpoint.config, stated_task(checkpoint.config)
    untrained = {task_named(name).reads_modules: name for name in _of_any_checkpoint()}
    if claimed := [name for name, task in all_tasks().items() if task.claims(checkpoint.contents)]:
        return claimed[0]
    if checkpoint.contents.sentence_modules:
        return untrained[True]
    if stated and task_named(stated).is_trained:
        return stated
    tuned = [task for task in available if not task_named(task).is_left_by_pretraining]
    unknown_class = config.model_class.endswith(_GENERATORS) or (
        stated is None and config.get("architectures")
    )
    if not unknown_class and len(tuned) <= 1:
        return tuned[0] if tuned else untrained[False]
    cause = f"{config.says('architectures')}, a head that is not implemented"
    if config.model_class.endswith(_GENERATORS):
        cause = f"{config.says('architectures')}, and text generation is out of scope"
    raise StepError(
        cause if unknown_class else f"{config.name} does not say which task the checkpoint's head is for",
        hint=_choices(available),
        option="task",
    )


def _of_any_checkpoint() -> list[Task]:
    return sorted(name for name, task in all_tasks().items() if not (task.is_trained or task.is_specialised))


def _choices(available: list[Task]) -> str:
    names = [*available, *_of_any_checkpoint()]
    return f"Set export's `task` to one of: {', '.join(names)}."


def stated_labels(config: Config) -> list[str] | None:
    by_id = config.get("id2label")
    if not by_id:
        return None
    if sorted(by_id) != list(range(len(by_id))):
        raise StepError(
            f"{config.says('id2label')}, whose ids are not 0 to {len(by_id) - 1}", hint=config.fix("id2label")
        )
    return [str(by_id[number]) for number in sorted(by_id)]


def labels(head: dict[str, Stages], checkpoint: OpenCheckpoint) -> list[str]:
    """The label of each logit. Unnamed ones get the names that the libraries give them."""
    config, last = checkpoint.config, _last_linear(head)
    count, named = last.width, stated_labels(config)
    for key, stated in (("id2label", named and len(named)), ("num_labels", config.get("num_labels"))):
        if stated and stated != count:
            raise StepError(
                f"{config.name} has {stated} labels in {config.spelling(key)}, "
                f"but {checkpoint.contents.source_name(f'{last.id}.bias')} has {count}",
                hint=f"{config.fix(key)} Or `unset` it.",
            )
    return named or [f"LABEL_{number}" for number in range(count)]


def check_labels(checkpoint: OpenCheckpoint) -> None:
    """Refuse labels that do not fit the head, where it is plain which head they are for."""
    tasks = [task_named(name) for name, cause in _lacks(checkpoint).items() if cause is None]
    heads = [task.head(checkpoint, HeadOptions()) for task in tasks if task.has_labels]
    if len({_last_linear(head).id for head in heads}) == 1:
        labels(heads[0], checkpoint)


def _last_linear(head: dict[str, Stages]) -> Linear:
    return [stage for stages in head.values() for stage in stages if isinstance(stage, Linear)][-1]
