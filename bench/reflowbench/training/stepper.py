"""One optimiser step on a stack of seeds; on CUDA, replayed as a graph."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from operator import not_
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from reflowbench.plugins.method import Model, Pairs
from reflowbench.training.flow import NetworkModel
from reflowbench.training.muon import muon, suits_muon
from reflowbench.training.protocol import Training
from reflowbench.training.state import Tensors

Loss = Callable[[Model, Pairs], Tensor]
# CUDA allocates its work spaces in these steps, outside the capture.
EAGER_STEPS = 3
COMPANIONS = ("average", "first", "second")


class Stepper:
    """Seeds never interact: each has its own loss, and the optimisers take each weight alone."""

    def __init__(
        self, models: Sequence[NetworkModel], loss: Loss, training: Training, taken: int
    ) -> None:
        self.models, self.loss, self.training = models, loss, training
        self.names = [name for name, p in models[0].module.named_parameters() if p.requires_grad]
        self.weights: list[Tensor] = [
            model.module.get_parameter(name) for model in models for name in self.names
        ]
        self.average = [weight.detach().clone() for weight in self.weights]
        averages = iter(self.average)
        for model in models:
            model.average = {name: next(averages) for name in self.names}
        self.first, self.second = ([*map(torch.zeros_like, self.average)] for _ in range(2))
        self.rate, self.blend = (self.weights[0].new_zeros(()) for _ in range(2))
        self.counts = [self.rate + taken for _ in self.weights]
        self.by_muon = [training.optimiser == "muon" and suits_muon(w) for w in self.weights]

    def __call__(self, batches: Sequence[Pairs], rate: float, blend: float) -> Tensor:
        """Take a step, move the average by `blend` towards it, and return each seed's loss."""
        self.rate.fill_(rate)
        self.blend.fill_(blend)
        return self._step(batches)

    def state(self, seed: int) -> Tensors:
        """The tensors themselves that one seed needs to go on."""
        own = slice(seed * len(self.names), (seed + 1) * len(self.names))
        weights = self.models[seed].module.state_dict().items()
        return {f"weights/{name}": value for name, value in weights} | {
            f"{kind}/{name}": value
            for kind in COMPANIONS
            for name, value in zip(self.names, getattr(self, kind)[own], strict=True)
        }

    def snapshot(self, seed: int) -> Tensors:
        """One seed's averaged weights, with its buffers."""
        module, own = self.models[seed].module, self.models[seed].average
        # By identity, since a tied weight has several names.
        averaged = {id(module.get_parameter(name)): x for name, x in own.items()}
        tensors = module.state_dict(keep_vars=True).items()
        return {name: averaged.get(id(x), x).detach().clone() for name, x in tensors}

    def _step(self, batches: Sequence[Pairs]) -> Tensor:
        losses = self._losses(batches)
        gradients = torch.autograd.grad(losses.sum(), self.weights, materialize_grads=True)
        with torch.no_grad():
            self._update(self._clipped([*map(_laid_out_like, self.weights, gradients)]))
            torch._foreach_lerp_(self.average, self.weights, [self.blend] * len(self.weights))
        return losses.detach()

    def _losses(self, batches: Sequence[Pairs]) -> Tensor:
        template = self.models[0]
        if len(batches) == 1:
            return self.loss(partial(template, condition=batches[0].condition), batches[0])[None]

        def one_seed(tensors: Tensors, *batch: Tensor) -> Tensor:
            def model(*times: Any, **named: Any) -> Tensor:
                return torch.func.functional_call(template, tensors, times, named)

            pairs = Pairs(*batch)
            return self.loss(partial(model, condition=pairs.condition), pairs)

        own = [dict((*m.named_parameters(), *m.named_buffers())) for m in self.models]
        stacked = {name: torch.stack([tensors[name] for tensors in own]) for name in own[0]}
        parts = [torch.stack(part) for part in zip(*batches, strict=True) if part[0] is not None]
        return torch.vmap(one_seed, randomness="different")(stacked, *parts)

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        if not (limit := self.training.clip):
            return gradients
        norms = torch.stack(torch._foreach_norm(gradients)).view(len(self.models), -1).norm(dim=1)
        factors = (limit / norms).clamp_max(1).repeat_interleave(len(self.names))
        return list(torch._foreach_mul(gradients, factors.unbind()))

    def _update(self, gradients: list[Tensor]) -> None:
        """By torch.optim's functions: its classes import a compiler, which takes a second."""
        training, weights = self.training, self.weights
        shared: dict[str, Any] = {"lr": self.rate, "weight_decay": training.weight_decay}
        shared |= {"fused": True, "maximize": False}
        if training.optimiser == "sgd":
            shared |= {"momentum": 0.9, "dampening": 0, "nesterov": False}
            sgd(weights, gradients, [*self.first], **shared)
            return
        # The usual eps of 1e-8 would stop training on data of a tiny scale.
        shared |= {"beta1": 0.9, "beta2": training.beta2, "eps": 1e-15, "amsgrad": False}
        shared |= {"decoupled_weight_decay": training.optimiser != "adam"}
        everything = (weights, gradients, self.first, self.second, self.counts)
        *own, counts = (list(compress(x, map(not_, self.by_muon))) for x in everything)
        if counts:
            adam(own[0], own[1], own[2], own[3], [], counts, **shared)
        if any(self.by_muon):
            matrices, slopes, momenta = (list(compress(x, self.by_muon)) for x in everything[:3])
            if training.weight_decay:
                torch._foreach_mul_(matrices, 1 - self.rate * training.weight_decay)
            muon(matrices, slopes, momenta, self.rate)


class GraphStepper(Stepper):
    """For a loss and a network that never synchronise with the host, which a capture forbids."""

    eager_steps = 0
    graph: torch.cuda.CUDAGraph | None = None

    def _step(self, batches: Sequence[Pairs]) -> Tensor:
        if self.eager_steps < EAGER_STEPS:
            self.eager_steps += 1
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                losses = super()._step(batches)
            torch.cuda.current_stream().wait_stream(side)
            return losses.clone()
        if self.graph is None:
            self.batches = [Pairs(*map(torch.clone, _tensors([batch]))) for batch in batches]
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.losses = super()._step(self.batches)
        torch._foreach_copy_(_tensors(self.batches), _tensors(batches))
        self.graph.replay()
        return self.losses.clone()


def _laid_out_like(weight: Tensor, gradient: Tensor) -> Tensor:
    """A fused optimiser walks both through memory, whatever their strides."""
    same = gradient.stride() == weight.stride()
    return gradient if same else torch.empty_like(weight).copy_(gradient)


def _tensors(batches: Sequence[Pairs]) -> list[Tensor]:
    return [part for batch in batches for part in batch if part is not None]
