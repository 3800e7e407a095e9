import json

import pytest

from engine import StepError
from engine.testing import run_step
from steps.export import export
from tests.checkpoints import HF
from tests.steps.load.support import contents, loaded, write


def training_run(folder, best):
    """As a Trainer leaves it: each checkpoint has the state of its time."""
    for step, known in {500: "out/checkpoint-500", 1000: best, 1500: best}.items():
        state = {"best_model_checkpoint": known, "best_metric": known and 0.91234, "global_step": step}
        files = contents(HF["bert-model"]) | {"trainer_state.json": json.dumps(state).encode()}
        write(folder / f"checkpoint-{step}", files)
    return folder


@pytest.mark.parametrize(
    ("best", "hint"),
    [
        ("/runs/out/checkpoint-1000", "best, with a metric of 0.9123. Load it with `file: checkpoint-1000`"),
        ("C:\\out\\checkpoint-1000", "`file: checkpoint-1000`"),
        (
            "out/checkpoint-200",
            "checkpoint-200, is not among them. Load the last with `file: checkpoint-1500`",
        ),
        (None, "names a best one. Load the last with `file: checkpoint-1500`"),
    ],
)
def test_the_checkpoints_are_listed_and_the_best_is_named(tmp_path, best, hint):
    with pytest.raises(StepError, match=r"checkpoint-1500, checkpoint-1000.* checkpoint-500") as caught:
        loaded(tmp_path, training_run(tmp_path / "out", best))
    assert hint in caught.value.hint


def exported_bytes(folder, outcome):
    return run_step(export, folder, outcome.artifact).artifact.path.read_bytes()


def test_the_hint_works_below_another_folder_and_with_a_cut_state(tmp_path):
    out = training_run(tmp_path / "project/out", "out/checkpoint-1000")
    (out / "checkpoint-1500/trainer_state.json").write_text("{")
    with pytest.raises(StepError) as caught:
        loaded(tmp_path, out.parent, file="out")
    assert "`file: out/checkpoint-1000`" in caught.value.hint
    chosen = loaded(tmp_path, out.parent, file="out/checkpoint-1000")
    assert exported_bytes(tmp_path, chosen) == exported_bytes(tmp_path, loaded(tmp_path, HF["bert-model"]))
