"""One optimiser step on a stack of seeds; on CUDA, replayed as a graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from reflowbench.plugins.method import Model, Pairs
from reflowbench.training.cell import Tensors
from reflowbench.training.flow import NetworkModel
from reflowbench.training.muon import muon, suits_muon
from reflowbench.training.protocol import Training

Loss = Callable[[Model, Pairs], Tensor]
# CUDA allocates its work spaces in these steps, outside the capture.
EAGER_STEPS = 3
COMPANIONS = ("average", "first", "second")
# Each weight starts at a multiple of this many values, as a fresh allocation would.
ALIGNMENT = 64


class Arena:
    """Zeros like these tensors for each seed, in one buffer, so that one kernel updates them."""

    def __init__(self, like: Tensors, seeds: int) -> None:
        sizes = [-(-seeds * x.numel() // ALIGNMENT) * ALIGNMENT for x in like.values()]
        self.flat = next(iter(like.values())).new_zeros(sum(sizes))
        self.stacks: Tensors = {
            name: part.as_strided((seeds, *x.shape), (x.numel(), *torch.empty_like(x).stride()))
            for (name, x), part in zip(like.items(), self.flat.split(sizes), strict=True)
        }


class Group:
    """Weights of one type that one optimiser takes."""

    def __init__(self, like: Tensors, seeds: int, by_muon: bool) -> None:
        self.by_muon = by_muon
        arenas = (Arena(like, seeds) for _ in range(5))
        self.weights, self.gradients, self.average, self.first, self.second = arenas


class Stepper:
    """Seeds never interact: each has its own loss, and the optimisers take each weight alone.

    With several models, each part of a batch has the seeds on its first axis.
    """

    def __init__(
        self, models: Sequence[NetworkModel], loss: Loss, training: Training, taken: int
    ) -> None:
        self.models, self.loss, self.training = models, loss, training
        kinds: dict[tuple[torch.dtype, bool], Tensors] = {}
        for name, weight in models[0].module.named_parameters():
            if weight.requires_grad:
                by_muon = training.optimiser == "muon" and suits_muon(weight)
                kinds.setdefault((weight.dtype, by_muon), {})[name] = weight
        self.groups = [Group(like, len(models), kind[1]) for kind, like in kinds.items()]
        weights = self._stacks("weights")
        self.rate, self.blend = (self.groups[0].weights.flat.new_zeros(()).float() for _ in "ab")
        self.counts = [self.rate + taken for _ in self.groups]

        # From here on, a model's tensors are views of the stack's.
        own = [dict((*m.module.named_parameters(), *m.module.named_buffers())) for m in models]
        self.stacked: Tensors = {}
        for name in weights if len(models) == 1 else own[0]:
            values = torch.stack([tensors[name].detach() for tensors in own])
            stack = weights[name].copy_(values) if name in weights else values
            for tensors, view in zip(own, stack, strict=True):
                tensors[name].data = view
            self.stacked[f"module.{name}"] = stack.detach().requires_grad_(name in weights)
        for group in self.groups:
            group.average.flat.copy_(group.weights.flat)
        for seed, model in enumerate(models):
            model.average = {name: x[seed] for name, x in self._stacks("average").items()}
        alone = len(models) == 1
        self.leaves = [own[0][n] if alone else self.stacked[f"module.{n}"] for n in weights]
        self.gradients = [x[0] if alone else x for x in self._stacks("gradients").values()]

    def __call__(self, batch: Pairs, rate: float, blend: float) -> Tensor:
        """Take a step, move the average by `blend` towards it, and return each seed's loss."""
        self.rate.fill_(rate)
        self.blend.fill_(blend)
        return self._step(batch)

    def state(self, seed: int) -> Tensors:
        """The tensors themselves that one seed needs to go on."""
        weights = self.models[seed].module.state_dict().items()
        return {f"weights/{name}": value for name, value in weights} | {
            f"{kind}/{name}": stack[seed]
            for kind in COMPANIONS
            for name, stack in self._stacks(kind).items()
        }

    def snapshot(self, seed: int) -> Tensors:
        """One seed's averaged weights, with its buffers."""
        module, own = self.models[seed].module, self.models[seed].average
        # By identity, since a tied weight has several names.
        averaged = {id(module.get_parameter(name)): x for name, x in own.items()}
        tensors = module.state_dict(keep_vars=True).items()
        return {name: averaged.get(id(x), x).detach().clone() for name, x in tensors}

    def _stacks(self, kind: str) -> Tensors:
        return {name: x for g in self.groups for name, x in getattr(g, kind).stacks.items()}

    def _step(self, batch: Pairs) -> Tensor:
        losses = self._losses(batch)
        gradients = torch.autograd.grad(losses.sum(), self.leaves, materialize_grads=True)
        with torch.no_grad():
            torch._foreach_copy_(self.gradients, gradients)
            if self.training.clip:
                self._clip(self.training.clip)
            for group, count in zip(self.groups, self.counts, strict=True):
                self._update(group, count)
                group.average.flat.lerp_(group.weights.flat, self.blend)
        return losses.detach()

    def _losses(self, batch: Pairs) -> Tensor:
        template = self.models[0]
        if len(self.models) == 1:
            return self.loss(partial(template, condition=batch.condition), batch)[None]

        def one_seed(tensors: Tensors, *parts: Tensor) -> Tensor:
            def model(*times: Any, **named: Any) -> Tensor:
                return torch.func.functional_call(template, tensors, times, named)

            pairs = Pairs(*parts)
            return self.loss(partial(model, condition=pairs.condition), pairs)

        return torch.vmap(one_seed, randomness="different")(self.stacked, *parts_of(batch))

    def _clip(self, limit: float) -> None:
        stacks, seeds = list(self._stacks("gradients").values()), len(self.models)
        norms = torch.cat([x.reshape(seeds, -1) for x in stacks], 1).norm(dim=1)
        factors = (limit / norms).clamp_max(1)
        for stack in stacks:
            stack.movedim(0, -1).mul_(factors)

    def _update(self, group: Group, count: Tensor) -> None:
        """By torch.optim's functions: its classes import a compiler, which takes a second."""
        training, arenas = self.training, (group.weights, group.gradients, group.first)
        if group.by_muon:
            if training.weight_decay:
                group.weights.flat.mul_(1 - self.rate * training.weight_decay)
            weights, gradients, momenta = (list(arena.stacks.values()) for arena in arenas)
            muon(weights, gradients, momenta, self.rate)
            return
        weights, gradients, momenta = ([arena.flat] for arena in arenas)
        shared: dict[str, Any] = {"lr": self.rate, "weight_decay": training.weight_decay}
        shared |= {"fused": True, "maximize": False}
        if training.optimiser == "sgd":
            shared |= {"momentum": 0.9, "dampening": 0, "nesterov": False}
            sgd(weights, gradients, [*momenta], **shared)
            return
        # The usual eps of 1e-8 would stop training on data of a tiny scale.
        shared |= {"beta1": 0.9, "beta2": training.beta2, "eps": 1e-15, "amsgrad": False}
        shared |= {"decoupled_weight_decay": training.optimiser != "adam"}
        adam(weights, gradients, momenta, [group.second.flat], [], [count], **shared)


class GraphStepper(Stepper):
    """For a loss and a network that never synchronise with the host, which a capture forbids."""

    eager_steps = 0
    graph: torch.cuda.CUDAGraph | None = None

    def _step(self, batch: Pairs) -> Tensor:
        if self.eager_steps < EAGER_STEPS:
            self.eager_steps += 1
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                losses = super()._step(batch)
            torch.cuda.current_stream().wait_stream(side)
            return losses.clone()
        if self.graph is None:
            self.batch = Pairs(*map(torch.clone, parts_of(batch)))
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.losses = super()._step(self.batch)
        for fixed, part in zip(parts_of(self.batch), parts_of(batch), strict=True):
            fixed.copy_(part)
        self.graph.replay()
        return self.losses.clone()


def parts_of(pairs: Pairs) -> list[Tensor]:
    return [part for part in pairs if part is not None]
