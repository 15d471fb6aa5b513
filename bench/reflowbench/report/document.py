"""What a report is made of, whichever format it is written in. All strings are plain text."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from reflowbench.report.answer import Answer
from reflowbench.report.words import number
from reflowbench.verdicts.estimates import Estimate
from reflowbench.verdicts.runs import title

Value = str | int | float | Estimate | None
Row = dict[str, Value]
# The columns that name a row's case.
WHERE = ("data", "d", "training")
HEADINGS = {"budget": "budget in steps", "steps": "training steps taken"}


class Best(Estimate):
    """The lowest of its column on its case, which is set in bold."""


@dataclass(frozen=True)
class Text:
    """A paragraph. One with a `name` is also exported to a file of its own."""

    text: str
    name: str = ""


@dataclass(frozen=True)
class Terms:
    meanings: dict[str, str]


@dataclass(frozen=True)
class Grid:
    """Every case's answers at a glance. Each leads to the `Answer` that has its evidence."""

    answers: list[Answer]
    # The names of the figures that show the same.
    figures: list[str]


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its files. An `excerpt` shows one case of a table and links to all."""

    name: str
    title: str
    caption: str
    columns: list[str]
    records: list[Row]
    unfolded: bool = False
    excerpt: bool = False

    @property
    def groups(self) -> dict[str, list[Row]]:
        """The rows by the title of their case."""
        found: dict[str, list[Row]] = {}
        for record in self.records:
            where: list[Any] = [record.get(column) for column in WHERE]
            found.setdefault(title(*where) if where[1] else where[0], []).append(record)
        return found

    @property
    def headings(self) -> list[str]:
        """The columns that readers see under a case's title. Flags stand beside the values."""
        budgets = ({row.get("budget") for row in rows} - {None} for rows in self.groups.values())
        hidden = [*WHERE, "flags"] + ["budget"] * all(len(own) < 2 for own in budgets)
        shown = [column for column in self.columns if column not in (*hidden, "steps")]
        # The steps taken stand beside the seconds that they took.
        return shown + ["steps"] * ("seconds" in shown)

    @property
    def numeric(self) -> set[str]:
        cells = (cell for record in self.records for cell in record.items())
        return {column for column, value in cells if not isinstance(value, str | None)}

    def of(self, case_title: str, unfolded: bool = False) -> "Table | None":
        part = table(self.name, self.title, self.caption, self.groups.get(case_title, []))
        return part and replace(part, unfolded=unfolded, excerpt=True)


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    caption: str
    pixels_wide: int
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class Explorer:
    caption: str
    data: dict[str, Any]


Block = Text | Terms | Grid | Answer | Table | Figure | Explorer


@dataclass(frozen=True)
class Section:
    title: str
    anchor: str
    blocks: list[Block]
    is_case: bool = False


@dataclass(frozen=True)
class Document:
    """`exports` are written to files without standing on the page as they are."""

    title: str
    sections: list[Section]
    exports: list[Block] = field(default_factory=list)

    def every[Kind: Block](self, kind: type[Kind]) -> Iterator[Kind]:
        blocks = [*(block for section in self.sections for block in section.blocks), *self.exports]
        return (block for block in blocks if isinstance(block, kind))


def table(
    name: str, title: str, caption: str, rows: Iterable[Row], unfolded: bool = False
) -> Table | None:
    """A table without its empty columns, or None if it has no rows."""
    records = list(rows)
    named = dict.fromkeys(column for record in records for column in record)
    columns = [c for c in named if any(record.get(c) not in (None, "") for record in records)]
    return Table(name, title, caption, columns, records, unfolded) if records else None


def heading(column: str) -> str:
    return HEADINGS.get(column, column)


def show(value: Value) -> str:
    if isinstance(value, Estimate) and not math.isnan(value.margin):
        # The mean is not rounded more coarsely than its margin, up to five digits.
        digits = 3 + sum(0 < value.margin < abs(value.mean) / finer for finer in (100, 1000))
        return f"{number(value.mean, digits)} ± {number(value.margin, 2)}"
    if isinstance(value, Estimate | float):
        return number(value.mean if isinstance(value, Estimate) else value)
    return "" if value is None else " ".join(str(value).split())
