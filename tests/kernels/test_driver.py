"""The kernels outside onnxruntime: under sanitizers, with damaged blobs, and on emulated CPUs."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from steps.backends.shared.blob import write_blob
from steps.kernels.build import FLAGS, PATHS, SOURCES, run_compiler, units
from steps.tasks.parts.metrics import cosine
from tests.kernels.encoders import random_encoder, random_feeds, random_plan
from tests.kernels.running import error

DRIVER = Path(__file__).with_name("driver.c")
X86, ARM = "linux-x86_64", "linux-aarch64"
ARM_LIBC = Path("/usr/aarch64-linux-gnu")
pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="emulates other CPUs from x86-64")


def write_case(path, seed, share, length=None, rows=4):
    encoder, real = random_encoder(seed), random_feeds(seed, length, rows)["attention_mask"] != 0
    kept = real | (np.arange(real.shape[1]) == 0)
    places = np.nonzero(kept)[1]
    rotaries = list(dict.fromkeys(filter(None, (block.attention.rotary for block in encoder.blocks))))
    angles = [np.outer(places, rotary.frequencies) for rotary in rotaries]
    turns = np.hstack([np.zeros((len(places), 0)), *(f(each) for each in angles for f in (np.cos, np.sin))])
    x = np.random.default_rng(seed).standard_normal((len(places), encoder.blocks[0].hidden_size))
    blob = write_blob(encoder.blocks, random_plan(encoder, seed, share), rotaries, encoder.first_token_only)
    parts = [each.tobytes() for each in (x.astype("f"), places, real[kept], turns.astype("f"), blob)]
    path.write_bytes(b"".join(len(each).to_bytes(8, "little") + each for each in parts))
    return path


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Each with the share of its linear layers that are int8. The first are small enough to emulate."""
    folder = tmp_path_factory.mktemp("cases")
    shapes = [(34, 1), (34, 1), (7, 4), (7, 4)] * 2 + [(None, 4)] * 6 + [(40, 32), (600, 1)]
    shares = [0.8 * (seed % 2) for seed in range(len(shapes))]
    return {write_case(folder / str(n), n, shares[n], *shape): shares[n] for n, shape in enumerate(shapes)}


def sources(target):
    return {name: features for name, features in units(target).items() if name != "operator.c"} | {DRIVER: ()}


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc, for its sanitizers")
    folder = tmp_path_factory.mktemp("sanitized")
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    for number, (name, features) in enumerate(sources(X86).items()):
        flags = [*FLAGS, "-Og", *checks, *(f"-m{each}" for each in features)]
        subprocess.run(
            ["gcc", *flags, "-I.", "-c", name, "-o", folder / f"{number}.o"], cwd=SOURCES, check=True
        )
    subprocess.run(["gcc", *checks, *folder.glob("*.o"), "-lm", "-o", folder / "driver"], check=True)
    return folder / "driver"


def drive(command, cases, path="", threads=1, mutations=0):
    """The path that ran, each case's result, and how many of its mutations were refused."""
    arguments = [*command, str(threads), str(mutations), *cases]
    done = subprocess.run(
        arguments, env=os.environ | {"ENGINE_KERNELS": path}, capture_output=True, text=True
    )
    if done.returncode == 2:
        pytest.skip(f"this CPU cannot run {path}")
    assert done.returncode == 0, done.stderr
    ran, *refused = done.stdout.split()
    return ran, [np.fromfile(f"{case}.out", np.float32) for case in cases], list(map(int, refused))


@pytest.fixture(scope="module")
def agrees_with_scalar(sanitized, cases):
    scalar = drive([sanitized], cases, "scalar", threads=2)[1]

    def check(results, tolerance=2e-3):
        for (case, share), found, wanted in zip(cases.items(), results, scalar, strict=False):
            assert cosine(found, wanted) > 0.9995, case
            assert share or error(found, wanted) < tolerance, case

    return check


@pytest.mark.parametrize("path", [path for path in PATHS[X86] if path != "scalar"])
def test_each_path_under_sanitizers(path, sanitized, cases, agrees_with_scalar):
    agrees_with_scalar(drive([sanitized], cases, path, threads=3)[1], 2e-2 if path == "amx" else 2e-3)


def test_no_damaged_blob_is_read_out_of_bounds(sanitized, tmp_path):
    small = [write_case(tmp_path / str(seed), seed, 0.8, 3) for seed in range(10)]
    for path in ("", "avx2"):
        refused = drive([sanitized], small, path, mutations=200)[2]
        assert all(40 < count < 190 for count in refused)  # So both the reader and the kernels were tried.


def built_for(target, folder, paths):
    """By the release's compiler. Of the other paths only the names are there, as they are slow to compile."""
    absent = [name.replace("-", "_") for name in PATHS[target] if name not in paths]
    names = "".join(f'const Kernels {name}_kernels = {{.name = "absent"}};\n' for name in absent)
    (folder / "absent.c").write_text(f'#include "kernels.h"\n{names}')
    wanted = {name: each for name, each in sources(target).items() if Path(name).stem not in absent}
    for number, (name, features) in enumerate((wanted | {folder / "absent.c": ()}).items()):
        cpu = "+".join(["-mcpu=baseline", *features])
        run_compiler(target, folder, cpu, *FLAGS, "-I.", "-c", name, "-o", folder / f"{number}.o")
    run_compiler(target, folder, *folder.glob("*.o"), "-o", folder / "driver")
    return folder / "driver"


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and ARM_LIBC.exists()), reason="needs qemu-user and Arm's libc"
)
def test_arm_under_emulation(cases, agrees_with_scalar, tmp_path):
    driver = built_for(ARM, tmp_path, ["neon", "scalar"])
    for cpu, path, count in [("neoverse-n1", "neon", 8), ("cortex-a53", "scalar", 1)]:
        ran, results, _ = drive(
            ["qemu-aarch64", "-cpu", cpu, "-L", ARM_LIBC, driver], list(cases)[:count], threads=2
        )
        assert ran == path
        agrees_with_scalar(results)


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_older_x86_under_emulation(cases, agrees_with_scalar, tmp_path):
    driver = built_for(X86, tmp_path, ["avx2", "scalar"])
    for cpu, path, count in [("Haswell", "avx2", 4), ("Nehalem", "scalar", 1)]:
        ran, results, _ = drive(["qemu-x86_64", "-cpu", cpu, driver], list(cases)[:count])
        assert ran == path
        agrees_with_scalar(results)
