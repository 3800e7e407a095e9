"""Tiny checkpoints written by transformers and PaddleNLP, each with that library's outputs.

A folder is named `<family>-<head>`, or for the option that it shows. Its expected.npz holds the inputs and
outputs under their documented names. Those in `HF` also have a tokenizer, and `text` in expected.npz.
"""

import json
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from engine.testing import run_step
from steps.export import export
from steps.load import load
from steps.model.evaluate import evaluate
from steps.onnx.session import open_session, run_session
from steps.patch_config import patch_config
from steps.sources.encoder.plan import plan_model

FIXTURES = Path(__file__).parent / "fixtures"
HF = {path.parent.name: path.parent for path in sorted(FIXTURES.glob("hf/*/expected.npz"))}
PADDLENLP = {path.parent.name: path.parent for path in sorted(FIXTURES.glob("paddlenlp/*/expected.npz"))}

TOLERANCE = 2e-5
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_ERNIE_NAMES = {
    "src_ids": "input_ids",
    "input_mask": "attention_mask",
    "sent_ids": "token_type_ids",
    "sequence_output": "last_hidden_state",
    "pooled_output": "pooler_output",
}
_SOURCES = {
    ("fluid", "ernie"): FIXTURES / "ernie1_fluid",
    ("dygraph", "ernie"): FIXTURES / "ernie_dygraph",
    ("paddlenlp", "roberta"): PADDLENLP["roberta-qa"],
    ("paddlenlp", "roberta-2.4"): PADDLENLP["legacy-roberta-sequence"],
    ("paddlenlp", "roberta-2.4-bpe"): PADDLENLP["legacy-roberta-bpe"],
    ("huggingface", "camembert"): HF["camembert-sequence"],
    ("huggingface", "new"): HF["new-sequence"],
}


def fixture_of(library, model_type):
    """One that shows the family's blocks."""
    written = HF if library == "huggingface" else PADDLENLP
    return _SOURCES.get((library, model_type)) or written[f"{model_type}-model"]


def expected(folder, variant=""):
    """The stored inputs and outputs. `variant` picks among the ERNIE 2.0 fixture's, as in `_task3`."""
    with np.load(folder / "expected.npz") as file:
        stored = {name.removesuffix(variant): file[name] for name in file}
    arrays = {_ERNIE_NAMES.get(name, name): array for name, array in stored.items()}
    shape = arrays["input_ids"].shape[:2]
    return arrays | {name: arrays[name].reshape(shape).astype("int64") for name in _INPUTS if name in arrays}


def loaded(work, source, patch=None, **options):
    """The checkpoint after `load`, and after `patch_config` if there is a `patch` to set."""
    checkpoint = run_step(load, work, source=source, **options).artifact
    return checkpoint if patch is None else run_step(patch_config, work, checkpoint, set=patch).artifact


def exported(work, source, patch=None, **options):
    return run_step(export, work, loaded(work, source, patch), **options).artifact


def run_model(model, arrays):
    return run_session(open_session(model.path), {spec.name: arrays[spec.name] for spec in model.info.inputs})


def evaluated(checkpoint, arrays, **options):
    """What the description answers. Much quicker than an export, which is checked against this anyway."""
    return evaluate(plan_model(checkpoint.folder, lambda _: None, **options).encoder, arrays)


def errors(outputs, arrays):
    """Each output's largest difference from the stored one, on real tokens."""
    real = arrays["attention_mask"] == 1
    found = {}
    for name, output in outputs.items():
        assert output.shape == arrays[name].shape
        difference = np.abs(output - arrays[name])
        per_token = output.ndim == 3 or name.startswith(("start_", "end_"))
        found[name] = float((difference[real] if per_token else difference).max())
    return found


def assert_close(outputs, arrays, tolerance=TOLERANCE):
    found = errors(outputs, arrays)
    assert found
    assert all(error <= tolerance for error in found.values()), found


def copied(source, work, **config):
    """A copy to tamper with, with these keys of its config changed. None removes one."""
    folder = Path(shutil.copytree(source, work / "copy"))
    [path] = [path for name in ("config.json", "ernie_config.json") if (path := folder / name).exists()]
    values = json.loads(path.read_text()) | config
    path.write_text(json.dumps({key: value for key, value in values.items() if value is not None}))
    return folder


def change_tensors(path, changes):
    """Replace tensors in a safetensors file. None removes one."""
    tensors = load_file(path) | changes
    save_file({name: array for name, array in tensors.items() if array is not None}, path)
