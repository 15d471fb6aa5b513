"""Random pictures in the published formats of MNIST and CIFAR-10."""

import gzip
import pickle
import tarfile

import numpy as np

from reflowbench.datasets.cifar10 import BATCHES
from reflowbench.datasets.mnist import FILES

RNG = np.random.default_rng(0)
DIGITS, PHOTOS = (RNG.integers(0, 256, s, dtype=np.uint8) for s in ((40, 28, 28), (40, 3, 32, 32)))
LABELS = np.arange(40, dtype=np.uint8) % 10


def write_mnist(folder):
    folder.mkdir(parents=True)
    contents = [bytes(16) + DIGITS.tobytes(), bytes(8) + LABELS.tobytes()] * 2
    for name, content in zip(FILES, contents, strict=True):
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder


def write_cifar(folder, form="binary"):
    inner = folder / "batches"
    inner.mkdir(parents=True)
    for name in BATCHES:
        if form == "python":
            batch = {b"data": PHOTOS.reshape(40, -1), b"labels": LABELS.tolist()}
            (inner / name).write_bytes(pickle.dumps(batch, 4))
        else:
            (inner / f"{name}.bin").write_bytes(np.c_[LABELS, PHOTOS.reshape(40, -1)].tobytes())
    if form != "archive":
        return folder
    (folder / "packed").mkdir()
    with tarfile.open(folder / "packed/cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(inner, "cifar-10-batches-bin")
    return folder / "packed"
