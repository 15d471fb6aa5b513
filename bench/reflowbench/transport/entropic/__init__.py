"""Entropic optimal transport: the plan that minimises E‖x0 - x1‖² - ε H(plan)."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from reflowbench.errors import ConvergenceError, InputError
from reflowbench.transport.clouds import Clouds, Points, is_tensor, to_float64
from reflowbench.transport.eager import eager
from reflowbench.transport.entropic import cpu
from reflowbench.transport.entropic.coupling import EntropicCoupling, Solved
from reflowbench.transport.entropic.schedule import UNRESOLVED, Settings
from reflowbench.transport.jit import Array
from reflowbench.transport.outliers import in_bulk

_FLOAT32_TOLERANCE = 1e-4  # long sums of float32 cannot promise less


@eager
def sinkhorn(
    x0: Points,
    x1: Points,
    epsilon: float = 0.05,
    *,
    stacked: bool = False,
    absolute: bool = False,
    a: Points | None = None,
    b: Points | None = None,
    tolerance: float = 1e-3,
    max_iterations: int = 100_000,
) -> EntropicCoupling:
    """The converged entropic plan between x0 and x1, or a ConvergenceError that says why not.

    x0 and x1 take the forms that `assign` takes, (n, ...) or with `stacked` (k, n, ...), and their
    counts may differ. Tensors that are not on the CPU are solved on their device. No gradient
    flows through the result.

    `epsilon` is a multiple of the standard deviation of the squared distances, after their row and
    column means are removed, so shifting or scaling either cloud changes nothing. A few far points
    are left out of that deviation, though not out of the plan. With `absolute`, `epsilon` is in
    the units of the squared distances.

    `a` and `b` weigh the points, in those means too: (n,) and (m,), or (k, n) and (k, m). They are
    scaled to sum to 1 and may hold zeros. `tolerance` bounds the L1 error of each marginal.
    """
    settings = _settings(epsilon, absolute, tolerance, max_iterations)
    solve: Callable[[Array, Array, Settings, bool], Solved]
    if _on_device(x0):
        from reflowbench.transport.entropic import device

        source, target = device.read(x0, x1, stacked)
        solve = partial(device.solve, source, target)
        (k, n, _), m = source.shape, target.shape[1]
    else:
        clouds = Clouds.read(x0, x1, stacked)
        solve = partial(cpu.solve, clouds)
        (k, n, _), m = clouds.x0.shape, clouds.x1.shape[1]
    a, b = _weights(a, "a", k, n), _weights(b, "b", k, m)

    rows, errors, iterations = _in_enough_precision(partial(solve, a, b, settings), settings)
    _require_converged(errors, settings)
    template = x0.new_empty(0) if is_tensor(x0) else np.empty(0, getattr(x0, "dtype", float))
    if stacked:
        return EntropicCoupling(errors, iterations, rows, a, b, template, stacked)
    return EntropicCoupling(float(errors[0]), int(iterations[0]), rows, a, b, template, stacked)


@eager
def epsilon_unit(x0: Points, x1: Points, *, stacked: bool = False) -> float:
    """The absolute epsilon that `epsilon=1` stands for on these points; of a stack, the mean."""
    clouds, units = Clouds.read(x0, x1, stacked), []
    for source, target, unit in zip(clouds.x0, clouds.x1, clouds.unit, strict=True):
        x, y = (bulk - bulk.mean(axis=0) for bulk in (p[in_bulk(p)] for p in (source, target)))
        squares = ((x.T @ x) * (y.T @ y) if x.shape[1] < len(x) else (x @ y.T) ** 2).sum()
        units.append(2 * unit**2 * math.sqrt(max(squares, 0) / len(x) / len(y)))
    return float(np.mean(units))


def _on_device(x: Points) -> bool:
    return is_tensor(x) and x.device.type != "cpu"


def _settings(epsilon: Any, absolute: bool, tolerance: Any, max_iterations: Any) -> Settings:
    epsilon, tolerance, max_iterations = map(_plain, (epsilon, tolerance, max_iterations))
    for name, value in (("epsilon", epsilon), ("tolerance", tolerance)):
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"{name} must be a positive, finite number, not {value!r}.")
    if not (isinstance(max_iterations, Integral) and int(max_iterations) > 0):
        raise InputError(f"max_iterations must be a positive integer, not {max_iterations!r}.")
    return Settings(float(epsilon), bool(absolute), float(tolerance), int(max_iterations))


def _plain(number: Any) -> Any:
    """A Python number for a numpy scalar, or an array or tensor with no axes."""
    return number.item() if getattr(number, "ndim", None) == 0 else number


def _weights(given: Points | None, name: str, k: int, count: int) -> Array:
    """(k, count) weights, each row summing to 1."""
    if given is None:
        return np.full((k, count), 1 / count)
    weights = to_float64(given, name)
    if weights.shape not in ((count,), (k, count)):
        raise InputError(f"{name} has shape {weights.shape}, but it must weigh {count} points.")
    weights = np.ascontiguousarray(np.broadcast_to(weights, (k, count)))
    invalid = np.argwhere(~np.isfinite(weights) | (weights < 0))
    if len(invalid):
        raise InputError(f"{name} has a negative, NaN or infinite weight in row {invalid[0, 1]}.")
    if not weights.any(axis=1).all():
        raise InputError(f"{name} is all zeros: some point must have weight.")
    weights = weights / weights.max(axis=1, keepdims=True)
    return weights / weights.sum(axis=1, keepdims=True)


def _in_enough_precision(solve: Callable[[bool], Solved], settings: Settings) -> Solved:
    """The same coupling either way: in float32 where that resolves it, otherwise in float64."""
    for double in (False, True) if settings.tolerance >= _FLOAT32_TOLERANCE else (True,):
        solved = solve(double)
        if solved.iterations.min() > UNRESOLVED:
            return solved
        del solved  # before the larger matrix is allocated
    raise ConvergenceError(
        f"epsilon={settings.epsilon:g} is too small for tolerance={settings.tolerance:g} on these "
        "points: costs / epsilon are rounded by more. Raise either, remove any points that lie "
        "extremely far from the rest, or use exact assignment."
    )


def _require_converged(errors: Array, settings: Settings) -> None:
    if errors.max() <= settings.tolerance:
        return
    problem = int(errors.argmax())
    which = f" on problem {problem}" if len(errors) > 1 else ""
    state = "it was still on its way down to that epsilon"
    if np.isfinite(errors[problem]):
        state = f"its marginal error was {errors[problem]:.2g}, not {settings.tolerance:g}"
    raise ConvergenceError(
        f"Sinkhorn did not converge{which} at epsilon={settings.epsilon:g}: after "
        f"{settings.max_iterations:,} iterations {state}. "
        "Raise epsilon or max_iterations, or use exact assignment."
    )
