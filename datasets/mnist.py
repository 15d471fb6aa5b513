import gzip
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import numpy as np

from reflowbench.datasets._collections import Labelled, PictureCollection
from reflowbench.errors import InputError

FILES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]
# SHA-256 of the unpacked training pictures. Both collections give their files the same names.
FASHION_DIGEST = "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"


class Mnist(PictureCollection):  # type: ignore[misc]
    """Noise to 70,000 handwritten digits of 28 × 28 pixels (LeCun, Cortes and Burges)."""

    shape: ClassVar[tuple[int, ...]] = (28, 28)
    label_names: ClassVar[tuple[str, ...]] = tuple("0123456789")
    address: ClassVar[str] = "https://ossci-datasets.s3.amazonaws.com/mnist/"
    checksums: ClassVar[Mapping[str, str]] = {
        f"{FILES[0]}.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        f"{FILES[1]}.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        f"{FILES[2]}.gz": "9fb629c4189551a2d022fa330f9573f3",
        f"{FILES[3]}.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    }

    def read(self, folder: Path) -> tuple[Labelled, Labelled]:
        paths = [self.find(folder, name, f"{name}.gz") for name in FILES]
        files = [gzip.decompress(p.read_bytes()) if p.suffix else p.read_bytes() for p in paths]
        self.require_identity(hashlib.sha256(files[0]).hexdigest() == FASHION_DIGEST, paths[0])
        return self._labelled(*files[:2]), self._labelled(*files[2:])

    def require_identity(self, is_fashion: bool, path: Path) -> None:
        if is_fashion:
            raise InputError(f"{path} is Fashion-MNIST's: use the data set fashion_mnist.")

    def _labelled(self, pictures: bytes, labels: bytes) -> Labelled:
        classes = np.frombuffer(labels, np.uint8, offset=8)
        pixels = np.frombuffer(pictures, np.uint8, offset=16)
        return Labelled(pixels.reshape(len(classes), *self.shape), classes)


class FashionMnist(Mnist):
    """Noise to 70,000 pictures of clothes, of 28 × 28 pixels (Xiao, Rasul and Vollgraf)."""

    label_names: ClassVar[tuple[str, ...]] = (
        *("top", "trouser", "pullover", "dress", "coat"),
        *("sandal", "shirt", "sneaker", "bag", "boot"),
    )
    address: ClassVar[str] = (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
    )
    checksums: ClassVar[Mapping[str, str]] = {
        f"{FILES[0]}.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        f"{FILES[1]}.gz": "25c81989df183df01b3e8a0aad5dffbe",
        f"{FILES[2]}.gz": "bef4ecab320f06d8554ea6380940ec79",
        f"{FILES[3]}.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }
    system_folder: ClassVar[Path | None] = Path("/usr/share/datasets/fashion-mnist")
    advice: ClassVar[str] = " On Debian or Ubuntu, install dataset-fashion-mnist."

    def require_identity(self, is_fashion: bool, path: Path) -> None:
        if not is_fashion:
            raise InputError(
                f"{path} does not hold the published Fashion-MNIST: its checksum differs. "
                "Other pictures in this format can be read by mnist(folder=...)."
            )
