"""Split rows into training, validation and held-out parts by their content, never their order."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reflowbench.errors import InputError

Keys = NDArray[np.uint64]
Rows = NDArray[np.intp]

VALIDATION = 0.1875  # of the rows that are not held out
COMMON_COPIES = 8  # this many equal rows are no accident
COMMON_SHARE = 0.05  # nor is this share of a small table
# The bits of each value's mantissa that are read, in turn, until a row differs from all others.
PRECISIONS = (3, 5, 7, 9, 12, 16, 20, 28, 36, 52)
CELLS_AT_ONCE = 1 << 22


def split_rows(
    points: NDArray[Any], heldout: float, validation: float, labels: NDArray[Any] | None = None
) -> tuple[Rows, Rows, Rows]:
    """Positions of the training, validation and held-out rows of (n, d) points, each shuffled.

    Accidental copies of a row count once and stay together. A common row, and each class in
    `labels`, lies in all parts in proportion, and every class keeps a training row.
    """
    if min(heldout, validation) < 0 or not heldout + validation < 1:
        raise InputError(
            f"The held-out and validation shares ({heldout} and {validation}) must be at least 0 "
            "and leave rows to train on."
        )
    if labels is not None and np.shape(labels) != (len(points),):
        raise InputError(f"{len(points):,} rows need as many labels; got {np.shape(labels)}.")
    if not len(points):
        return np.arange(0), np.arange(0), np.arange(0)
    classes = _class_numbers(points, labels)
    content = _mix(_content_keys(points) ^ _mix(classes))
    keys, common = _copy_keys(content), _is_common(content)

    # A unit moves as one: a copy of a common row, or any other row with all its copies.
    unit, unit_keys = pd.factorize(np.where(common, keys, content))
    member = np.empty(len(unit_keys), np.intp)
    member[unit] = np.arange(len(unit))
    position = _even_positions(unit_keys, np.where(common, content, _mix(classes))[member])
    kept = pd.Series(position).groupby(classes[member]).idxmax().to_numpy()
    position[kept] = np.inf
    held = int(heldout * len(member) + 0.5)
    cuts = np.minimum([held, held + int(validation * len(member) + 0.5)], len(member) - len(kept))
    part = np.empty(len(member), np.intp)
    part[np.argsort(position)] = np.searchsorted(cuts, np.arange(len(member)), side="right")

    order = np.argsort(keys)
    part = part[unit[order]]
    return order[part == 2], order[part == 1], order[part == 0]


def split_groups(
    sides: list[Rows], heldout: float, validation: float
) -> list[tuple[Rows, Rows, Rows]]:
    """As `split_rows`, from each row's group on each side. The rows of a group stay together."""
    keys = [_mix(groups.astype(np.uint64)) for groups in sides]
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    part_of = np.empty(len(distinct), np.intp)
    for alike in _strata(distinct, keys):
        middles = (counts[alike].cumsum() - counts[alike] / 2) / counts[alike].sum()
        part = np.searchsorted([heldout, heldout + validation], middles)
        if len(sides) > 2 and len(part) >= 3:
            # A time often has just a few replicates, and each part needs one.
            held = min(max(int((part == 0).sum()), 1), len(part) - 2)
            chosen = min(max(int((part <= 1).sum()), held + 1), len(part) - 1)
            part = np.searchsorted([held, chosen], np.arange(len(part)), side="right")
        part_of[alike] = part
    found = []
    for own in keys:
        # Group by group, so that the folds of a part are as far apart as the parts are.
        order = np.argsort(own, kind="stable")
        part = part_of[distinct.searchsorted(own[order])]
        found.append((order[part == 2], order[part == 1], order[part == 0]))
    return found


def _strata(groups: Keys, sides: list[Keys]) -> list[Rows]:
    """On a time course, the groups that occur on the same sides, where there are three or more."""
    if len(sides) <= 2:
        return [np.arange(len(groups))]
    occurs = np.column_stack([np.isin(groups, own) for own in sides])
    _, each, sizes = np.unique(occurs, axis=0, return_inverse=True, return_counts=True)
    each = np.where(sizes[each] >= 3, each, -1)
    return [np.flatnonzero(each == stratum) for stratum in np.unique(each)]


def row_keys(points: NDArray[Any]) -> Keys:
    """A pseudo-random key a row, from its content. Copies of a row get different keys."""
    return _copy_keys(_content_keys(points))


