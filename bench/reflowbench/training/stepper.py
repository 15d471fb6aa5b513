"""One optimiser step on a stack of seeds; on CUDA, replayed as a graph."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from reflowbench.training.frame import Tensors
from reflowbench.training.networks import Network
from reflowbench.training.protocol import Training

# CUDA allocates its work spaces in these steps, outside the capture.
EAGER_STEPS = 3
MOMENTS = ("first", "second")


class Stepper:
    """Seeds never interact: each has its own loss, and the optimisers work element by element."""

    def __init__(self, network: Network, weights: Tensors, training: Training, taken: int) -> None:
        self.network, self.weights, self.training = network, weights, training
        self.learned = {
            name: value.requires_grad_()
            for name, value in weights.items()
            if network.trainable(name)
        }
        self.rate = torch.zeros((), device=next(iter(weights.values())).device)
        self.counts = [self.rate + taken for _ in self.learned]
        # The optimiser's moments. Like the weights, they have the seeds along their first axis.
        self.state = {
            f"{moment}/{name}": torch.zeros_like(value)
            for moment in MOMENTS
            for name, value in self.learned.items()
        }

    def __call__(self, inputs: Tensor, targets: Tensor, rate: float) -> Tensor:
        """Take a step and return each seed's sum of squared errors before it."""
        self.rate.fill_(rate)
        return self._step(inputs, targets)

    def _step(self, inputs: Tensor, targets: Tensor) -> Tensor:
        parameters = list(self.learned.values())
        output = self.network.output(self.weights, inputs)
        errors = (output - targets).square().sum((1, 2))
        loss = errors.sum() / output[0].numel()
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        with torch.no_grad():
            self._update(parameters, [gradient.contiguous() for gradient in gradients])
        return errors.detach()

    def _update(self, parameters: list[Tensor], gradients: list[Tensor]) -> None:
        """By torch.optim's functions: its classes import a compiler, which takes a second."""
        first, second = ([self.state[f"{m}/{name}"] for name in self.learned] for m in MOMENTS)
        training = self.training
        shared: dict[str, Any] = {"lr": self.rate, "weight_decay": training.weight_decay}
        shared |= {"fused": True, "maximize": False}
        if training.optimiser == "sgd":
            sgd(
                parameters, gradients, [*first], momentum=0.9, dampening=0, nesterov=False, **shared
            )
            return
        shared |= {"beta1": 0.9, "beta2": training.beta2, "eps": 1e-8, "amsgrad": False}
        shared |= {"decoupled_weight_decay": training.optimiser == "adamw"}
        adam(parameters, gradients, first, second, [], self.counts, **shared)


class GraphStepper(Stepper):
    def __init__(self, network: Network, weights: Tensors, training: Training, taken: int) -> None:
        super().__init__(network, weights, training, taken)
        self.eager_steps = 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def _step(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if self.eager_steps < EAGER_STEPS:
            self.eager_steps += 1
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                losses = super()._step(inputs, targets)
            torch.cuda.current_stream().wait_stream(side)
            return losses.clone()
        if self.graph is None:
            self.inputs, self.targets = inputs.clone(), targets.clone()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.losses = super()._step(self.inputs, self.targets)
        self.inputs.copy_(inputs)
        self.targets.copy_(targets)
        self.graph.replay()
        return self.losses.clone()


def make_stepper(network: Network, weights: Tensors, training: Training, taken: int) -> Stepper:
    # A user's module may synchronise with the host, which a capture forbids.
    graphed = next(iter(weights.values())).is_cuda and isinstance(training.network, str)
    return (GraphStepper if graphed else Stepper)(network, weights, training, taken)
