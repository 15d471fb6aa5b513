"""The noise with which format 2 dequantised a row: a hash of its content. Never improve it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Floats = NDArray[np.float64]
PRECISIONS = (3, 5, 7, 9, 12, 16, 20, 28, 36, 52)


def uniform_noise(rows: Floats, width: int) -> Floats:
    """(n, width) numbers in [0, 1). Copies of a row get different ones."""
    content = _content_keys(rows) ^ _mix(np.zeros(len(rows), np.uint64))
    copy = pd.Series(content).groupby(content, sort=False).cumcount().to_numpy(np.uint64)
    keys = _mix(content ^ _mix(copy))
    return _mix(keys[:, None] ^ _mix(np.arange(width, dtype=np.uint64))) / 2.0**64


def _content_keys(rows: Floats) -> Keys:
    """Of as many leading digits as tell each row from the others."""
    exact = np.zeros(len(rows), np.uint64)
    for columns in _slices(*rows.shape):
        exact = _absorb(exact, rows[:, columns], 52)
    _, member, group = np.unique(exact, return_index=True, return_inverse=True)
    keys, alike = np.zeros(len(member), np.uint64), np.arange(len(member))
    for precision in PRECISIONS:
        for columns in _slices(*rows.shape):
            keys[alike] = _absorb(keys[alike], rows[member[alike], columns], precision)
            alike = alike[pd.Series(keys[alike]).duplicated(keep=False).to_numpy()]
            if not len(alike):
                return keys[group]
    return keys[group]


def _slices(rows: int, width: int) -> Iterator[slice]:
    start = 0
    while start < width:
        size = min(max(start // 2, 1), max(1 << 22 >> rows.bit_length(), 8))
        yield slice(start, start + size)
        start += size


def _absorb(keys: Keys, values: Floats, precision: int) -> Keys:
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32 if precision < 23 else np.float64)
    bits = (rounded.astype(np.float64) + 0.0).view(np.uint64)
    words = (bits + np.uint64(0x5A827999FCEF3)) >> np.uint64(52 - precision)
    salted = _mix(words ^ _mix(np.arange(words.shape[1], dtype=np.uint64)))
    return _mix(keys + salted.sum(axis=1, dtype=np.uint64))


def _mix(words: Keys) -> Keys:
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ (words >> np.uint64(31))
