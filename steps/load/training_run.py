"""What to say of the folder that a Trainer of transformers or PaddleNLP saves its checkpoints in."""

import re
from contextlib import suppress

from engine import Json, StepError
from steps.files.text_files import read_json
from steps.sources.fetch.files import Files
from steps.wording import some

_STATE = "trainer_state.json"


def training_run_error(files: Files) -> StepError | None:
    """None unless the source, or the folder that `file` names, holds such checkpoints."""
    top = f"{files.named}/" if files.named else ""
    pattern = re.compile(rf"({re.escape(top)}checkpoint-(\d+))/")
    steps = {found[1]: int(found[2]) for name in files.names if (found := pattern.match(name))}
    if not steps:
        return None
    folders = sorted(steps, key=steps.__getitem__)
    state = _latest_state(files, [top, *(f"{folder}/" for folder in reversed(folders))])
    # A path as the training machine spelt it.
    best = re.search(r"checkpoint-\d+(?=[/\\]*$)", str(state.get("best_model_checkpoint")))
    if best and top + best[0] in steps:
        metric = state.get("best_metric")
        score = f", with a metric of {metric:.4g}" if isinstance(metric, int | float) else ""
        hint = f"{_STATE} names {best[0]} as the best{score}. Load it with `file: {top}{best[0]}`."
    else:
        why = f"The best, {best[0]}, is not among them" if best else f"No {_STATE} names a best one"
        hint = f"{why}. Load the last with `file: {folders[-1]}`."
    return StepError(
        f"{files.label} holds a training run's checkpoints, the last first: {some(folders[::-1], 12)}",
        hint=hint,
        option="source",
    )


def _latest_state(files: Files, folders: list[str]) -> Json:
    for name in (name for folder in folders if (name := folder + _STATE) in files.names):
        with suppress(StepError):  # Training may have been killed while writing it.
            return read_json(files.fetch(name))
    return {}
