"""Named random streams, and the draws that several layers share."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

DrawPoints = Callable[[int, torch.Generator], Tensor]


def stream(*name: int | str, device: torch.device | str = "cpu") -> torch.Generator:
    """The generator for a name such as (seed, purpose, stage, block).

    A stream depends on its name alone, so methods see the same draws and a run can resume anywhere.
    """
    digest = hashlib.sha256(repr(name).encode()).digest()
    return torch.Generator(device).manual_seed(int.from_bytes(digest[:7]))


@contextmanager
def seeded(rng: torch.Generator, device: torch.device | None = None) -> Iterator[None]:
    """Make torch's global generators follow a stream, for modules that take no generator."""
    on_gpu = device is not None and device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(rng.initial_seed())
        if on_gpu:
            torch.cuda.manual_seed(rng.initial_seed())
        yield


def draw_rows(points: Tensor, n: int, rng: torch.Generator) -> Tensor:
    """n rows in random order; a row repeats only after all have been used, as in epochs."""
    chooser = np.random.default_rng(int(torch.randint(2**62, (), generator=rng, device=rng.device)))
    epochs, rest = divmod(n, len(points))
    parts = [chooser.permutation(len(points)) for _ in range(epochs)]
    parts.append(chooser.choice(len(points), rest, replace=False))
    return points.index_select(0, torch.from_numpy(np.concatenate(parts)).to(points.device))


def random_rotation(dim: int, rng: torch.Generator) -> Tensor:
    """A uniformly random orthogonal matrix, in float64."""
    q, r = torch.linalg.qr(torch.randn(dim, dim, generator=rng, dtype=torch.float64))
    return q * r.diagonal().sign()
