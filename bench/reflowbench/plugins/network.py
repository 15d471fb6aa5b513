"""The contract of a network plugin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from reflowbench.core.randomness import DrawPoints
from reflowbench.dataio.images import ImageShape
from reflowbench.plugins.base import Plugin
from reflowbench.plugins.method import TimeDensity

Optimiser = Literal["adamw", "adam", "sgd", "muon"]


@dataclass(frozen=True)
class Inputs:
    """What a network is built for."""

    dim: int
    conditions: int = 0
    """The width of `condition`, with classes one-hot; 0 where there is none."""
    step: bool = False
    """Whether the method also passes `step`, the length of the step that is about to be taken."""
    rows: int | None = None
    """The number of training rows; None where fresh ones never run out."""
    image_shape: Sequence[int] | None = None
    """One sample's shape as the data have it, where samples are pictures."""
    categories: Sequence[Sequence[int]] = ()
    """Where noise flows to one-hot groups: the first coordinate of each, and its size."""
    spikes: Sequence[Sequence[int]] = ()
    """Where noise flows to numbers that many rows share: each such coordinate, and how many."""

    @property
    def image(self) -> ImageShape | None:
        """The pictures' `channels`, `height` and `width`."""
        return ImageShape.of(self.image_shape)


@dataclass(frozen=True)
class Examples:
    """What a network may look at before it trains."""

    source: DrawPoints
    target: DrawPoints
    x0: Tensor
    x1: Tensor
    """With x0, the method's first pairs."""
    path_noise: float
    rng: torch.Generator
    condition: Tensor | None = None
    """That of x1, as the module gets it."""

    def of(self, coordinates: Tensor) -> "Examples":
        """The same, in some of the coordinates."""
        return replace(
            self,
            source=lambda n, rng: self.source(n, rng)[:, coordinates],
            target=lambda n, rng: self.target(n, rng)[:, coordinates],
            x0=self.x0[:, coordinates],
            x1=self.x1[:, coordinates],
        )


class Network(Plugin):
    """A velocity network, written for one seed. Implement `build`.

    Its module is called as module(x, t) on (n, d) and (n, 1) and returns (n, d). Where `inputs`
    says so, it also gets the keywords `step`, (n, 1), and `condition`, (n, conditions).
    """

    stackable: ClassVar[bool] = False
    """Whether the module works under torch.vmap and in a CUDA graph, which speeds up a GPU."""
    takes_images: ClassVar[bool] = False
    """Whether the module takes and returns pictures, (n, C, H, W), in place of (n, d)."""
    default_batch: ClassVar[int] = 256
    default_optimiser: ClassVar[Optimiser] = "adamw"
    default_time_density: ClassVar[TimeDensity] = "uniform"
    """With the two above, what it is trained with unless the study says otherwise."""
    keeps_latest: ClassVar[bool] = False
    """Whether a run prefers the latest snapshot that copies no rows to the one that scores best."""

    def build(self, inputs: Inputs) -> nn.Module:
        """A fresh module. The harness seeds torch's global generator, here and for dropout."""
        raise NotImplementedError(f"{self.name} must define build(self, inputs).")

    def fit(self, module: nn.Module, examples: Examples) -> None:
        """Set the module's buffers from the training data. A warm start keeps its teacher's."""

    def learning_rate(self, inputs: Inputs) -> float:
        """The peak rate, unless the study sets one."""
        return 1e-3

    def settings(self, inputs: Inputs) -> dict[str, object]:
        """The fields as they come out for these inputs, for the report's protocol."""
        return self.values()

    def unsuited(self, inputs: Inputs) -> str | None:
        """Why the network cannot take these inputs; the study then lists the cell as skipped."""
        return None


class Module(Network):
    """A user's nn.Module class, which is built as cls(dim) and called as module(x, t)."""

    cls: Callable[[int], nn.Module]

    def build(self, inputs: Inputs) -> nn.Module:
        return self.cls(inputs.dim)

    def learning_rate(self, inputs: Inputs) -> float:
        return 0.02 if inputs.dim <= 16 else 0.007

    def settings(self, inputs: Inputs) -> dict[str, object]:
        return {}

    def unsuited(self, inputs: Inputs) -> str | None:
        if inputs.conditions or inputs.step:
            return "a plain nn.Module takes no condition, leg or step length: write an rb.Network"
        return None
