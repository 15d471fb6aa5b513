"""Refuse a batch that cannot fit in memory, before anything is allocated."""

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


def _available() -> float:
    return min(memory_limit(), _address_space_left())


def require_fit(n: int, m: int, *, bytes_per_pair: int = 4, limit: float | None = None) -> None:
    """Raise InputError if a matrix of n by m needs more than `limit`, by default all memory."""
    available = _available() if limit is None else limit
    if (needed := n * m * bytes_per_pair) > available:
        raise _too_large(n, m, needed, available, math.isqrt(int(available / bytes_per_pair)))


def require_points_fit(n: int, d: int) -> None:
    """The same for exact assignment, which keeps a few edges and copies of each point."""
    each, available = 4096 + 48 * d, _available()
    if n * each > available:
        raise _too_large(n, n, n * each, available, int(available / each))


def _too_large(n: int, m: int, needed: int, available: float, most: int) -> InputError:
    return InputError(
        f"Coupling {n:,} with {m:,} points needs {needed / 2**30:,.1f} GiB of memory, and "
        f"there is {available / 2**30:,.1f} GiB. Use a batch well under {most:,}."
    )
