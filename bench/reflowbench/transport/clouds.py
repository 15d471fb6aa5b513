"""Check a caller's arrays, bring them to one form, and hand results back in the caller's form."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from reflowbench.errors import InputError
from reflowbench.transport.jit import Array, kernel

Points = Any
"""A numpy array or a torch tensor; torch is never imported for the sake of the annotation."""
Shape = tuple[int, int, int]


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def to_array(x: Points, name: str) -> Array:
    """A tensor, a sparse matrix or a sequence as a numpy array."""
    if is_tensor(x):
        narrow = x.is_floating_point() and x.element_size() < 4  # numpy has no bfloat16
        return (x.float() if narrow else x).to_dense().numpy(force=True)
    if hasattr(x, "toarray"):
        return x.toarray()
    try:
        return np.asarray(x)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from None


def to_float64(x: Points, name: str) -> Array:
    """Real numbers of any kind as the one array type that the kernels are compiled for."""
    array = to_array(x, name)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    array = np.asarray(array, np.float64, order="C")
    return array if array.flags.writeable and array.flags.aligned else array.copy()


def like(result: Points, template: Points) -> Points:
    """`result` as the same kind of array as `template`, on its device."""
    if is_tensor(template):
        return sys.modules["torch"].as_tensor(result, device=template.device)
    return result


def stack_shapes(x0: Points, x1: Points, stacked: bool) -> tuple[Shape, Shape]:
    """The shapes (k, n, d) and (k, m, d) of two clouds that can be coupled."""
    shapes, axis = (tuple(x0.shape), tuple(x1.shape)), 1 if stacked else 0
    for name, shape in zip(("x0", "x1"), shapes, strict=True):
        if len(shape) <= axis or 0 in shape:
            form = "a stack of batches (k, n, ...)" if stacked else "a batch of points (n, ...)"
            raise InputError(f"{name} has shape {shape}. Pass {form}, with no empty axis.")
    others = [shape[:axis] + shape[axis + 1 :] for shape in shapes]
    if others[0] != others[1]:
        rule = "the second" if stacked else "the first, or with stacked=True the second,"
        raise InputError(
            f"x0 has shape {shapes[0]} and x1 {shapes[1]}: all axes but {rule} must agree."
        )
    k, d = shapes[0][0] if axis else 1, math.prod(shapes[0][axis + 1 :])
    return (k, shapes[0][axis], d), (k, shapes[1][axis], d)


@kernel
def _peaks(x0: Array, x1: Array) -> tuple[Array, float, float]:
    """Each problem's largest absolute coordinate, and the least and the greatest of those."""
    # Without their sign, floats are ordered as their bits are, with infinity and NaN on top.
    peaks = np.zeros(len(x0), np.int64)
    least = greatest = 0
    for p in range(len(x0)):
        for x in (x0, x1):
            bits, peak = x[p].reshape(-1).view(np.int64), peaks[p]
            for index in range(len(bits)):
                peak = max(peak, bits[index] & (2**63 - 1))
            peaks[p] = peak
        least = p if peaks[p] < peaks[least] else least
        greatest = p if peaks[p] > peaks[greatest] else greatest
    sizes = peaks.view(np.float64)
    return sizes, sizes[least], sizes[greatest]


def require_finite(stack: Array, name: str) -> None:
    finite = np.isfinite(stack).all(axis=2)
    if not finite.all():
        problem, row = np.argwhere(~finite)[0]
        place = f"row {row}" + (f" of problem {problem}" if len(stack) > 1 else "")
        raise InputError(f"{name} has a NaN or infinite value in {place}.")


@dataclass(frozen=True)
class Clouds:
    """Finite float64 stacks (k, n, d) and (k, m, d), in units where squares cannot overflow."""

    x0: Array
    x1: Array
    unit: Array  # (k,): a power of two, and 1 for all but astronomical scales
    stacked: bool

    @classmethod
    def read(cls, x0: Points, x1: Points, stacked: bool) -> "Clouds":
        x0, x1 = to_float64(x0, "x0"), to_float64(x1, "x1")
        shape0, shape1 = stack_shapes(x0, x1, stacked)
        x0, x1 = x0.reshape(shape0), x1.reshape(shape1)
        peaks, least, greatest = _peaks(x0, x1)
        unit = np.ones(len(x0))
        if not 1e-50 < least <= greatest < 1e50:
            require_finite(x0, "x0")
            require_finite(x1, "x1")
            unit = np.ldexp(0.5, np.frexp(peaks)[1])
            x0, x1 = x0 / unit[:, None, None], x1 / unit[:, None, None]
        return cls(x0, x1, unit, stacked)

    def equal_count(self) -> int:
        """The number of points a side, for couplings that use each point once."""
        n, m = self.x0.shape[1], self.x1.shape[1]
        if n != m:
            raise InputError(
                f"x0 has {n} points and x1 has {m}: a one-to-one pairing needs equal counts. "
                "sinkhorn takes unequal ones."
            )
        return n
