"""Refuse a batch whose cost matrix cannot fit, before anything is allocated."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from reflowbench.errors import InputError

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


def require_fit(n: int, m: int, *, bytes_per_pair: int = 4, limit: float | None = None) -> None:
    """Raise InputError if coupling n with m points needs more than `limit`, by default all memory.

    The default solvers hold one float32 for each pair of points.
    """
    needed, available = n * m * bytes_per_pair, memory_limit() if limit is None else limit
    if needed > available:
        raise InputError(
            f"Coupling {n:,} with {m:,} points needs {needed / 2**30:,.1f} GiB of memory, and "
            f"there is {available / 2**30:,.1f} GiB. Use a batch well under "
            f"{math.isqrt(int(available / bytes_per_pair)):,}."
        )
