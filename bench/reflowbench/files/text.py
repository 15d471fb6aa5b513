"""Read CSV and TSV files."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from reflowbench.errors import InputError
from reflowbench.files import layout
from reflowbench.files.table import Table, check_size, column_names, from_text, numbered_names

HEAD_LINES = 200
BLOCK_BYTES = 1 << 24  # also the longest line


def read_text(path: Path, delimiter: str | None, decimal: str | None, header: bool | None) -> Table:
    name = str(path)
    if delimiter in ("tab", r"\t"):
        delimiter = "\t"
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise InputError(f"delimiter is one character, or 'tab'; got {delimiter!r}.")
    lines = list(islice(_lines(path), HEAD_LINES))
    delimiter = delimiter or layout.find_delimiter(name, lines)
    head = list(layout.records(lines, delimiter))
    if len(head) < 2:
        raise InputError(f"{name} has too few rows: it is empty or has a single line.")
    width = layout.usual_width(head)
    names, first = layout.find_header(name, head, header)
    if names is not None and len(names) != width:
        raise _wrong_width(name, head[first - 1], width)
    start = head[first].line
    decimal = decimal or layout.find_decimal(name, head[first:], delimiter)
    body = "".join(lines[start - 1 :]).encode()
    check_size(name, width * (len(head) - first) * path.stat().st_size // len(body))

    def rows() -> Iterator[layout.Record]:
        """A slow second pass that knows line numbers, made only to word an error."""
        return islice(layout.records(_lines(path), delimiter), first, None)

    def locate(row: int) -> str:
        return f"line {next(islice(rows(), row, None)).line}"

    labels = column_names(name, names) if names else numbered_names(width)
    try:
        cells = _read_cells(path, labels, delimiter, start)
    except pa.ArrowInvalid as error:
        ragged = next((row for row in rows() if len(row.cells) != width), None)
        if ragged is None:
            raise
        raise _wrong_width(name, ragged, width) from error
    columns = {label: from_text(cells.pop(0), decimal) for label in labels}
    for label, column in columns.items():
        for row, cell in enumerate(column if column.dtype == object else ()):
            if "\n" in cell and cell.count(delimiter) >= width - 1:
                raise InputError(
                    f"{name}, {locate(row)}, column {label}: a quote opens here and swallows "
                    "the rows below. Close it or remove it."
                )

    found = f"the header is line {head[first - 1].line}" if names else "no header"
    note = f"{name}: delimiter {delimiter!r}, decimal {decimal!r}, {found}, data from line {start}."
    named = names is not None and not all(cell.isdecimal() for cell in names if cell)
    return Table(name, columns, locate, named, decimal=decimal, notes=(note,))


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        while line := file.readline(BLOCK_BYTES):
            if "\0" in line:
                raise UnicodeError
            yield line


def _read_cells(path: Path, labels: list[str], delimiter: str, start: int) -> list[pa.Array]:
    """Each column as text, from line `start` on, without the blank rows."""
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=labels, skip_rows=start - 1, block_size=BLOCK_BYTES, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: (
                "error" if row.text.replace(delimiter, "").strip() else "skip"
            ),
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
    )
    blank = np.ones(len(table), dtype=bool)
    for column in table.columns:
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not blank.any():
            return table.columns
    return table.filter(~blank).columns


def _wrong_width(name: str, row: layout.Record, width: int) -> InputError:
    return InputError(
        f"{name}, line {row.line} has {len(row.cells)} cells where the other rows have {width}. "
        "Mend or remove the line, or set delimiter."
    )
