"""One optimiser step on a stack of seeds; on CUDA, replayed as a graph."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reflowbench.training.frame import Tensors
from reflowbench.training.networks import Network
from reflowbench.training.protocol import Training

# CUDA allocates its work spaces and the optimiser its state in these steps, outside the capture.
EAGER_STEPS = 3


class Stepper:
    """Seeds never interact: each has its own loss, and the optimisers work element by element."""

    def __init__(self, network: Network, weights: Tensors, training: Training) -> None:
        self.network, self.weights = network, weights
        self.learned = {name: value for name, value in weights.items() if network.trainable(name)}
        parameters = [value.requires_grad_() for value in self.learned.values()]
        self.rate = torch.zeros((), device=parameters[0].device)
        self.optimiser = _optimiser(parameters, self.rate, training)

    def __call__(self, inputs: Tensor, targets: Tensor, rate: float) -> Tensor:
        """Take a step and return each seed's sum of squared errors before it."""
        self.rate.fill_(rate)
        return self._step(inputs, targets)

    def _step(self, inputs: Tensor, targets: Tensor) -> Tensor:
        for parameter in self.learned.values():
            parameter.grad = None
        output = self.network.output(self.weights, inputs)
        error = output.detach() - targets
        output.backward(error * (2 / error[0].numel()))
        self.optimiser.step()
        return error.square_().sum((1, 2))

    def state_of(self, seed: int) -> Tensors:
        return {
            f"{moment}/{name}": value[seed] if value.ndim else value
            for name, parameter in self.learned.items()
            for moment, value in self.optimiser.state[parameter].items()
        }

    def restore(self, stacked: Tensors) -> None:
        """Take back the stack of what `state_of` gave."""
        for path, value in stacked.items():
            moment, _, name = path.partition("/")
            self.optimiser.state[self.learned[name]][moment] = (
                value[0] if moment == "step" else value
            )


class GraphStepper(Stepper):
    def __init__(self, network: Network, weights: Tensors, training: Training) -> None:
        super().__init__(network, weights, training)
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


def make_stepper(network: Network, weights: Tensors, training: Training) -> Stepper:
    # A user's module may synchronise with the host, which a capture forbids.
    graphed = next(iter(weights.values())).is_cuda and isinstance(training.network, str)
    return (GraphStepper if graphed else Stepper)(network, weights, training)


def _optimiser(
    parameters: Sequence[Tensor], rate: Tensor, training: Training
) -> torch.optim.Optimizer:
    decay = training.weight_decay
    if training.optimiser == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay, fused=True)
    adam = torch.optim.AdamW if training.optimiser == "adamw" else torch.optim.Adam
    return adam(
        parameters,
        rate,
        (0.9, training.beta2),
        weight_decay=decay,
        fused=True,
        capturable=rate.is_cuda,
    )
