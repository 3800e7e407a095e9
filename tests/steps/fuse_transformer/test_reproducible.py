import os
import subprocess
import sys

from tests.steps.fuse_transformer.support import (
    GRAPHS,
)


def test_the_same_bytes_under_any_hash_seed(tmp_path):
    script = f"""
import hashlib, pathlib
from tests.steps.fuse_transformer.support import artifact, fuse
folder = pathlib.Path({str(tmp_path)!r})
for name, options in [
    ("mpnet-features-eager-12", {{"float16": True}}),
    ("ernie-classes-dynamo-19", {{"layout": "standard", "opt_level": 2}}),
    ("vit-features-eager-14", {{"model_type": "vit", "require": "none"}}),
]:
    path = fuse(artifact(name, folder), folder, **options).artifact.path
    print(hashlib.sha256(path.read_bytes()).hexdigest())
"""
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, cwd=GRAPHS.parents[2]
        )
        for seed in ("1", "2")
    }
    assert len(digests) == 1
