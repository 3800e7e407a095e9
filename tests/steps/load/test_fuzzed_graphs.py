import random
import shutil
from contextlib import suppress

import pytest

from engine import StepError
from tests.steps.load.support import FIXTURES, loaded, save_tiny_model

ROUNDS = 40


@pytest.mark.parametrize(
    ("fixture", "name"),
    [
        ("ernie3_cls_pir", "model.json"),
        ("paddlenlp_ernie3_cls_pdmodel", "model.pdmodel"),
        (None, "tiny.onnx"),
    ],
)
def test_a_changed_byte_gives_a_model_or_our_own_error(tmp_path, fixture, name):
    path = tmp_path / "in" / name
    shutil.copytree(FIXTURES / fixture, path.parent) if fixture else save_tiny_model(path, external=True)
    whole, seeded, accepted = path.read_bytes(), random.Random(0), 0
    for _ in range(ROUNDS):
        damaged = bytearray(whole)
        damaged[seeded.randrange(len(whole))] = seeded.randrange(256)
        path.write_bytes(damaged)
        with suppress(StepError):
            loaded(tmp_path, path)
            accepted += 1
    assert accepted < ROUNDS
