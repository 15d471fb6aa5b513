import math
from itertools import pairwise
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import silu

from reflowbench import Inputs, Network
from reflowbench.core.precision import autocast
from reflowbench.networks._layers import zeroed
from reflowbench.networks._leading_fit import LeadingFit
from reflowbench.plugins.network import Examples, Optimiser

RANK, COSINES = 64, 8
# Levels halve the picture until no side is longer than this.
COARSEST = 8


class Unet(Network):
    """For pictures: the flow of a Gaussian fit, corrected by a small U-Net.

    Squares of `patch` pixels are folded into channels first. Each level has `depth` residual
    blocks each way; the finest has `width` channels, and the others twice as many.
    """

    width: PositiveInt = 32
    depth: PositiveInt = 1
    patch: PositiveInt = 2
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    takes_images: ClassVar[bool] = True
    default_batch: ClassVar[int] = 32
    default_optimiser: ClassVar[Optimiser] = "muon"

    def learning_rate(self, inputs: Inputs) -> float:
        return 0.012 * min(32 / self.width, 1)

    def build(self, inputs: Inputs) -> nn.Module:
        return _Corrected(self, inputs)

    def fit(self, module: nn.Module, examples: Examples) -> None:
        assert isinstance(module, _Corrected)
        module.gaussian.fit(examples)


class _Corrected(nn.Module):
    """The U-Net sees x and the fit's guess at the target, and is steered by the leading axes.

    It returns a shift and a gain for each pixel: a flat background needs its noise taken out
    exactly, which only a product can do.
    """

    frequencies: Tensor

    def __init__(self, network: Unet, inputs: Inputs) -> None:
        super().__init__()
        assert inputs.image
        self.image, rank, steering = inputs.image, min(RANK, inputs.dim // 2), 4 * network.width
        self.register_buffer("frequencies", math.pi * torch.arange(COSINES), persistent=False)
        self.gaussian = LeadingFit(inputs.dim, rank)
        self.first = nn.Linear(rank + COSINES + 1 + inputs.conditions, steering)
        self.second = nn.Linear(steering, steering)
        # The blocks' gains multiply, so a rare point that doubled this would be thrown to infinity.
        self.bound: nn.Module = nn.RMSNorm(steering)
        nn.init.constant_(self.bound.weight, steering**-0.5)
        self.body = _Body(network, 2 * self.image.channels, self.image.height, self.image.width)
        self.along_axes = zeroed(nn.Linear(steering, rank))
        self.by_step = zeroed(nn.Linear(COSINES, steering, bias=False)) if inputs.step else None

    def forward(
        self, x: Tensor, t: Tensor, step: Tensor | None = None, condition: Tensor | None = None
    ) -> Tensor:
        gaussian, image = self.gaussian, self.image
        x = image.flatten(x)
        fit = gaussian(x, t, step)
        spread = (gaussian.moments[2] @ gaussian.shares).sqrt()
        guess = (torch.addcmul(x, 1 - t, fit.velocity) - gaussian.means[1].mean()) / spread
        emphasis = (gaussian.reach[:-1] / gaussian.reach.max()).sqrt()
        given = [fit.leading * emphasis, (t * self.frequencies).cos(), (1.01 - t).log() / 2]
        steering = self.first(torch.cat(given if condition is None else [*given, condition], 1))
        if step is not None and self.by_step:
            steering = steering + self.by_step((step * (self.frequencies / 4 + 0.5)).sin())
        steering = self.bound(silu(steering + self.second(silu(steering))))
        with autocast(x.device):
            pictures = torch.cat([image.unflatten(fit.standard), image.unflatten(guess)], 1)
            shift, gain = map(image.flatten, self.body(pictures, steering).float().chunk(2, 1))
        correction = torch.addcmul(shift, gain, fit.rest)
        velocity = torch.addcmul(fit.velocity, correction, fit.scale[:, -1:])
        along_axes = self.along_axes(steering) * fit.scale[:, :-1]
        return image.unflatten(torch.addmm(velocity, along_axes, gaussian.axes.T))


class _Body(nn.Module):
    """(n, channels, height, width) in and out."""

    def __init__(self, network: Unet, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.patch, self.size = network.patch, (height, width)
        halvings = max(math.ceil(math.log2(max(self.size) / self.patch / COARSEST)), 1)
        self.padding = [-side % (self.patch * 2**halvings) for side in self.size]
        widths = [network.width, *[2 * network.width] * halvings]
        folded = channels * self.patch**2

        def blocks(width: int) -> nn.ModuleList:
            return nn.ModuleList(_Block(width, network) for _ in range(network.depth))

        self.entry = nn.Conv2d(folded, widths[0], 3, padding=1)
        grid = [
            (side + pad) // self.patch for side, pad in zip(self.size, self.padding, strict=True)
        ]
        self.position = nn.Parameter(torch.zeros(1, *grid, widths[0]))
        self.before, self.after = (nn.ModuleList(map(blocks, widths[:-1])) for _ in range(2))
        self.middle = blocks(widths[-1])
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, 2) for fine, coarse in steps)
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in steps)
        self.exit = zeroed(nn.Conv2d(widths[0], folded, 3, padding=1))

    def forward(self, pictures: Tensor, steering: Tensor) -> Tensor:
        def through(blocks: nn.Module, hidden: Tensor) -> Tensor:
            for block in blocks.children():
                hidden = block(hidden, steering)
            return hidden

        padded = functional.pad(pictures, (0, self.padding[1], 0, self.padding[0]))
        folded = functional.pixel_unshuffle(padded, self.patch)
        hidden = self.entry(folded.contiguous(memory_format=torch.channels_last))
        hidden, skips = hidden + self.position.permute(0, 3, 1, 2).to(hidden), []
        for blocks, down in zip(self.before, self.down, strict=True):
            skips.append(through(blocks, hidden))
            hidden = down(skips[-1])
        hidden = through(self.middle, hidden)
        for blocks, up in zip(reversed(self.after), reversed(self.up), strict=True):
            hidden = through(blocks, up(hidden) + skips.pop())
        unfolded = functional.pixel_shuffle(self.exit(hidden), self.patch)
        return unfolded[..., : self.size[0], : self.size[1]]


class _Block(nn.Module):
    def __init__(self, width: int, network: Unet) -> None:
        super().__init__()
        self.dropout = network.dropout
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.film = zeroed(nn.Linear(4 * network.width, 2 * width))

    def forward(self, hidden: Tensor, steering: Tensor) -> Tensor:
        gain, shift = self.film(steering)[..., None, None].chunk(2, 1)
        units = silu(torch.addcmul(shift, self.first(silu(hidden)), 1 + gain))
        return hidden + self.second(functional.dropout(units, self.dropout, self.training))