def uniform_noise(keys: Keys, width: int) -> NDArray[np.float64]:
    """(n, width) numbers in [0, 1), each decided by its row's key and its column."""
    return _mix(keys[:, None] ^ _mix(np.arange(width, dtype=np.uint64))) / 2.0**64


def count_without_copies(points: NDArray[Any]) -> int:
    """The number of rows, where a row and its accidental copies count once."""
    if not len(points):
        return 0
    content = _exact_keys(points.reshape(len(points), -1))
    common = _is_common(content)
    return int(common.sum()) + len(pd.unique(content[~common]))


def _class_numbers(points: NDArray[Any], labels: NDArray[Any] | None) -> Keys:
    if labels is None:
        return np.zeros(len(points), np.uint64)
    return np.unique(labels, return_inverse=True)[1].astype(np.uint64)


def _content_keys(points: NDArray[Any]) -> Keys:
    """Hash only as many leading digits of each row as tell it from the other rows.

    Last digits then matter to almost no row, and a changed cell to no row but its neighbours.
    """
    points = points.reshape(len(points), -1)
    group, distinct = pd.factorize(_exact_keys(points))
    member = np.empty(len(distinct), np.intp)
    member[group] = np.arange(len(group))
    keys, alike = np.zeros(len(distinct), np.uint64), np.arange(len(distinct))
    for precision in PRECISIONS:
        for columns in _growing_slices(points.shape[1], len(points)):
            digits = _leading_bits(points[member[alike], columns], precision)
            keys[alike] = _absorb(keys[alike], digits)
            alike = alike[pd.Series(keys[alike]).duplicated(keep=False).to_numpy()]
            if not len(alike):
                return keys[group]
    return keys[group]


def _exact_keys(points: NDArray[Any]) -> Keys:
    keys = np.zeros(len(points), np.uint64)
    for columns in _growing_slices(points.shape[1], len(points)):
        keys = _absorb(keys, _leading_bits(points[:, columns], 52))
    return keys


def _growing_slices(width: int, rows: int) -> Iterator[slice]:
    start = 0
    while start < width:
        # Only the last columns of a huge table are cut by its length, which may change.
        size = min(max(start // 2, 1), max(CELLS_AT_ONCE >> rows.bit_length(), 8))
        yield slice(start, start + size)
        start += size


def _leading_bits(values: NDArray[Any], precision: int) -> Keys:
    with np.errstate(over="ignore"):
        # Through float32, so that a float32 copy of the data agrees exactly.
        rounded = values.astype(np.float32 if precision < 23 else np.float64)
    bits = (rounded.astype(np.float64) + 0.0).view(np.uint64)  # -0.0 + 0.0 is 0.0
    off_round_numbers = np.uint64(0x5A827999FCEF3)
    return (bits + off_round_numbers) >> np.uint64(52 - precision)


def _absorb(keys: Keys, words: Keys) -> Keys:
    salted = _mix(words ^ _mix(np.arange(words.shape[1], dtype=np.uint64)))
    return _mix(keys + salted.sum(axis=1, dtype=np.uint64))


def _mix(words: Keys) -> Keys:
    """SplitMix64's hash, written out so that no library's upgrade changes a split."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words ^ (words >> np.uint64(31))


def _copy_keys(content: Keys) -> Keys:
    copy = pd.Series(content).groupby(content, sort=False).cumcount().to_numpy(np.uint64)
    return _mix(content ^ _mix(copy))


def _is_common(content: Keys) -> NDArray[np.bool_]:
    group = pd.factorize(content)[0]
    copies = np.bincount(group)
    whole_file_repeats = np.gcd.reduce(copies) > 1
    many = copies >= COMMON_COPIES * (2 if whole_file_repeats else 1)
    return (many | (copies > max(3, COMMON_SHARE * len(content))))[group]


def _even_positions(keys: Keys, strata: Keys) -> NDArray[np.float64]:
    """Positions in [0, 1) that space each stratum's members evenly, in the order of their keys."""
    order = np.argsort(keys)
    stratum = pd.Series(order).groupby(strata[order], sort=False)
    position = np.empty(len(keys))
    offset = uniform_noise(strata[order], 1)[:, 0]
    position[order] = (stratum.cumcount() + offset) / stratum.transform("size")
    return position
