"""Tell from a text file's first lines its delimiter, decimal mark and header."""

import csv
import re
from collections.abc import Iterable, Iterator
from statistics import mode
from typing import NamedTuple

import numpy as np

from reflowbench.dataio.table import MISSING, NUMBER
from reflowbench.errors import InputError

DELIMITERS = "\t;,| "  # a later one also turns up inside the cells of an earlier one
NUMBER_AS_WRITTEN = re.compile(NUMBER.replace(r"\.", "[.,]").replace("[-+]", "[-+−]"))
LONG_RUN = 5  # this many numbers in step are no accident
UNIT = re.compile(
    r"|[\[(].*[\])]|[-%°$€£].{0,3}|\w{1,4}/\w{1,4}|[kcmµμunp]?(m|g|s|l|L|M|V|A|W|Hz|Pa|mol)[²³23]?"
    r"|h|min|sec|K|pp[mb]|a\.?u\.?|years?|days?|counts?|units?|USD|EUR"
    r"|(kilo|centi|milli|micro)?(gram|metre|meter|litre|liter|second)s?|hours?|minutes?|percent"
)

csv.field_size_limit(2**31 - 1)


class Record(NamedTuple):
    line: int
    cells: list[str]


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """The rows that are not blank, each with the line it starts on."""
    reader = csv.reader(
        map(single_spaced, lines) if delimiter == " " else lines, delimiter=delimiter
    )
    line = 1
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield Record(line, cells)
        line = reader.line_num + 1


def single_spaced(text: str) -> str:
    """Columns aligned by runs of spaces, as columns split by one."""
    text = text.replace("\t", " ")  # several times faster than a regular expression
    while "  " in text:
        text = text.replace("  ", " ")
    for end in "\r\n":
        text = text.replace(f" {end}", end).replace(f"{end} ", end)
    return text.strip(" ")


def is_remark(cells: list[str]) -> bool:
    """Whether a line of the wrong width is a comment or a footnote, and no broken row of data."""
    return cells[0].startswith("#") or not any(map(is_number, cells))


def is_number(cell: str) -> bool:
    return NUMBER_AS_WRITTEN.fullmatch(cell) is not None


def _plain(cell: str) -> str:
    return cell.replace(",", ".").replace("−", "-")


