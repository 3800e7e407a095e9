"""Which tasks a checkpoint has a head for, which one it says it is, and its labels."""

from engine import StepError
from steps.artifacts import Task
from steps.checkpoint.config import Config
from steps.checkpoint.store import Contents
from steps.checkpoint.tensors import PARTS

_CLASS_ENDINGS: dict[str, Task] = {
    "ForSequenceClassification": "text-classification",
    "ForTokenClassification": "token-classification",
    "ForQuestionAnswering": "question-answering",
    "ForMaskedLM": "fill-mask",
    "UIE": "information-extraction",
    "UIEM": "information-extraction",
    "ForPreTraining": "feature-extraction",
    "ForPretraining": "feature-extraction",
    "Model": "feature-extraction",
}
_HEADS: dict[Task, str] = {
    "text-classification": "sequence_head",
    "token-classification": "token_head",
    "question-answering": "span_head",
    "information-extraction": "extraction_head",
    "fill-mask": "word_head",
}
LABELLED: tuple[Task, ...] = ("text-classification", "token-classification")


def stated_task(config: Config) -> Task | None:
    """The task that the config's model class is for."""
    name = (config.get("architectures") or [""])[0]
    return next((task for ending, task in _CLASS_ENDINGS.items() if name.endswith(ending)), None)


def has_part(contents: Contents, part: str) -> bool:
    return all(name in contents.tensors for name in PARTS[part])


def head_parts(task: Task, contents: Contents) -> list[str]:
    """The parts of `PARTS` that a task's head consists of, present or not. The last gives its outputs."""
    if task not in _HEADS:
        return []
    head, names = _HEADS[task], contents.family.naming.names
    if not all(name in names for name in PARTS[head]) and task in (*LABELLED, "question-answering"):
        head = "classifier"
    if task != "text-classification":
        return [head]
    return ["pre_classifier" if contents.family.pre_classifier_activation else "pooler", head]


def available_tasks(config: Config, contents: Contents) -> list[Task]:
    """The tasks that the checkpoint has a trained head for."""
    stated = stated_task(config)

    def serves(task: Task) -> bool:
        parts = head_parts(task, contents)
        if not all(has_part(contents, part) for part in parts):
            return False
        if "classifier" not in parts:
            return True
        if task == "question-answering" and contents.size("classifier.bias", 0) != 2:
            return False
        return stated == task or stated not in _HEADS

    return [task for task in _HEADS if serves(task)]


def choose_task(wanted: Task | None, config: Config, contents: Contents) -> Task:
    available = available_tasks(config, contents)
    task = wanted or _default_task(config, contents, available)
    if task not in _HEADS or task in available:
        return task
    choices = _choices(available)
    names = [name for part in head_parts(task, contents) for name in PARTS[part]]
    absent = [name for name in names if name not in contents.tensors]
    if not all(name in contents.family.naming.names for name in absent):
        cause = f"{contents.model_type} checkpoints in this format never do"
    elif absent:
        cause = f"it lacks {', '.join(map(contents.source_name, absent))}"
    elif stated_task(config) in _HEADS and stated_task(config) != task:
        cause = f"{config.says('architectures')}, so its classifier was trained for {stated_task(config)}"
    else:
        cause = f"its classifier has {contents.size('classifier.bias', 0)} outputs, not a start and an end"
    origin = "" if wanted else f", although {config.says('architectures')}"
    raise StepError(f"the checkpoint has no {task} head{origin}: {cause}", hint=choices, option="task")


def _default_task(config: Config, contents: Contents, available: list[Task]) -> Task:
    if contents.sentence_modules:
        return "sentence-embedding"
    stated = stated_task(config)
    if stated in _HEADS:
        return stated
    # Pre-training leaves a masked word head behind, so that one says nothing of what the model is for.
    tuned = [task for task in available if task != "fill-mask"]
    unknown_class = stated is None and config.get("architectures")
    if not unknown_class and len(tuned) <= 1:
        return tuned[0] if tuned else "feature-extraction"
    cause = f"{config.says('architectures')}, a head that is not implemented"
    raise StepError(
        cause if unknown_class else f"{config.name} does not say which task the checkpoint's head is for",
        hint=_choices(available),
        option="task",
    )


def _choices(available: list[Task]) -> str:
    names = ", ".join([*available, "feature-extraction", "sentence-embedding"])
    return f"Set export's `task` to one of: {names}."


def stated_labels(config: Config) -> list[str] | None:
    by_id = config.get("id2label")
    if not by_id:
        return None
    if sorted(by_id) != list(range(len(by_id))):
        raise StepError(
            f"{config.says('id2label')}, whose ids are not 0 to {len(by_id) - 1}", hint=config.fix("id2label")
        )
    return [str(by_id[number]) for number in sorted(by_id)]


def labels(task: Task, config: Config, contents: Contents) -> list[str] | None:
    """The label of each logit. Unnamed ones get the names that the libraries give them."""
    if task not in LABELLED:
        return None
    name = f"{head_parts(task, contents)[-1]}.bias"
    count, named = contents.size(name, 0), stated_labels(config)
    for key, stated in (("id2label", named and len(named)), ("num_labels", config.get("num_labels"))):
        if stated and stated != count:
            raise StepError(
                f"{config.name} has {stated} labels in {config.spelling(key)}, "
                f"but {contents.source_name(name)} has {count}",
                hint=f"{config.fix(key)} Or `unset` it.",
            )
    return named or [f"LABEL_{number}" for number in range(count)]


def check_labels(config: Config, contents: Contents) -> None:
    """Refuse labels that do not fit the head, where it is plain which head they are for."""
    available = available_tasks(config, contents)
    heads = {head_parts(task, contents)[-1]: task for task in available if task in LABELLED}
    if len(heads) == 1:
        labels(heads.popitem()[1], config, contents)
