"""Pick rows by the value of a column, and split them into training and held-out rows."""

import numpy as np
import pandas as pd

from reflowbench.errors import InputError, unknown
from reflowbench.files.table import Floats, Rows, Table, listing, to_numbers

MIN_DISTINCT_ROWS = 20


def pick(table: Table, by: str, value: object, option: str) -> Rows:
    """The rows whose `by` column holds `value`, compared as a number where it is one."""
    if by not in table.columns:
        raise unknown(f"column of {table.name} in by:", by, table.columns)
    column, text = table.columns[by], str(value).strip()
    number = float(to_numbers(np.array([text.replace(",", ".")], dtype=object), ".")[0])
    if column.dtype == object:
        matches = (column == text) | (to_numbers(column, table.decimal) == number)
    else:
        matches = column == number  # in the column's own precision, so 0.1 finds float32 0.1
    if value is None or not matches.any():
        present = [str(cell).removesuffix(".0") for cell in np.unique(column)]
        problem = f"by needs {option}" if value is None else f"no row has {by} = {text} ({option})"
        raise InputError(f"{table.name}: {problem}. {by} holds {listing(present, 30)}.")
    return np.flatnonzero(matches)


def split(name: str, matrix: Floats, heldout: float) -> tuple[Rows, Rows, int]:
    """Training rows and held-out rows, each shuffled, and the number of rows that are repeats.

    The draw depends on which rows are equal and never on their digits, so a format that rounds
    differently gets the same split.
    """
    digest = np.zeros(len(matrix), dtype=np.uint64)
    for column in matrix.T:
        digest = pd.util.hash_array(digest ^ (column + 0.0).view(np.uint64))  # -0.0 + 0.0 is 0.0
    group, distinct = pd.factorize(digest)
    count = len(distinct)
    if count < MIN_DISTINCT_ROWS:
        raise InputError(
            f"{name} has too few rows: {count} distinct, and at least {MIN_DISTINCT_ROWS} "
            "are needed."
        )
    rng = np.random.RandomState(0)  # unlike Generator's, its stream is frozen across numpy versions
    held = (rng.permutation(count) < np.clip(round(heldout * count), 2, count - 2))[group]
    order = rng.permutation(len(matrix))
    return order[~held[order]], order[held[order]], len(matrix) - count