def usual_width(head: list[Record]) -> int:
    """The number of columns, from the later rows, which are below any title."""
    return mode(len(row.cells) for row in head[len(head) // 2 :]) if head else 0


def find_delimiter(name: str, lines: list[str]) -> str:
    found = next((d for d in DELIMITERS if usual_width(list(records(lines, d))) > 1), ";")
    head = [",".join(row.cells) for row in records(lines, found)]
    if found == "," and head[1:] and all(re.fullmatch(r"-?\d+,\d+", row) for row in head[1:]):
        lone_name = "," not in head[0]
        if lone_name or any(re.search(r",0\d", row) for row in head):
            raise InputError(
                f"{name}: {head[-1]!r} is two columns, or one number with a decimal comma. "
                "Set delimiter to ',' for two columns or to ';' for one."
            )
    return found


def find_decimal(name: str, body: list[Record], delimiter: str) -> str:
    numbers = [(row.line, cell) for row in body for cell in row.cells if is_number(cell)]
    marked = {mark: [(line, cell) for line, cell in numbers if mark in cell] for mark in ".,"}
    mark = max(marked, key=lambda mark: len(marked[mark]))
    may_group_thousands = marked[mark] and (mark == "," or delimiter == ";")
    if may_group_thousands and all(
        re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell) for _, cell in marked[mark]
    ):
        line, cell = marked[mark][0]
        raise InputError(
            f"{name}, line {line}: in {cell!r} the {mark!r} marks decimals or thousands. Set "
            f"decimal to {mark!r} for decimals, or save the file without thousands separators."
        )
    return mark


def find_header(name: str, head: list[Record], header: bool | None) -> tuple[list[str] | None, int]:
    """The column names, or None, and the position in `head` of the first row of data."""
    width = usual_width(head)
    first = next((i for i, row in enumerate(head) if not _is_title(row.cells, width)), 0)
    # In a table of words alone, a row of data looks like a header below a title.
    worded = not any(is_number(cell) for row in head[len(head) // 2 :] for cell in row.cells)
    while (
        first + 2 < len(head)
        and not worded
        and _is_title_above(head[first].cells, head[first + 1].cells)
    ):
        first += 1
    body = [row.cells for row in head[first + 1 :] if len(row.cells) == width]
    columns = list(zip(*body, strict=True))
    if header is False:
        return None, first
    if not columns:
        only_names = header or not any(map(is_number, head[first].cells))
        return (head[first].cells, first + 1) if only_names else (None, first)
    above = head[first - 1].cells if first else [""]
    may_be_names = sum(map(bool, above)) > 1 and not above[0].startswith("#")
    one_name_short = may_be_names and len(above) == width - 1
    if (header and not one_name_short) or _is_header(name, head[first], columns):
        cells = head[first].cells
        return [cells[0].removeprefix("# "), *cells[1:width]], first + 1  # numpy writes "# x,y"
    if above[0] == "#" and len(above) == width + 1:  # and "# x y"
        return above[1:], first
    return _complete_header(name, head[first - 1], columns) if may_be_names else None, first


def _is_title(cells: list[str], width: int) -> bool:
    """Whether a line at the top is prose. A broken row of numbers is not: it gets an error."""
    if is_number(cells[0]) or sum(map(is_number, cells)) > 1:
        return cells[0].startswith("#") and len(cells) != width
    padded = not cells[-1] and (2 * sum(map(bool, cells)) <= width or cells[0].endswith(":"))
    return len(cells) < width or any(cells[width:]) or padded


def _is_title_above(upper: list[str], lower: list[str]) -> bool:
    """Whether two full rows of words are a title and a header, and not a header and its units."""
    names = len(set(lower)) == len(lower) == len(upper) and not any(
        re.match(r"\W*\d", cell) or cell.lower() in MISSING - {""} for cell in lower
    )
    units = 2 * sum(bool(UNIT.fullmatch(cell)) for cell in lower) > len(lower)
    return names and not units and any(" " in cell for cell in upper) and not is_number(upper[0])


def _is_header(name: str, row: Record, columns: list[tuple[str, ...]]) -> bool:
    """Whether the first full row names the columns below it. Stops where it may go either way."""
    numeric = [
        (i, cell, column)
        for i, (cell, column) in enumerate(zip(row.cells, columns, strict=False))
        if 2 * sum(map(is_number, column)) >= len(column)
    ]
    words = [(i, cell) for i, cell, _ in numeric if not is_number(cell)]
    only_gaps = all(cell.lower() in MISSING for _, cell in words)
    if len(words) == len(numeric):
        return not (words and only_gaps)

    numbers = [cell for cell in row.cells if is_number(cell)]
    below = [cell for _, top, column in numeric if is_number(top) for cell in column]
    whole_above_fractions = all(map(str.isdecimal, numbers)) and (
        2 * sum(cell.lstrip("-").isdecimal() for cell in below) < len(below)
    )
    counts_up = numbers == [str(i) for i in range(len(numbers))]  # pandas' default header
    if counts_up and (whole_above_fractions or len(numbers) >= LONG_RUN):
        return True
    if not only_gaps:
        doubt = f"holds numbers, but {words[0][1]!r} in column c{words[0][0] + 1}"
    elif (
        (counts_up and len(numbers) > 1)
        or (whole_above_fractions and len(set(numbers)) == len(numbers) > 1)
        or _evenly_spaced(numbers)
    ):
        doubt = "holds numbers that may be names, such as years or wavelengths"
    else:
        return False
    raise InputError(
        f"{name}, line {row.line} {doubt}. Set header if it names the columns, "
        "or no-header (header=False) if it is data."
    )


def _evenly_spaced(numbers: list[str]) -> bool:
    steps = np.diff([float(_plain(cell)) for cell in numbers])
    return len(numbers) >= LONG_RUN and bool(steps[0] > 0 and np.allclose(steps, steps[0], atol=0))


def _complete_header(name: str, row: Record, columns: list[tuple[str, ...]]) -> list[str]:
    """A header with no name for a trailing delimiter or, as R writes it, for the row names."""
    if len(row.cells) == len(columns) - 1:
        if not any(columns[-1]):
            return [*row.cells, ""]
        if all(cell.isdecimal() or not is_number(cell) for cell in columns[0]):
            return ["", *row.cells]
    raise InputError(
        f"{name}, line {row.line} has {sum(map(bool, row.cells))} names for {len(columns)} "
        "columns. Mend it, or set no-header (header=False) if it is a title."
    )
