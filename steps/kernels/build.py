"""Compiles the library with a pinned compiler, so that its bytes depend on the sources alone."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from engine import StepError
from steps.targets import Target

SOURCES = Path(__file__).with_name("c")
FLAGS = (
    *("-std=c11", "-O2", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"),
    # The first leaves each rounding where the source has it. The second needs no maths library.
    *("-ffp-contract=off", "-fno-math-errno"),
)
_AVX2 = ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni")
PATHS: dict[Target, dict[str, tuple[str, ...]]] = {
    "linux-x86_64": {
        "amx": (*_AVX512, "avx512bf16", "amx-tile", "amx-int8", "amx-bf16"),
        "avx512-vnni": _AVX512,
        "avx-vnni": (*_AVX2, "avxvnni"),
        "avx2": _AVX2,
        "scalar": (),
    },
    "linux-aarch64": {"neon": ("dotprod",), "scalar": ()},
}
"""The instructions that each path may use. All other files use only those that every such CPU has."""
_OLDEST_GLIBC = "2.17"


def has_compiler() -> bool:
    return find_spec("ziglang") is not None


def units(target: Target) -> dict[str, tuple[str, ...]]:
    """Each file to compile, from `SOURCES`, with its instructions."""
    paths = {f"paths/{name.replace('-', '_')}.c": features for name, features in PATHS[target].items()}
    return paths | {file.name: () for file in sorted(SOURCES.glob("*.c"))}


def build_library(target: Target, library: Path) -> Path:
    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(os.cpu_count()) as pool:

        def compile_unit(name: str, features: tuple[str, ...]) -> Path:
            cpu = "+".join(["baseline", *features]).replace("-", "_")
            built = Path(work, name.replace("/", "_")).with_suffix(".o")
            run_compiler(target, Path(work), f"-mcpu={cpu}", *FLAGS, "-g0", "-c", name, "-o", built)
            return built

        objects = list(pool.map(compile_unit, *zip(*units(target).items(), strict=True)))
        library.parent.mkdir(parents=True, exist_ok=True)
        # -nostdlib leaves out the compiler's own runtime, which is not needed and is slow to build.
        linking = ("-shared", "-s", "-nostdlib", "-lc", "-Wl,-z,nodelete", "-Wl,-z,defs")
        run_compiler(target, Path(work), *linking, *objects, "-o", library.absolute())
    return library


def run_compiler(target: Target, work: Path, *arguments: str | Path) -> None:
    """Its cache is in `work`, and it sees none of the user's variables, such as CPATH."""
    if (spec := find_spec("ziglang")) is None or spec.origin is None:
        raise StepError(
            "the compiler for the native kernels is not installed",
            hint="Install this project with its `native` extra: pip install '.[native]'",
        )
    triple = f"{target.removeprefix('linux-')}-linux-gnu.{_OLDEST_GLIBC}"
    command = [Path(spec.origin).with_name("zig"), "cc", "-target", triple, *arguments]
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(work / "cache"))
    done = subprocess.run(command, cwd=SOURCES, env=caches, capture_output=True, text=True, check=False)
    if done.returncode:
        raise StepError(
            f"the kernels do not compile for {target}:\n{done.stderr[-3000:]}",
            hint="Install the project again with its `native` extra, which pins the compiler.",
        )
