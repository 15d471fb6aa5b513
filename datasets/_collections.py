"""What the published picture collections share: finding their files, and serving their bytes."""

from collections.abc import Mapping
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
from reflowbench.errors import InputError
from reflowbench.plugins.dataset import FiniteDataset, Split

# The share of the published training pictures on which snapshots are chosen.
VALIDATION = 0.05
UNITS = "pixel values scaled to [-1, 1]"


class Labelled(NamedTuple):
    pictures: NDArray[np.uint8]
    labels: NDArray[np.uint8]


class PictureCollection(FiniteDataset):
    """Its published test pictures are the held-out ones. Implement `read`."""

    labels: bool = False
    folder: Path | None = None
    mirror: bool = False

    shape: ClassVar[tuple[int, ...]]
    label_names: ClassVar[tuple[str, ...]]
    address: ClassVar[str]
    checksums: ClassVar[Mapping[str, str]]
    """The MD5 that the publisher gives for each file at `address`."""
    system_folder: ClassVar[Path | None] = None
    advice: ClassVar[str] = ""

    def read(self, folder: Path) -> tuple[Labelled, Labelled]:
        """The training and the test pictures, from files in or under the folder."""
        raise NotImplementedError

    def load(self) -> tuple[None, Split]:
        folder = self._folder()
        try:
            (pictures, labels), test = self.read(folder)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The files of {self.name} in {folder} are damaged: {error}"
            ) from error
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

    def find(self, folder: Path, *names: str) -> Path:
        """The first of these files that lies in the folder or up to two levels under it."""
        patterns = (f"{'*/' * depth}{name}" for depth in range(3) for name in names)
        for pattern in patterns:
            if found := sorted(path for path in folder.glob(pattern) if path.is_file()):
                if len(found) > 1:
                    raise InputError(f"Both {found[0]} and {found[1]} exist: name one's folder.")
                return found[0]
        raise InputError(f"{folder} does not hold {self.name}: it has no {' or '.join(names)}.")

    def _folder(self) -> Path:
        if self.folder:
            return self.folder
        if self.system_folder and self.system_folder.is_dir():
            return self.system_folder
        import pooch

        cache = Path(pooch.os_cache("reflowbench"), self.name)
        for name, checksum in self.checksums.items():
            try:
                pooch.retrieve(self.address + name, f"md5:{checksum}", name, cache)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{self.name} is not on this machine, and downloading {name} failed "
                    f"({type(error).__name__}). Copy {', '.join(self.checksums)} from "
                    f"{self.address} into {cache}, or name their folder: "
                    f'{self.name}(folder="...").{self.advice}'
                ) from error
        return cache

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
