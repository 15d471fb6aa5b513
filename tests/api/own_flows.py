"""Exact fields of the independent coupling between Gaussians, in place of users' models."""

import math
from types import SimpleNamespace

import torch

from reflowbench.core.randomness import stream


def field(x, t, mean, sd):
    return mean + (t * sd**2 - (1 - t)) / ((1 - t) ** 2 + (t * sd) ** 2) * (x - t * mean)


def gaussians(*shape, rows=100_000):
    """N(0, I) -> N(1, sd²). The flow takes x to 1 + sd x."""
    sd = torch.linspace(0.5, 2, math.prod(shape)).view(shape)
    x0, noise = torch.randn(2, rows, *shape, generator=stream(0))
    return lambda x, t: field(x, t, 1, sd), x0, 1 + sd * noise, sd


def conditional_gaussian(kind, rows=20_000):
    """The mean is set by labels that are no indices, or by vectors with two axes."""
    rng, sd = stream(1), torch.tensor([1, 0.1])
    x0, noise = torch.randn(2, rows, 2, generator=rng)
    if kind == "labels":
        condition, square = torch.tensor([-2, 0, 2])[torch.arange(rows) * 3 // rows], 8 / 3
    else:
        condition, square = 2 * torch.randn(rows, 1, 2, generator=rng), 4

    def mean(given):
        assert (given.dtype, given.shape[1:]) == (condition.dtype, condition.shape[1:])
        return given.reshape(len(given), -1)

    return SimpleNamespace(
        velocity=lambda x, t, given: field(x, t, mean(given), sd),
        source=x0,
        target=mean(condition) + sd * noise,
        condition=condition,
        ends=mean(condition) + sd * x0,
        mean=mean(condition),
        cost=2 * square + 0.9**2,
    )
