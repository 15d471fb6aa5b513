"""Independent judges of pictures, and ways to spoil pictures (n, C, H, W) in [-1, 1]."""

import torch
from torch import nn
from torch.nn import functional

from reflowbench.core.randomness import seeded, stream


def classifier(pictures, labels, steps=700):
    """A small network trained on flat clothes. Without its last layer it gives 64 features."""
    with seeded(stream("classifier")):
        model = nn.Sequential(
            nn.Unflatten(1, (1, 28, 28)),
            *(nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10)),
        )
        optimiser = torch.optim.Adam(model.parameters())
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = 0.008 * (1 - step / steps)
            rows = torch.randint(len(pictures), (128,))
            optimiser.zero_grad()
            functional.cross_entropy(model(pictures[rows]), labels[rows]).backward()
            optimiser.step()
    return model.requires_grad_(False)


def mmd(ours, real):
    """Unbiased MMD² of features (n, k), under a Gaussian kernel of the real rows' median width."""
    ours, real = ours.double(), real.double()
    width = torch.pdist(real[:512]).median() ** 2

    def mean(x, y):
        kernel = (-torch.cdist(x, y).square() / width).exp()
        return (kernel.sum() - len(x)) / (len(x) * (len(x) - 1)) if x is y else kernel.mean()

    return float(mean(ours, ours) + mean(real, real) - 2 * mean(ours, real))


def noisy(pictures, sd):
    return (pictures + sd * torch.randn(pictures.shape, generator=stream("noise"))).clamp(-1, 1)


def blurred(pictures, sd):
    line = (-((torch.arange(9.0) - 4) ** 2) / (2 * sd**2)).exp()
    kernel = (line[:, None] * line / line.sum() ** 2).expand(pictures.shape[1], 1, 9, 9)
    padded = functional.pad(pictures, [4] * 4, mode="replicate")
    return functional.conv2d(padded, kernel, groups=pictures.shape[1])


def shuffled(pictures, swaps):
    """Each picture with that many pairs of its 4 × 4 blocks exchanged."""
    side, rng, each = pictures.shape[2] // 4, stream("blocks"), torch.arange(len(pictures))
    blocks = functional.unfold(pictures, side, stride=side)
    for _ in range(swaps):
        i, j = torch.rand(len(pictures), 16, generator=rng).topk(2).indices.T
        blocks[each, :, i], blocks[each, :, j] = blocks[each, :, j], blocks[each, :, i]
    return functional.fold(blocks, pictures.shape[2:], side, stride=side)
