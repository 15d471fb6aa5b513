"""Leave out the rows in which a code such as -9999 stands for a missing value."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from reflowbench.dataio.table import Rows, Table
from reflowbench.errors import InputError

_NINES = [10**digits - part for digits in range(2, 8) for part in (1, 0.1, 0.01)]
# 99 is too often a true count.
CODES = np.array([*(-code for code in _NINES), *_NINES[3:]], np.float32)
APART = 2  # a code lies this many times the range of the other values outside them
FEWEST_CELLS = 3  # fewer may be chance, and are named as far values
MOST_ROWS = 0.5


def without_codes(
    table: Table, rows: Rows, columns: Sequence[int], trusted: Collection[str]
) -> tuple[Rows, list[str]]:
    """The rows with no code in these columns, and a note. `trusted` columns, or *, have none."""
    if table.image_shape or "*" in trusted:
        return rows, []
    columns = [j for j in columns if table.names[j] not in trusted]
    with np.errstate(over="ignore"):
        ends = np.array([f.reduce(table.numbers) for f in (np.fmin, np.fmax)], np.float32)
    suspect = [columns[j] for j in np.flatnonzero(np.isin(ends[:, columns], CODES).any(axis=0))]
    coded = _coded_cells(table.values(rows, suspect)) if suspect else np.zeros((0, 0), bool)
    if coded.sum() < FEWEST_CELLS:
        return rows, []
    i, j = np.argwhere(coded)[0]
    lacking, name = coded.any(axis=1), table.names[suspect[j]]
    found = (
        f"{lacking.sum():,} of {len(rows):,} rows with a code for a missing value, as in "
        f"{table.locate(int(rows[i]))}, column {name} ({table.numbers[rows[i], suspect[j]]:g})"
    )
    keep = f"If it is a true value, set that column's kind, as in kinds='{name}=real'."
    if lacking.mean() > MOST_ROWS:
        raise InputError(
            f"{table.name} has {found}. Fill those cells, or name their columns in drop. {keep}"
        )
    return rows[~lacking], [f"{table.name}: left out {found}. {keep}"]


def _coded_cells(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Runs of nines that lie far from all else in their column, or are its only negative value."""
    with np.errstate(over="ignore", invalid="ignore"):
        nines = np.isin(values.astype(np.float32), CODES)
        others = np.isfinite(values) & ~nines
        low = values.min(axis=0, where=others, initial=np.inf)
        high = values.max(axis=0, where=others, initial=-np.inf)
        far = np.maximum(low - values, values - high) > APART * (high - low)
    return nines & others.any(axis=0) & (far | ((values < 0) & (low >= 0)))
