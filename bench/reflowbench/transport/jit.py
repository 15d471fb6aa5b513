"""How kernels are compiled: without the GIL, and cached for as long as no source file changes."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numpy.typing import NDArray

Array = NDArray[Any]

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    shared: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(**shared, **options)(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache it where a folder is writable."""
    # numba names the cache after the function and watches only its file, not its helpers' files.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return _compile(function, cache=True)
    except RuntimeError:
        return _compile(function)


def helper[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a part of a kernel. To compile faster it gets no entry point for Python."""
    options.setdefault("fastmath", False)  # or it would be inherited from the first caller
    return _compile(function, no_cpython_wrapper=True, **options)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper for a step of an inner loop. It cannot allocate, so it counts no references."""
    return helper(function, _nrt=False, forceinline=True)


def vectorised[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that allocates nothing, and whose sums may be taken in any order."""
    return helper(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})
