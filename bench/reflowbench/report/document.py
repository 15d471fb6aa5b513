"""What a report is made of, whichever format it is written in. All strings are plain text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from reflowbench.report.estimates import Estimate, number

Value = str | int | float | Estimate | None


@dataclass(frozen=True)
class Text:
    """A paragraph. One with a `name` is also exported to a file of its own."""

    text: str
    name: str = ""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. A `prominent` table starts unfolded, with wrapped text."""

    name: str
    title: str
    caption: str
    columns: list[str]
    rows: list[list[Value]]
    prominent: bool = False

    @property
    def numeric(self) -> list[bool]:
        columns = zip(*self.rows, strict=True)
        return [any(not isinstance(value, str | None) for value in column) for column in columns]

    @property
    def printed(self) -> list[list[str]]:
        return [[_show(value) for value in row] for row in self.rows]


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Explorer:
    caption: str
    data: dict[str, Any]


Block = Text | Bullets | Table | Figure | Explorer
Kind = TypeVar("Kind", bound=Block)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Document:
    title: str
    sections: list[Section]

    def every(self, kind: type[Kind]) -> Iterator[Kind]:
        return (b for section in self.sections for b in section.blocks if isinstance(b, kind))


def table(
    name: str, title: str, caption: str, rows: Iterable[dict[str, Value]], prominent: bool = False
) -> Table | None:
    """A table without its empty columns, or None if it has no rows."""
    records = list(rows)
    named = dict.fromkeys(column for record in records for column in record)
    columns = [c for c in named if any(record.get(c) not in (None, "") for record in records)]
    cells = [[record.get(column) for column in columns] for record in records]
    return Table(name, title, caption, columns, cells, prominent) if cells else None


def _show(value: Value) -> str:
    if isinstance(value, float):
        return number(value)
    return "" if value is None else " ".join(str(value).split())
