"""Refuse a batch whose cost matrix cannot fit, before anything is allocated."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from reflowbench.errors import InputError

if sys.platform == "linux":
    import resource

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> float:
    """Bytes of memory in this machine or container; infinite where the system does not say."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _address_space_left() -> float:
    """Bytes that this process may still map under `ulimit -v`, which only Linux enforces."""
    if sys.platform == "linux":
        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        if limit != resource.RLIM_INFINITY:
            pages = int(Path("/proc/self/statm").read_text().split()[0])
            return max(limit - pages * resource.getpagesize(), 0)
    return math.inf


def require_fit(n: int, m: int, *, bytes_per_pair: int = 4, limit: float | None = None) -> None:
    """Raise InputError if coupling n with m points needs more than `limit`, by default all memory.

    The default solvers hold one float32 for each pair of points.
    """
    needed = n * m * bytes_per_pair
    available = min(memory_limit(), _address_space_left()) if limit is None else limit
    if needed > available:
        raise InputError(
            f"Coupling {n:,} with {m:,} points needs {needed / 2**30:,.1f} GiB of memory, and "
            f"there is {available / 2**30:,.1f} GiB. Use a batch well under "
            f"{math.isqrt(int(available / bytes_per_pair)):,}."
        )
