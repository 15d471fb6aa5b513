"""Sinkhorn's iteration in plain torch, for a whole stack at once on the tensors' own device.

It is the CPU's method with no branch on any one problem: the kernel is rebuilt, and the host told
of progress, once every few iterations.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from reflowbench.errors import InputError
from reflowbench.transport.clouds import Clouds, Points, is_tensor, stack_shapes, to_float64
from reflowbench.transport.entropic import schedule
from reflowbench.transport.entropic.coupling import Rows, Solved
from reflowbench.transport.jit import Array
from reflowbench.transport.memory import require_fit
from reflowbench.transport.outliers import SUSPECT, bulk_weights

_ITERATIONS_PER_REBUILD = 12


def _widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def _to_device(array: Array, like: Tensor) -> Tensor:
    return torch.as_tensor(array, dtype=_widest(like.device), device=like.device)


@dataclass(frozen=True)
class DeviceRows(Rows):
    rows: Tensor

    def plan(self, a: Array, double: bool) -> Tensor:
        scale = _to_device(a, self.rows) / self.rows.sum(2, dtype=_widest(self.rows.device))
        dtype = torch.float64 if double else torch.float32
        return self.rows.to(dtype, copy=True).mul_(scale[:, :, None].to(dtype))

    def entropies(self) -> Array:
        return torch.special.entr(self.rows).sum(2).cpu().numpy()

    def draw(self, uniform: Array) -> Tensor:
        cdf = self.rows.cumsum(2, dtype=_widest(self.rows.device))
        total = cdf[:, :, -1:]
        level = _to_device(uniform, cdf)[:, :, None] * total
        level = torch.minimum(level, total.nextafter(torch.zeros_like(total)))
        return torch.searchsorted(cdf, level, right=True)[:, :, 0]


def read(x0: Tensor, x1: Points, stacked: bool) -> tuple[Tensor, Tensor]:
    """Finite stacks (k, n, d) and (k, m, d) on x0's device."""
    x1 = x1.to(x0.device) if is_tensor(x1) else _to_device(to_float64(x1, "x1"), x0)
    x0, x1 = x0.to_dense(), x1.to_dense()
    if x0.is_complex() or x1.is_complex():
        raise InputError("x0 and x1 must hold real numbers.")
    shape0, shape1 = stack_shapes(x0, x1, stacked)
    if not (x0.isfinite().all() & x1.isfinite().all()):
        Clouds.read(x0, x1, stacked)  # raises, naming the row
    dtype = _widest(x0.device)
    return x0.detach().to(dtype).reshape(shape0), x1.detach().to(dtype).reshape(shape1)


def solve(
    x0: Tensor, x1: Tensor, a: Array, b: Array, settings: schedule.Settings, double: bool
) -> Solved:
    """Solve a stack, in float64 if `double` and otherwise in float32."""
    # TF32 products keep three digits, which dividing by ε would turn into another coupling.
    rounds_products = x0.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32"
    dtype = x0.dtype if double or rounds_products else torch.float32
    rows, errors, iterations = _solve(x0, x1, _to_device(a, x0), _to_device(b, x0), settings, dtype)
    return Solved(DeviceRows(rows), errors.cpu().numpy(), iterations.cpu().numpy())


