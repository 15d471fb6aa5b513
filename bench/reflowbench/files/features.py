"""Choose the columns to train on, the same for source and target, and check their cells."""

import numpy as np

from reflowbench.errors import InputError, unknown
from reflowbench.files import suspects
from reflowbench.files.table import Floats, Rows, Table, listing, to_numbers

AUTOMATIC = "*"  # in `columns`: whatever is chosen without the option


def features(
    sides: list[tuple[Table, Rows]], columns: str | None, drop: str | None, by: str | None
) -> tuple[list[Floats], list[str], list[str]]:
    """One (n, d) matrix a side, target first; the d names; and notes on what was left out."""
    tables = [table for table, _ in sides]
    wanted, dropped = _names(columns) or [AUTOMATIC], _names(drop)
    _check(tables, wanted, dropped, by)
    chosen: list[list[str]] = []
    notes = []
    for table in tables:
        if not chosen or table is not tables[0]:
            names, left_out = _choose(table, wanted, {*dropped, by})
            notes += left_out
        chosen.append(names)
    if len(tables) == 2:
        if set(chosen[0]) == set(chosen[1]):
            chosen[1] = chosen[0]
        elif len(chosen[0]) == len(chosen[1]) and not all(table.named for table in tables):
            notes.append("Matched the source's columns to the target's by position.")
        else:
            raise _disagreement(tables, chosen, notes)
    matrices = [_matrix(*side, names) for side, names in zip(sides, chosen, strict=True)]

    names = chosen[0]
    if AUTOMATIC in wanted and not tables[0].image_shape:
        lone, discrete = suspects.discrete_columns(matrices, names)
        if lone is not None and lone not in wanted:
            reason = "a few whole numbers, unlike the other columns: a label or a time point"
            notes.append(_left_out(tables[0], lone, reason))
            matrices = [np.delete(matrix, names.index(lone), axis=1) for matrix in matrices]
            names = [name for name in names if name != lone]
        if doubtful := [name for name in discrete if name not in wanted]:
            notes.append(
                f"Kept {listing(doubtful)}: discrete among continuous columns. "
                "Name any label or ID in drop."
            )
    if dropped:
        notes.append(f"Left out {listing(dropped)}: named in drop.")
    return matrices, names, notes


def _names(option: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (option or "").split(",")))))


def _check(tables: list[Table], wanted: list[str], dropped: list[str], by: str | None) -> None:
    target, source = tables[0], tables[-1]
    for table in tables:
        if not len(table):
            raise InputError(f"{table.name} has too few rows: it is empty.")
    if target.image_shape != source.image_shape:
        shapes = [table.image_shape or (len(table.columns),) for table in tables]
        raise InputError(
            f"A sample has shape {shapes[0]} in {target.name} but {shapes[1]} in {source.name}."
        )
    if target.image_shape and (wanted != [AUTOMATIC] or dropped or by):
        raise InputError(f"{target.name} is image-shaped: columns, drop and by do not apply.")
    present = target.columns | source.columns
    for name in dropped:
        if name not in present:
            raise unknown(f"column of {target.name} in drop:", name, present)
    if by in wanted:
        raise InputError(f"{by} picks the rows (by), so it cannot also be in columns.")


def _choose(
    table: Table, wanted: list[str], excluded: set[str | None]
) -> tuple[list[str], list[str]]:
    if table.image_shape:
        return list(table.columns), []
    for name in wanted:
        if name != AUTOMATIC and name not in table.columns:
            raise unknown(f"column of {table.name} in columns:", name, table.columns)
    names, notes = [], []
    for name in table.columns if AUTOMATIC in wanted else wanted:
        if name in excluded:
            continue
        if name in wanted:
            names.append(name)
        elif suspects.is_text(table.columns[name]):
            example = next(filter(None, table.columns[name]), "")
            reason = f"text, such as {example[:40]!r}" if example else "empty"
            notes.append(f"{table.name}: left out {name} ({reason}).")
        elif suspicion := suspects.why_not_feature(table, name):
            notes.append(_left_out(table, name, suspicion))
        else:
            names.append(name)
    if not names:
        raise InputError(" ".join([f"{table.name} has no column of numbers to use.", *notes[:5]]))
    return names, notes


def _left_out(table: Table, name: str, reason: str) -> str:
    return f"{table.name}: left out {name} ({reason}). To keep it, set columns to '*,{name}'."


def _disagreement(tables: list[Table], chosen: list[list[str]], notes: list[str]) -> InputError:
    extras = [
        f"Only {table.name} has {listing(extra)}."
        for table, own, other in zip(tables, chosen, chosen[::-1], strict=True)
        if (extra := sorted(set(own) - set(other)))
    ]
    problem = f"{tables[0].name} and {tables[1].name} disagree in their columns."
    return InputError(" ".join([problem, *extras, "Set columns or drop.", *notes[:5]]))


def _matrix(table: Table, rows: Rows, names: list[str]) -> Floats:
    matrix = np.empty((len(rows), len(names)), order="F")
    for j, name in enumerate(names):
        matrix[:, j] = to_numbers(table.columns[name][rows], table.decimal)
    faulty = ~np.isfinite(matrix)
    if faulty.any():
        i, j = divmod(int(faulty.argmax()), len(names))
        cell = str(table.columns[names[j]][rows[i]])
        problem = f"{cell[:40]!r} is not a finite number" if cell else "the cell is empty"
        if {".", ","} & set(cell):
            problem += f" (decimal is {table.decimal!r}; units and thousands marks are not read)"
        raise InputError(
            f"{table.name}, {table.locate(int(rows[i]))}, column {names[j]}: {problem}. "
            f"Faulty cells in all: {faulty.sum():,}. Mend them, or name the column in drop."
        )
    totals = matrix[:-1].sum(axis=0)
    beyond_the_rest = len(rows) > 2 and (abs(matrix[-1]) > abs(matrix[:-1].max(axis=0))).any()
    if beyond_the_rest and np.allclose(matrix[-1], totals, rtol=1e-3, atol=0):
        raise InputError(
            f"{table.name}, {table.locate(int(rows[-1]))} is the total of the rows above it. "
            "Remove it."
        )
    return matrix
