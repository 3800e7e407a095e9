"""What a failed run says of the layers that quantize harmed."""

import json
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from engine.testing import run_step
from steps.attach_tokenizer import attach_tokenizer
from steps.fuse_transformer import fuse_transformer
from steps.quantize import quantize
from tests import checkpoints
from tests.steps.validate.toys import failed, table_titled

LIMITS = {"min_cosine": 0.999}


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    """Layer 1 takes the differences of channels that are all but equal, which rounding ruins."""
    folder = tmp_path_factory.mktemp("fragile")
    source = shutil.copytree(checkpoints.HF["bert-model"], folder / "source")
    weights = load_file(source / "model.safetensors")
    up, bias, down = (
        weights[f"encoder.layer.1.{name}"]
        for name in ("intermediate.dense.weight", "intermediate.dense.bias", "output.dense.weight")
    )
    half = len(up) // 2
    up[half:], bias[half:] = up[:half], bias[:half]
    down += np.hstack([down[:, :half], -down[:, :half]]) * 300
    save_file(weights, source / "model.safetensors")
    return run_step(fuse_transformer, folder, checkpoints.exported(folder, source)).artifact


def built(bench, model, **options):
    quantized = run_step(quantize, bench.folder, model, **options).artifact
    return run_step(attach_tokenizer, bench.folder, quantized).artifact


def test_the_option_that_is_named_mends_the_model(bench, fragile, monkeypatch):
    data = bench.data("a.txt", "the cat sat on the mat\na very good film, and not slow\nrain today\n")
    findings = bench.validate(built(bench, fragile), data=data, **LIMITS)
    assert findings.details["lost_at"] == "quantize"
    assert table_titled(findings, "The layers that lost most, each quantized alone")[0][0] == "1.down"
    exclude = json.loads(re.search(r"exclude: (\[.*\])", findings.failed_gates[0].hint)[1])
    assert exclude == findings.details["exclude"] == ["1.down"]

    another = bench.validate(built(bench, fragile, exclude=["0.down"]), data=data, **LIMITS)
    assert len(another.details["layers"]) == len(findings.details["layers"]) - 1

    monkeypatch.delattr("steps.validate.checks.layers.layer_losses")
    mended = bench.validate(built(bench, fragile, exclude=exclude), data=data, **LIMITS)
    assert (failed(mended), "layers" in mended.details) == ([], False)
