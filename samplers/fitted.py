from typing import Annotated

import torch
from pydantic import Field as Bounds
from torch import Tensor

from reflowbench import Sampler
from reflowbench.estimators.robust import leading_axes
from reflowbench.plugins.dataset import Field
from reflowbench.plugins.sampler import FinePaths

Time = Annotated[float, Bounds(ge=0, lt=1)]
# The first and the last time that are tried, by the number of calls.
SPANS = {
    1: [(t, t) for t in (0.0, 0.15, 0.25, 0.4, 0.6)],
    2: [(0.0, 0.35), (0.0, 0.6), (0.2, 0.6), (0.3, 0.7), (0.45, 0.8)],
    4: [(0.0, 0.5), (0.0, 0.8), (0.15, 0.85)],
    8: [(0.0, 0.9)],
}
PATHS_AN_AXIS = 4
MOST_WIDENING = 3.0


class Fitted(Sampler):
    """Each point is a combination of x0 and the earlier slopes, fitted to the flow's own paths.

    The calls lie evenly from `first` to `last`. Even the first is at a fitted guess, so none is
    spent where the flow is still linear. Each leading axis of the samples has its own weights,
    and all other directions share theirs. They are found by least squares, one point at a time.
    """

    first: Time = 0.0
    last: Time = 0.7
    by_axis: bool = True
    """Without it, all directions share their weights, and the samples are not widened."""

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise ValueError("first must not be later than last.")

    def variants(self, nfe: int) -> list[Sampler]:
        spans = (Fitted(first=first, last=last) for first, last in SPANS.get(nfe, ()))
        # A nearly straight flow does best with an early second look, and few weights.
        return [*spans, *[Fitted(last=0.2, by_axis=False)] * (nfe == 2)]

    def fit(self, velocity: Field, paths: FinePaths, nfe: int) -> dict[str, Tensor]:
        x0, x1 = paths.states[0], paths.states[-1]
        count = max(min(len(x1) // PATHS_AN_AXIS, x1.shape[1]), 1)
        axes = leading_axes(x1 - x1.mean(0), count)[1] if self.by_axis else x1.T[:, :0]
        known, wanted = torch.tensor(paths.times), torch.linspace(self.first, self.last, nfe)
        nodes = (known[:-1] - wanted[:, None]).abs().argmin(1).unique().tolist()
        fitted, terms = {"axes": axes, "times": known[nodes]}, [_split(x0, axes)]
        for i, node in enumerate([*nodes, -1]):
            target, widen = _split(paths.states[node], axes), self.by_axis and node == -1
            fitted[f"weights{i}"] = _regress(terms, target, axes.shape[1], widen)
            if node >= 0:
                point = _combine(terms, fitted[f"weights{i}"], axes)
                terms.append(_split(velocity(point, paths.times[node]), axes))
        return fitted

    def sample(self, velocity: Field, x0: Tensor, nfe: int, fitted: dict[str, Tensor]) -> Tensor:
        axes = fitted["axes"]
        terms = [_split(x0, axes)]
        for i, t in enumerate(fitted["times"].tolist()):
            terms.append(_split(velocity(_combine(terms, fitted[f"weights{i}"], axes), t), axes))
        return _combine(terms, fitted[f"weights{len(terms) - 1}"], axes)


def _split(x: Tensor, axes: Tensor) -> Tensor:
    """(n, d) -> (n, k + d): the coordinates on the axes, then whatever they leave."""
    leading = x @ axes
    if axes.shape[1] == len(axes):
        return leading
    return torch.cat([leading, torch.addmm(x, leading, axes.T, alpha=-1)], 1)


def _combine(terms: list[Tensor], weights: Tensor, axes: Tensor) -> Tensor:
    """`weights` has the offset, and then a row for each term."""
    total, count = weights[0], axes.shape[1]
    for term, weight in zip(terms, weights[1:], strict=True):
        total = torch.addcmul(total, term, weight)
    leading = total[:, :count] @ axes.T
    return leading if count == len(axes) else leading + total[:, count:]


def _regress(terms: list[Tensor], target: Tensor, count: int, widen: bool) -> Tensor:
    """The weights of each coordinate. Those after the first `count` are fitted as one."""
    table = torch.stack([*terms, target]).permute(2, 0, 1).double()
    means = table.mean(2, keepdim=True)
    moments = (table - means) @ (table - means).mT
    moments[count:] = moments[count:].mean(0)
    gram, cross, spread = moments[:, :-1, :-1], moments[:, :-1, -1:], moments[:, -1:, -1:]
    ridge = 1e-7 * gram.diagonal(dim1=1, dim2=2) + 1e-12 * gram.amax() + 1e-30
    weights = torch.linalg.solve(gram + ridge.diag_embed(), cross)
    if widen:
        # A regression shrinks towards the mean, and samples must have the flow's whole spread.
        explained = (weights.mT @ cross).clamp_min(1e-30)
        weights = weights * (spread / explained).sqrt().clamp_max(MOST_WIDENING)
    offset = means[:, -1:] - weights.mT @ means[:, :-1]
    return torch.cat([offset, weights], 1)[..., 0].T.to(target).contiguous()
