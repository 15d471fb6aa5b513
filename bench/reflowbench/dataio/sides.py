"""The rows of the target and of the source, and their split."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reflowbench.dataio.rows import pick
from reflowbench.dataio.splitting import VALIDATION, count_without_copies, split_groups, split_rows
from reflowbench.dataio.table import Rows, Table
from reflowbench.errors import InputError

ROLES = ("target", "source")
MIN_ROWS = 50
MIN_PART_ROWS = 8


@dataclass(frozen=True, eq=False)
class Side:
    table: Table
    rows: Rows
    name: str

    def keeping(self, rows: Rows, why: str, notes: list[str]) -> "Side":
        if len(rows) < len(self.rows):
            gone = np.setdiff1d(self.rows, rows)
            first = self.table.locate(int(gone[0]))
            notes.append(f"{self.name}: left out {len(gone):,} row(s) {why}, from {first}.")
        return replace(self, rows=rows)


def pick_sides(
    tables: list[tuple[Table, Rows]], by: str | None, values: tuple[object, object]
) -> list[Side]:
    """The target and, if there is one, the source."""
    if by is None and any(value is not None for value in values):
        raise InputError("target-value and source-value need by, the column that holds them.")
    one_file = len(tables) == 1
    if one_file and values[1] is not None:
        tables = tables * 2
    sides = []
    for role, (table, rows), value in zip(ROLES, tables, values, strict=False):
        # Of two files, `by` may pick rows in just one.
        if by is None or (value is None and not one_file and values != (None, None)):
            sides.append(Side(table, rows, table.name))
        else:
            rows = pick(table, rows, by, value, f"{role}-value")
            sides.append(Side(table, rows, f"{table.name} where {by} = {value}"))
    if one_file and len(sides) == 2 and np.array_equal(sides[0].rows, sides[1].rows):
        raise InputError(
            f"target-value and source-value pick the same rows of {tables[0][0].name}."
        )
    return sides


def split_sides(
    sides: list[Side],
    contents: list[NDArray[Any]],
    classes: NDArray[Any] | None,
    group: str | None,
    heldout: float,
) -> list[tuple[Rows, Rows, Rows]]:
    """For each side, the positions in its rows of the training, validation and held-out ones."""
    validation = round(VALIDATION * (1 - heldout), 9)
    needed = max(MIN_ROWS, math.ceil((MIN_PART_ROWS - 0.5) / min(heldout, validation)))
    for side, content in zip(sides, contents, strict=True):
        enough = count_without_copies(content[: 64 * needed]) >= 2 * needed
        if not enough and (count := count_without_copies(content)) < needed:
            copies = " without copies" if count < len(content) else ""
            raise InputError(
                f"{side.name} has too few rows: {count:,}{copies}, and at least {needed:,} are "
                f"needed. {transposed_hint(side.table)}".strip()
            )
    parts = [
        split_rows(content, heldout, validation, labels)
        for content, labels in zip_longest(contents, [classes])
    ]
    problem = "for so many classes: merge the rare ones"
    if group:
        problem = (
            f"in some part, as rows with the same {group} stay together. If that is no ID, name it "
            "in columns and not in group"
        )
        # A group stays in one part on every side.
        grouped = [i for i, side in enumerate(sides) if not i or side.table.has(group)]
        groups = _groups([sides[i] for i in grouped], [parts[i] for i in grouped], group)
        for i, own in zip(grouped, split_groups(groups, heldout, validation), strict=True):
            shuffled = np.concatenate(parts[i])
            parts[i] = shuffled[own[0]], shuffled[own[1]], shuffled[own[2]]
    for side, own in zip(sides, parts, strict=True):
        if min(map(len, own)) < MIN_PART_ROWS:
            raise InputError(f"{side.name} has too few rows {problem}.")
    return parts


def transposed_hint(table: Table) -> str:
    if table.image_shape or len(table.names) <= max(len(table), MIN_ROWS):
        return ""
    return (
        f"{table.name} has more columns ({len(table.names):,}) than rows ({len(table):,}). If its "
        "samples are the columns, set transpose."
    )


def _groups(sides: list[Side], parts: list[tuple[Rows, Rows, Rows]], group: str) -> list[Rows]:
    """Each row's group, in the order of `parts`. A row with no ID is a group of its own."""
    cells = []
    for side, own in zip(sides, parts, strict=True):
        holder, columns = side.table.find([group], "group")
        cells.append(holder.text(columns[0], side.rows[np.concatenate(own)]))
    joined = np.concatenate(cells)
    numbers = np.where(
        joined == "", -1 - np.arange(len(joined)), pd.factorize(joined, sort=True)[0]
    )
    return np.split(numbers, np.cumsum([len(own) for own in cells[:-1]]))
