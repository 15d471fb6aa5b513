"""How kernels are compiled: without the GIL, and cached for as long as no source file changes."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it where a folder is writable."""
    # numba names the cache after the function and watches only its file, not its helpers' files.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


# The three below are for functions that only compiled code calls: from Python they would crash.
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "fastmath": False}


def helper(function: Function) -> Function:
    """Compile a part of a kernel."""
    return numba.njit(**_INTERNAL)(function)


def inline(function: Function) -> Function:
    """Compile a small step of an inner loop. It cannot allocate, so it counts no references."""
    return numba.njit(forceinline=True, _nrt=False, **_INTERNAL)(function)


def vectorised(function: Function) -> Function:
    """Compile a loop that allocates nothing and whose sums may be taken in any order."""
    return numba.njit(_nrt=False, **{**_INTERNAL, "fastmath": {"reassoc", "contract", "nsz"}})(
        function
    )
