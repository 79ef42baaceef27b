"""Refusing work that cannot fit, before the system kills it."""

import os
import resource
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
