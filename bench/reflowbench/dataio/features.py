"""Choose the columns to train on, the same for source and target."""

from collections.abc import Collection

import numpy as np

from reflowbench.dataio import suspects
from reflowbench.dataio.table import Rows, Table, listing, split_names
from reflowbench.errors import InputError, unknown

AUTOMATIC = "*"  # in `columns`: whatever is chosen without the option


def choose_features(
    tables: list[tuple[Table, Rows]],
    columns: str | None,
    drop: str | None,
    reserved: dict[str, str],
) -> tuple[list[list[int]], list[str]]:
    """The positions of the features in each table, and notes on what was left out.

    `reserved` maps the columns that other options use to those options.
    """
    inputs = [table for table, _ in tables]
    wanted, dropped = split_names(columns, inputs) or [AUTOMATIC], split_names(drop, inputs)
    _check(inputs, wanted, dropped, reserved)
    chosen, notes = [], []
    for table, rows in tables:
        names, left_out = _choose(table, rows, wanted, {*dropped, *reserved})
        chosen.append(names)
        notes += left_out
    if len(tables) == 2:
        if set(chosen[0]) == set(chosen[1]):
            chosen[1] = chosen[0]
        elif len(chosen[0]) == len(chosen[1]) and not all(table.named for table in inputs):
            notes.append("Matched the source's columns to the target's by position.")
        else:
            raise _disagreement(inputs, chosen, notes)
    positions = [
        [table.position[name] for name in names]
        for table, names in zip(inputs, chosen, strict=True)
    ]
    if len(tables) == 2 and not inputs[0].image_shape and len(chosen[0]) > 1:
        for j in reversed(_side_markers(tables, positions)):
            if chosen[0][j] not in wanted:
                notes.append(_left_out(inputs[0], chosen[0][j], "one value in each file"))
                positions = [own[:j] + own[j + 1 :] for own in positions]
    if dropped:
        notes.append(f"Left out {listing(dropped)}: named in drop.")
    return positions, notes


def _check(
    tables: list[Table], wanted: list[str], dropped: list[str], reserved: dict[str, str]
) -> None:
    target, source = tables[0], tables[-1]
    if target.image_shape != source.image_shape:
        shapes = [table.image_shape or (len(table.names),) for table in tables]
        raise InputError(
            f"A sample has shape {shapes[0]} in {target.name} but {shapes[1]} in {source.name}."
        )
    if target.image_shape and (wanted != [AUTOMATIC] or dropped or reserved.keys() & target.names):
        raise InputError(f"{target.name} is image-shaped, so it has no columns to name.")
    present = target.position | source.position
    for name in dropped:
        if name not in present:
            raise unknown(f"column of {target.name} in drop:", name, present)
    for name in reserved.keys() & wanted:
        raise InputError(f"{name} is named in {reserved[name]}, so it cannot also be in columns.")


def _choose(
    table: Table, rows: Rows, wanted: list[str], excluded: Collection[str]
) -> tuple[list[str], list[str]]:
    if table.image_shape:
        return table.names, []
    asked = {name for name in wanted if name != AUTOMATIC}
    table.find([name for name in wanted if name in asked], "columns")
    faultless = np.isfinite(table.numbers).all(axis=0)
    names, notes = [], []
    for name in table.names if AUTOMATIC in wanted else wanted:
        if name in excluded or name not in table.position:
            continue
        j = table.position[name]
        if name in asked:
            names.append(name)
        elif not faultless[j] and (reason := suspects.why_text(table, j, rows)):
            notes.append(f"{table.name}: left out {name} ({reason}).")
        elif reason := suspects.why_not_feature(table, j, rows):
            notes.append(_left_out(table, name, reason))
        else:
            names.append(name)
    if not names:
        raise InputError(" ".join([f"{table.name} has no column of numbers to use.", *notes[:5]]))
    return names, notes


def _side_markers(tables: list[tuple[Table, Rows]], positions: list[list[int]]) -> list[int]:
    """The columns that only say which file a row is from, as a time point does."""
    sides = [table.values(rows, own) for (table, rows), own in zip(tables, positions, strict=True)]
    constant = [(side == side[0]).all(axis=0) for side in sides]
    return np.flatnonzero(constant[0] & constant[1] & (sides[0][0] != sides[1][0])).tolist()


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
