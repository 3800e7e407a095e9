"""What the README promises, on real models. CI runs these, unlike the other full-size cases."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import yaml

from engine.testing import run_step
from steps.onnx.session import open_session
from steps.quant.spikes import unsteady_layer
from steps.quantize import quantize
from steps.samples import calibration_texts
from steps.sources.encoder.plan import plan_model
from steps.targets import library_name, this_machine
from steps.text import load_tokenizer
from steps.text.feeds import token_feeds
from tests.around import attached, fused
from tests.checkpoints import exported, loaded
from tests.models.oracle import TOLERANCE, assert_keeps_embeddings, oracle, relative_error
from tests.project import ROOT

MODERNBERT = "hf:answerdotai/ModernBERT-base"
UNSTEADY = "In layer 15, this model gives one token"


@pytest.mark.parametrize(
    ("recipe", "oracles"),
    [("minilm", ["minilm"]), ("modernbert-base", ["modernbert-base", "modernbert-base-tokens"])],
)
def test_from_text_it_answers_as_its_library_does(recipe, oracles, project):
    shipped = yaml.safe_load((ROOT / f"recipes/{recipe}.yaml").read_text())
    steps = [*(step for step in shipped["steps"] if step["uses"] != "validate"), {"uses": "compile"}]
    release = {"exact": "attach_tokenizer", "portable": "quantize", "compiled": "compile"}
    project.write("real.yaml", json.dumps(shipped | {"name": "real", "steps": steps, "release": release}))
    assert UNSTEADY not in project.run("real.yaml").stdout
    folder = project / "dist/real"
    for name in oracles:
        assert relative_error(folder / "exact.onnx", name) <= TOLERANCE
    for stem, library in (("portable", None), ("compiled", folder / library_name(this_machine()))):
        session = open_session(folder / f"{stem}.onnx", extensions=True, library=library)
        for name in oracles:
            assert_keeps_embeddings(session, oracle(name))


def test_init_keeps_all_before_modernberts_layer_15_in_fp32(project):
    steps = yaml.safe_load(project.engine("init", MODERNBERT).stdout)["steps"]
    assert {"uses": "quantize", "with": {"exclude": ["words", *range(15)]}} in steps


def test_quantize_says_what_to_exclude_if_the_recipe_does_not(tmp_path):
    model = exported(tmp_path, MODERNBERT, task="feature-extraction")
    notes = run_step(quantize, tmp_path, model, method="dynamic", exclude=[-1]).findings.notes
    [note] = [note for note in notes if note.startswith(UNSTEADY)]
    assert yaml.safe_load(note.split("`")[1]) == {"exclude": ["words", *range(15)]}


def test_spikes_that_stay_on_their_token_exclude_nothing(tmp_path):
    """Before layer 15, ModernBERT's spikes are larger still, and always on [SEP]."""
    folder = loaded(tmp_path, MODERNBERT).folder
    plan = plan_model(folder, print, task="feature-extraction")
    tokens = load_tokenizer(folder / "tokenizer").encode(list(calibration_texts()), None, max_length=8)
    early = replace(plan.encoder, blocks=plan.encoder.blocks[:15])
    assert unsteady_layer(early, token_feeds(plan.info, tokens)) is None


QUANTIZE = """
import hashlib, pathlib, sys
from engine.testing import run_step
from steps.artifacts import OnnxModel
from steps.quantize import quantize

model, work, texts = map(pathlib.Path, sys.argv[1:])
result = run_step(quantize, work, OnnxModel(model), calibration=str(texts))
print(hashlib.sha256(result.artifact.path.read_bytes()).hexdigest())
"""


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user, which .ci/run installs")
def test_minilm_has_the_same_bytes_on_an_older_cpu(tmp_path):
    """Quantize does the arithmetic that a CPU could change. Few texts keep the emulator quick."""
    model = exported(tmp_path, "hf:sentence-transformers/all-MiniLM-L6-v2")
    model = attached(tmp_path, fused(tmp_path, model))
    texts = tmp_path / "texts.txt"
    texts.write_text("\n".join(oracle("minilm")["text"][:3]), encoding="utf-8")
    command = [sys.executable, "-c", QUANTIZE, model.folder, tmp_path, texts]
    here, older = (
        subprocess.run([*emulator, *command], cwd=ROOT, capture_output=True, check=True).stdout.strip()
        for emulator in ([], ["qemu-x86_64", "-cpu", "Haswell"])
    )
    assert (len(here), older) == (64, here)
