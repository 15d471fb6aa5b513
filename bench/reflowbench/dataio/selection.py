"""Choose the columns to train on, the same for source and target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reflowbench.dataio.column import Column
from reflowbench.dataio.recognise import KINDS, REAL, is_named_id, recognise, why_left_out
from reflowbench.dataio.table import Rows, Table, listing, split_names
from reflowbench.errors import InputError, unknown

AUTOMATIC = "*"  # in `columns`: whatever is chosen without the option


@dataclass(frozen=True)
class Selection:
    """What the options say of the columns."""

    wanted: list[str]
    dropped: list[str]
    kinds: dict[str, str]
    reserved: dict[str, str]
    """The columns that other options use, and those options."""
    numbers_only: bool

    @classmethod
    def of(
        cls,
        tables: list[Table],
        columns: str | None,
        drop: str | None,
        kinds: dict[str, str],
        reserved: dict[str, str],
        numbers_only: bool,
    ) -> "Selection":
        wanted, dropped = split_names(columns, tables) or [AUTOMATIC], split_names(drop, tables)
        target, source = tables[0], tables[-1]
        if target.image_shape != source.image_shape:
            shapes = [table.image_shape or (len(table.names),) for table in tables]
            raise InputError(
                f"A sample has shape {shapes[0]} in {target.name} but {shapes[1]} in {source.name}."
            )
        if target.image_shape and (columns or dropped or reserved.keys() & target.names):
            raise InputError(f"{target.name} is image-shaped, so it has no columns to name.")
        for name in set(dropped) - (present := target.position | source.position).keys():
            raise unknown(f"column of {target.name} in drop:", name, present)
        for name in reserved.keys() & wanted:
            raise InputError(
                f"{name} is named in {reserved[name]}, so it cannot also be in columns."
            )
        return cls(wanted, dropped, kinds, reserved, numbers_only)

    def features(
        self, tables: list[tuple[Table, Rows]], notes: list[str]
    ) -> tuple[list[Column], list[list[int]]]:
        """The columns, not yet fitted, and their positions in each table."""
        chosen = [self._choose(table, rows, notes) for table, rows in tables]
        names = [list(own) for own in chosen]
        if set(names[0]) == set(names[-1]):
            names[-1] = names[0]
        elif len(names[0]) == len(names[1]) and not all(table.named for table, _ in tables):
            notes.append("Matched the source's columns to the target's by position.")
        else:
            raise _disagreement([table for table, _ in tables], names, notes)
        if self.dropped:
            notes.append(f"Left out {listing(self.dropped)}: named in drop.")
        positions = [
            [table.position[name] for name in own]
            for (table, _), own in zip(tables, names, strict=True)
        ]
        columns = list(chosen[0].values())
        if len(tables) == 2:
            table, rows = tables[1]
            for i, column in enumerate(columns):
                if column.labels:
                    labels = {*column.labels, *table.distinct(positions[1][i], rows)[1]}
                    columns[i] = replace(column, labels=tuple(sorted(labels)))
        return columns, positions

    def repeated_id(self, table: Table, rows: Rows) -> str | None:
        """Of the IDs that several rows share, the one with the fewest values."""
        taken = {*self.wanted, *self.kinds, *self.reserved}
        ids = [j for j, name in enumerate(table.names) if name not in taken]
        cells = {j: table.distinct(j, rows) for j in ids if is_named_id(table, j, rows)}
        counts = {j: np.bincount(each)[labels != ""] for j, (each, labels) in cells.items()}
        repeated = {table.names[j]: len(own) for j, own in counts.items() if own.max() > 1}
        return min(repeated, key=repeated.__getitem__, default=None)

    def _choose(self, table: Table, rows: Rows, notes: list[str]) -> dict[str, Column]:
        asked = [name for name in self.wanted if name != AUTOMATIC]
        table.find(asked, "columns")
        named, excluded = {*asked, *self.kinds}, {*self.dropped, *self.reserved}
        chosen = {}
        for name in table.names if AUTOMATIC in self.wanted else asked:
            if name in excluded or name not in table.position:
                continue
            j = table.position[name]
            column = recognise_as(table, j, rows, self.kinds)
            reason = None if name in named else why_left_out(table, j, rows, column)
            if self.numbers_only and column.kind != REAL and name not in named:
                reason = reason or "text, which has no distances"
            if reason:
                advice = f"To keep it, set columns to '*,{name}'."
                notes.append(f"{table.name}: left out {name} ({reason}). {advice}")
            else:
                chosen[name] = column
        if not chosen:
            raise InputError(" ".join([f"{table.name} has no column to use.", *notes[-5:]]))
        return chosen


def recognise_as(table: Table, column: int, rows: Rows, kinds: dict[str, str]) -> Column:
    """The kind for * is that of every column of numbers that has none of its own."""
    kind = kinds.get(table.names[column])
    if not kind and AUTOMATIC in kinds and np.isfinite(table.numbers[:, column][rows]).any():
        kind = kinds[AUTOMATIC]
    return recognise(table, column, rows, kind)


def parse_kinds(option: str | None, names: Collection[str]) -> dict[str, str]:
    """ "dose=real,region=class" as a mapping."""
    chosen, rest = {}, (option or "").strip()
    while rest:
        name, equals, rest = rest.partition("=")  # a name may hold commas, and a kind cannot
        kind, _, rest = (part.strip() for part in rest.partition(","))
        name = name.strip()
        if not equals:
            raise InputError(f"kinds is written as 'dose=real,region=class'; got {option!r}.")
        if name != AUTOMATIC and name not in names:
            raise unknown("column in kinds:", name, names)
        if kind not in KINDS:
            raise unknown("kind", kind, KINDS)
        chosen[name] = kind
    return chosen


def _disagreement(tables: Sequence[Table], chosen: list[list[str]], notes: list[str]) -> InputError:
    extras = [
        f"Only {table.name} has {listing(extra)}."
        for table, own, other in zip(tables, chosen, chosen[::-1], strict=True)
        if (extra := sorted(set(own) - set(other)))
    ]
    problem = f"{tables[0].name} and {tables[1].name} disagree in their columns."
    return InputError(" ".join([problem, *extras, "Set columns or drop.", *notes[-5:]]))
