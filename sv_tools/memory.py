"""Refusing work that cannot fit, before the system kills it; and reusing the memory that is freed."""

import ctypes
import os
import resource
import sys
from pathlib import Path

from sv_tools.errors import InputError


def memory_limit() -> float:
    """Bytes: the least of the machine's memory and of any limit that a container, Slurm or the shell sets."""
    limits = [
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
    ]
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}", 0)) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    limits.append((per_node or per_cpu * cpus) << 20)
    cgroup = Path("/sys/fs/cgroup/memory.max")
    if cgroup.exists() and (text := cgroup.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, work: str, remedy: str) -> None:
    if needed > (limit := memory_limit()):
        raise InputError(
            f"{work} needs about {needed / 1e9:.1f} GB, and {limit / 1e9:.1f} GB is allowed here. {remedy}"
        )


def keep_freed_memory() -> None:
    """glibc hands a freed array back to the system, and then faults it in again for the next recording, which
    takes up to a third of a front end's time."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3  # as in malloc.h
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 128 << 20)
