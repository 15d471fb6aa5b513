"""What the published picture collections share: serving their bytes."""

from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.column import Column
from reflowbench.dataio.numbers import Grid, Scale
from reflowbench.dataio.packed import Packed
from reflowbench.datasets._published import Published
from reflowbench.plugins.dataset import Split

# The share of the published training pictures on which snapshots are chosen.
VALIDATION = 0.05
UNITS = "pixel values scaled to [-1, 1]"


class Labelled(NamedTuple):
    pictures: NDArray[np.uint8]
    labels: NDArray[np.uint8]


class PictureCollection(Published):  # type: ignore[misc]
    """Its published test pictures are the held-out ones. Implement `read`."""

    labels: bool = False
    mirror: bool = False

    shape: ClassVar[tuple[int, ...]]
    label_names: ClassVar[tuple[str, ...]]

    def read(self, folder: Path) -> tuple[Labelled, Labelled]:
        """The training and the test pictures, from files in or under the folder."""
        raise NotImplementedError

    def load(self) -> tuple[None, Split]:
        with self.files() as folder:
            (pictures, labels), test = self.read(folder)
        cut = len(pictures) - max(round(VALIDATION * len(pictures)), 8)
        train = Labelled(pictures[:cut], labels[:cut])
        if self.mirror:
            mirrored = np.concatenate([train.pictures, train.pictures[:, :, ::-1]])
            train = Labelled(mirrored, np.tile(train.labels, 2))
        parts = (train, test, Labelled(pictures[cut:], labels[cut:]))
        first, second, third = (Packed(x.reshape(len(x), -1), self.codec()) for x, _ in parts)
        given = (torch.from_numpy(y.astype(np.int64)) for _, y in parts)
        classes = Split(next(given), next(given), next(given)) if self.labels else None
        return None, Split(first, second, third, classes)

    def image_shape(self) -> tuple[int, ...]:
        return self.shape

    def classes(self) -> tuple[str, ...]:
        return self.label_names if self.labels else ()

    def units(self) -> str:
        return UNITS

    def codec(self) -> Codec:
        pixel = Column("pixel", Scale(0, 255, Grid(), centre=127.5, scale=127.5, low=0, high=255))
        named = ("label",) if self.labels else ()
        return Codec((pixel,), self.shape, UNITS, self.classes(), condition_names=named)

    def restore(self, x: Tensor) -> Tensor:
        return 127.5 * (self.snap(x) + 1).view(-1, *self.shape)

    def snap(self, x: Tensor) -> Tensor:
        return (127.5 * (x.clamp(-1, 1) + 1)).round() / 127.5 - 1
