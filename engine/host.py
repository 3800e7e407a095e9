"""Facts about this machine."""

import os
import platform
import sys
from functools import cache
from pathlib import Path

from engine.digests import digest_json

PLATFORM = f"{sys.platform}-{platform.machine()}-python{sys.version_info[0]}.{sys.version_info[1]}"

# The peak of one step on a base-size encoder, rounded up.
MEMORY_PER_JOB = 4 * 2**30


@cache
def host_id() -> str:
    """Tells this machine from others without naming it."""
    cpu = [line for line in _read("/proc/cpuinfo").splitlines() if line.startswith(("model name", "flags"))]
    return digest_json([platform.node(), _read("/etc/machine-id"), cpu[:2], cores()])[:16]


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota, _, period = _read("/sys/fs/cgroup/cpu.max").partition(" ")
    return max(1, min(usable, int(quota) // int(period))) if quota.isdigit() else usable


def memory() -> int:
    """Bytes that steps may use: what is available now, within a container's limit."""
    import psutil

    limits = (_read("/sys/fs/cgroup/memory.max"), _read("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdigit())])


def default_jobs() -> int:
    return jobs_for(cores(), memory())


def jobs_for(cores: int, memory: int) -> int:
    return max(1, min(cores, memory // MEMORY_PER_JOB))


def _read(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8").strip()
    except OSError:
        return ""