def _solve(
    x0: Tensor, x1: Tensor, a: Tensor, b: Tensor, settings: schedule.Settings, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    epsilon, absolute, tolerance, max_iterations = settings
    (k, n), m = a.shape, b.shape[1]
    limit = torch.cuda.get_device_properties(x0.device).total_memory if x0.is_cuda else None
    require_fit(n, m, bytes_per_pair=4 * k * dtype.itemsize, limit=limit)
    (x, size0, bulk0), (y, size1, bulk1) = _standardise_bulk(x0, a), _standardise_bulk(x1, b)
    norms0, norms1 = x.norm(dim=2), y.norm(dim=2)
    # Autocast leaves operations with `out` alone, and every product below needs its full precision.
    rows = torch.empty(k, n, m, dtype=dtype, device=x.device)
    x, y = x.to(dtype), y.to(dtype)
    torch.bmm(x, y.mT, out=rows)
    rows.square_()
    cost_sd, with_far = (
        _column_sums(rows, u.to(dtype)).mul(v).sum(1).sqrt() for u, v in ((bulk0, bulk1), (a, b))
    )
    cost_sd = torch.where(cost_sd < schedule.EQUAL_COSTS, with_far, cost_sd)
    final = epsilon / (2 * size0 * size1) if absolute else epsilon * cost_sd
    flat = (cost_sd < schedule.EQUAL_COSTS) | (final > schedule.MAX_EPSILON)
    cost_sd, final = cost_sd.masked_fill(flat, 1), final.masked_fill(flat, schedule.MAX_EPSILON)
    reach = norms0.amax(1) * norms1.amax(1)
    unresolved = ~(torch.finfo(dtype).eps / 2 * reach <= tolerance * final)
    errors, iterations = torch.zeros_like(final), schedule.UNRESOLVED * unresolved.long()
    if unresolved.any():
        return rows, errors, iterations

    far0 = norms0.where(bulk0 < a / 2, 1).amax(1)
    far1 = norms1.where(bulk1 < b / 2, 1).amax(1)
    ordinary = schedule.FIRST_EPSILON * cost_sd
    stage = torch.maximum(final, ordinary * far0 * far1)
    potential = -y.square().sum(2).to(b.dtype) / 2
    negligible = schedule.NEGLIGIBLE * tolerance / max(n, m)
    done = 0
    while True:
        torch.bmm(x, y.mT, out=rows)
        rows /= stage.to(dtype)[:, None, None]
        rows += (potential / stage[:, None] + b.log()).to(dtype)[:, None]
        rows = rows.log_softmax(2)
        # One exact step in logarithms reaches the columns whose every entry would underflow.
        received = (rows + a.log().to(dtype)[:, :, None]).logsumexp(1)
        lift = (b.log() - received).masked_fill(b == 0, 0)
        errors = (received.to(b.dtype).exp() - b).abs().sum(1)
        active = (errors > 0.9 * tolerance) | (stage > final)  # with room for rounding
        if not active.any() or done >= max_iterations:
            return rows.exp_(), errors.masked_fill(stage > final, torch.inf), iterations
        steps = min(_ITERATIONS_PER_REBUILD, max_iterations - done)
        momentum = 2 / (1 + (schedule.CONTRACTION * stage / cost_sd).sqrt()) - 1
        momentum = momentum.clamp(0, schedule.MAX_MOMENTUM)[:, None].to(dtype)
        rows += lift.to(dtype)[:, None]
        v = _scale(rows, a.to(dtype), b.to(dtype), momentum, negligible, steps)
        potential += (lift + v.log()) * (stage * active)[:, None]
        next_stage = torch.maximum(final, stage / schedule.STAGE_RATIO)
        goal = torch.where(stage > ordinary, schedule.FAR_STAGE_TOLERANCE, schedule.STAGE_TOLERANCE)
        stage = torch.where(errors <= goal, next_stage, stage)
        iterations += steps * active
        done += steps


def _standardise_bulk(x: Tensor, mass: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`_standardise` by the weights of the bulk, and those. Only suspect clouds go to the host."""
    points, size = _standardise(x, mass)
    if points.square().sum(2).amax() <= SUSPECT:
        return points, size, mass
    unit_cube = to_float64(x / x.abs().amax((1, 2), keepdim=True).clamp_min(1e-30), "x")
    bulk = _to_device(bulk_weights(unit_cube, to_float64(mass, "mass")), x)
    return *_standardise(x, bulk), bulk


def _standardise(x: Tensor, mass: Tensor) -> tuple[Tensor, Tensor]:
    """x centred and of unit size, and the size that it had."""
    x = x - x.take_along_dim(mass.argmax(1)[:, None, None], 1)
    x = x - (mass[:, :, None] * x).sum(1, keepdim=True)
    peak = x.abs().amax((1, 2), keepdim=True).clamp_min(torch.finfo(x.dtype).tiny)
    size = (mass * (x / peak).square().sum(2)).sum(1).sqrt()[:, None, None] * peak
    return torch.where(size > 0, x / size, 0), size.flatten()


def _column_sums(matrix: Tensor, u: Tensor) -> Tensor:
    return torch.bmm(u[:, None], matrix, out=u.new_empty(len(u), 1, matrix.shape[2]))[:, 0]


def _scale(
    logits: Tensor, a: Tensor, b: Tensor, momentum: Tensor, negligible: float, steps: int
) -> Tensor:
    """The column scalings of exp(logits) after some over-relaxed steps. Overwrites `logits`."""

    def step(scaling: Tensor, sums: Tensor, mass: Tensor) -> Tensor:
        have, want = scaling * sums + negligible, mass + negligible
        extra = 1 + momentum * (want - have).abs() / torch.maximum(want, have)
        return scaling * want / have * torch.where(have < want, extra, 1 / extra)

    kernel = logits.sub_(logits.amax(2, keepdim=True)).clamp_min_(-60).exp_()
    u, v = a / kernel.sum(2), torch.ones_like(b)
    for _ in range(steps):
        v = step(v, _column_sums(kernel, u), b)
        v = v.clamp(1 / schedule.SCALING_LIMIT, schedule.SCALING_LIMIT)
        u = step(u, _column_sums(kernel.mT, v), a)
    return v
