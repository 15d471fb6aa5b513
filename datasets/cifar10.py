import io
import pickle
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from reflowbench.datasets._collections import Labelled, PictureCollection

BATCHES = (*(f"data_batch_{i}" for i in range(1, 6)), "test_batch")
ARCHIVES = ("cifar-10-binary.tar.gz", "cifar-10-python.tar.gz")


class Cifar10(PictureCollection):  # type: ignore[misc]
    """Noise to 60,000 colour photographs of 32 × 32 pixels (Krizhevsky)."""

    shape: ClassVar[tuple[int, ...]] = (32, 32, 3)
    label_names: ClassVar[tuple[str, ...]] = (
        *("airplane", "automobile", "bird", "cat", "deer"),
        *("dog", "frog", "horse", "ship", "truck"),
    )
    address: ClassVar[str] = "https://www.cs.toronto.edu/~kriz/"
    checksums: ClassVar[Mapping[str, str]] = {ARCHIVES[0]: "c32a1d4ab5d03f1284b67883e8d87530"}

    def read(self, folder: Path) -> tuple[Labelled, Labelled]:
        found = self.find(folder, f"{BATCHES[0]}.bin", BATCHES[0], *ARCHIVES)
        if found.name in ARCHIVES:
            with tarfile.open(found) as archive:
                files = {Path(one.name).name: archive.extractfile(one) for one in archive}
                batches = {
                    Path(name).stem: _batch(name, file.read())
                    for name, file in files.items()
                    if file and Path(name).stem in BATCHES
                }
        else:
            paths = (found.with_stem(name) for name in BATCHES)
            batches = {path.stem: _batch(path.name, path.read_bytes()) for path in paths}
        *train, test = (batches[name] for name in BATCHES)
        return Labelled(*map(np.concatenate, zip(*train, strict=True))), test


def _batch(name: str, content: bytes) -> Labelled:
    if name.endswith(".bin"):
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        planes, labels = records[:, 1:], records[:, 0]
    else:
        batch = _ArraysOnly(io.BytesIO(content), encoding="bytes").load()
        planes, labels = batch[b"data"], np.array(batch[b"labels"], np.uint8)
    return Labelled(planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1).copy(), labels.copy())


class _ArraysOnly(pickle.Unpickler):
    """torchvision keeps CIFAR-10 as pickles, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        known = {
            "ndarray": np.ndarray,
            "dtype": np.dtype,
            "_reconstruct": np.empty(0).__reduce__()[0],
        }
        if not module.startswith("numpy") or name not in known:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is no array")
        return known[name]
