"""Velocity networks as functions of stacked weights: axis 0 of every tensor is the seed.

Inside a network, points lie along the last axis, (k, features, n), which keeps the products and
broadcasts fast at d = 2.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import selu, silu

from reflowbench.training.frame import Tensors, enter, leave, remainder
from reflowbench.training.protocol import Training


class Network:
    """The base class regresses directly on the velocity, with input (x, t)."""

    preconditioned = False

    def __init__(self, dim: int, training: Training) -> None:
        self.dim = dim
        self.hidden = [training.width_for(dim)] * training.depth

    def initial(self, rng: torch.Generator) -> Tensors:
        """One seed's weights, without the seed axis."""
        raise NotImplementedError

    def output(self, weights: Tensors, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def trainable(self, name: str) -> bool:
        return True

    def examples(self, frame: Tensors, xt: Tensor, t: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and regression targets for positions and velocities (k, n, d) at t (k, 1, n)."""
        return _join(t, xt.mT), u.mT

    def velocity(self, weights: Tensors, frame: Tensors, xt: Tensor, t: Tensor) -> Tensor:
        return self.output(weights, _join(t, xt.mT)).mT.contiguous()


class Plain(Network):
    """The papers' MLP with SELU units."""

    def initial(self, rng: torch.Generator) -> Tensors:
        return _layers([self.dim + 1, *self.hidden, self.dim], rng)

    def output(self, weights: Tensors, inputs: Tensor) -> Tensor:
        return _mlp(weights, inputs, len(self.hidden), selu)


class Preconditioned(Network):
    """The Gaussian field of the frame, plus a learned gain g(t) on each axis, plus a SiLU MLP."""

    preconditioned = True
    TIME_FEATURES = 6
    BOUND = 4.0

    def initial(self, rng: torch.Generator) -> Tensors:
        weights = _layers([self.dim + self.TIME_FEATURES, *self.hidden, self.dim], rng)
        last = len(self.hidden)
        for i in range(last):
            # He's scale: at nn.Linear's, SiLU units start out almost linear and learn slowly.
            weights[f"weight{i}"] *= math.sqrt(6)
        weights[f"weight{last}"].zero_()
        weights[f"bias{last}"].zero_()
        return weights | {"gain": torch.zeros(self.dim, self.TIME_FEATURES)}

    def output(self, weights: Tensors, inputs: Tensor) -> Tensor:
        standard, features = inputs[:, : self.dim], inputs[:, self.dim :]
        gain = torch.bmm(weights["gain"], features[:, self.dim :])
        return torch.addcmul(_mlp(weights, features, len(self.hidden), silu), gain, standard)

    def examples(self, frame: Tensors, xt: Tensor, t: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        standard, gaussian = enter(frame, xt, t)
        return self._inputs(frame, standard, t), remainder(frame, u, gaussian)

    def velocity(self, weights: Tensors, frame: Tensors, xt: Tensor, t: Tensor) -> Tensor:
        standard, gaussian = enter(frame, xt, t)
        return leave(frame, self.output(weights, self._inputs(frame, standard, t)), gaussian)

    def _inputs(self, frame: Tensors, standard: Tensor, t: Tensor) -> Tensor:
        """The coordinates for the gain, then the MLP's features: position and time."""
        # An MLP extrapolates linearly, and can then throw a rare far point out to infinity.
        bounded = standard * (standard.square() + self.BOUND**2).rsqrt()
        orders = torch.arange(self.TIME_FEATURES, device=t.device)[:, None]
        time = torch.cos(math.pi * orders * t)
        return _join(time, standard, bounded * (self.BOUND * frame["emphasis"]))


class Custom(Network):
    """A user's nn.Module, built as cls(dim) and called as module(x, t) on (n, d) and (n, 1)."""

    def __init__(self, dim: int, training: Training, cls: Callable[[int], nn.Module]) -> None:
        super().__init__(dim, training)
        self.cls = cls
        self.module = self._build(0)
        self.learned = {name for name, p in self.module.named_parameters() if p.requires_grad}

    def initial(self, rng: torch.Generator) -> Tensors:
        module = self._build(rng.initial_seed())
        tensors = (*module.named_parameters(), *module.named_buffers())
        return {name: value.detach() for name, value in tensors}

    def trainable(self, name: str) -> bool:
        return name in self.learned

    def output(self, weights: Tensors, inputs: Tensor) -> Tensor:
        self.module.train(any(value.requires_grad for value in weights.values()))
        outputs = [
            torch.func.functional_call(
                self.module,
                {name: value[seed] for name, value in weights.items()},
                tuple(points.T.split([self.dim, 1], 1)),
            ).T
            for seed, points in enumerate(inputs)
        ]
        if outputs[0].shape != (self.dim, inputs.shape[2]):
            raise ValueError(f"{self.cls.__name__}.forward(x, t) must return the shape of x.")
        return torch.stack(outputs)

    def _build(self, seed: int) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self.cls(self.dim)


def make_network(dim: int, training: Training) -> Network:
    if isinstance(training.network, type):
        return Custom(dim, training, training.network)
    return {"preconditioned": Preconditioned, "plain": Plain}[training.network](dim, training)


def stack(per_seed: Sequence[Tensors], device: torch.device) -> Tensors:
    return {name: torch.stack([one[name] for one in per_seed]).to(device) for name in per_seed[0]}


def _join(time: Tensor, *positions: Tensor) -> Tensor:
    """Features (k, any, n), time last; one time may stand for all points."""
    return torch.cat([*positions, time.expand(-1, -1, positions[0].shape[2])], 1)


def _layers(sizes: Sequence[int], rng: torch.Generator) -> Tensors:
    """nn.Linear's initialisation, from an explicit generator."""
    weights = {}
    for i, (inputs, outputs) in enumerate(pairwise(sizes)):
        bound = inputs**-0.5
        weights[f"weight{i}"] = torch.empty(outputs, inputs).uniform_(-bound, bound, generator=rng)
        weights[f"bias{i}"] = torch.empty(outputs, 1).uniform_(-bound, bound, generator=rng)
    return weights


def _mlp(weights: Tensors, x: Tensor, depth: int, unit: Callable[[Tensor], Tensor]) -> Tensor:
    for i in range(depth):
        x = unit(torch.baddbmm(weights[f"bias{i}"], weights[f"weight{i}"], x))
    return torch.baddbmm(weights[f"bias{depth}"], weights[f"weight{depth}"], x)
