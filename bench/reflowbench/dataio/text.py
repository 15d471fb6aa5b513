"""Read CSV, TSV and fixed-width text."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from reflowbench.dataio import layout
from reflowbench.dataio.table import (
    Floats,
    Mask,
    Table,
    are_gaps,
    check_size,
    column_names,
    numbered_names,
    to_numbers,
)
from reflowbench.errors import InputError

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]  # the last includes Latin-1
COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
HEAD_LINES, FEWEST_HEAD_LINES = 200, 12
HEAD_CHARACTERS = 1 << 18  # of long lines, a few are enough
BLOCK_BYTES = 1 << 24  # also the longest line
CELLS_AT_ONCE = 1 << 15


def read_text(path: Path, delimiter: str | None, decimal: str | None, header: bool | None) -> Table:
    name = str(path)
    with COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as stream:
        start = stream.read(HEAD_CHARACTERS)
        values = len(re.findall(rb"\d[\d.eE+\0-]*(?:,\d+(?=[;\t]))?", start))
        check_size(name, values * path.stat().st_size // max(len(start), 1))
        content = start + stream.read()
    return parse_text(name, decoded(name, content), delimiter, decimal, header)


def decoded(name: str, content: bytes) -> str:
    text = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=100).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Latin-1. Save it as UTF-8.")
    return str(text)


def parse_text(
    name: str, text: str, delimiter: str | None, decimal: str | None, header: bool | None
) -> Table:
    if delimiter in ("tab", r"\t"):
        delimiter = "\t"
    if delimiter is not None and not (len(delimiter) == 1 and delimiter.isascii()):
        raise InputError(f"delimiter is one character, or 'tab'; got {delimiter!r}.")
    first_lines = _head(text)
    delimiter = delimiter or layout.find_delimiter(name, first_lines)
    if delimiter == " ":
        text = layout.single_spaced(text)
    head = list(layout.records(first_lines, delimiter))
    width = layout.usual_width(head)
    names, first = layout.find_header(name, head, header) if head else (None, 0)
    if first == len(head):
        raise InputError(f"{name} has too few rows: it is empty.")
    if names is not None and len(names) != width:
        raise _wrong_width(name, head[first - 1], width)
    start = head[first].line
    decimal = decimal or layout.find_decimal(name, head[first:], delimiter)

    def rows() -> Iterator[layout.Record]:
        """A slow second pass that knows line numbers, made only to word a message."""
        body = islice(layout.records(_lines(text), delimiter), first, None)
        return (row for row in body if len(row.cells) == width or not layout.is_remark(row.cells))

    def locate(row: int) -> str:
        return f"line {next(islice(rows(), row, None)).line}"

    labels = column_names(name, names) if names else numbered_names(width)
    try:
        cells, remarks = _read_cells(text, labels, delimiter, start)
    except pa.ArrowInvalid as error:
        ragged = next((row for row in rows() if len(row.cells) != width), None)
        if ragged is None:
            raise
        raise _wrong_width(name, ragged, width) from error
    check_size(name, width * len(cells[0]))
    numbers, worded = _as_numbers(cells, decimal)
    for j in np.flatnonzero(worded & ('"' in text)).tolist():
        swallowed = pc.and_(
            pc.match_substring(cells[j], "\n"),
            pc.greater_equal(pc.count_substring(cells[j], delimiter), width - 1),
        )
        if (row := pc.index(swallowed, True).as_py()) >= 0:
            raise InputError(
                f"{name}, {locate(row)}, column {labels[j]}: a quote opens here and swallows "
                "the rows below. Close it or remove it."
            )

    found = f"the header is line {head[first - 1].line}" if names else "no header"
    notes = [f"{name}: delimiter {delimiter!r}, decimal {decimal!r}, {found}."]
    if remarks:
        notes.append(f"{name}: left out {len(remarks):,} line(s) of text, such as {remarks[0]!r}.")
    named = names is not None and not all(cell.isdecimal() for cell in names if cell)

    def written(j: int) -> pd.Series:
        return cells[j].to_pandas()

    table = Table(name, labels, numbers, written, locate, named, None, decimal, tuple(notes))
    return replace(table, wordless=set(np.flatnonzero(~worded).tolist()))


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def _head(text: str) -> list[str]:
    lines: list[str] = []
    characters = 0
    for line in islice(_lines(text), HEAD_LINES):
        characters += len(line)
        if characters >= HEAD_CHARACTERS and len(lines) >= FEWEST_HEAD_LINES:
            break
        lines.append(line)
    return lines


def _read_cells(
    text: str, labels: list[str], delimiter: str, start: int
) -> tuple[list[pa.ChunkedArray], list[str]]:
    """Each column as text, from line `start` on and without blank rows; and skipped remarks."""
    remarks = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        record = next(layout.records([row.text], delimiter), None)
        if record and not layout.is_remark(record.cells):
            return "error"
        remarks.extend([row.text[:40]] if record else [])
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(
            column_names=labels, skip_rows=start - 1, block_size=BLOCK_BYTES, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=judge
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
    )
    blank = np.ones(len(table), dtype=bool)
    for column in table.columns:
        blank &= np.asarray(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not blank.any():
            return table.columns, remarks
    return table.filter(~blank).columns, remarks


def _as_numbers(cells: list[pa.ChunkedArray], decimal: str) -> tuple[Floats, Mask]:
    """Also which columns have a cell that is neither a number nor a gap.

    Short columns are converted many at a time: each call of Arrow has a fixed cost.
    """
    rows, worded = len(cells[0]), np.empty(len(cells), bool)
    numbers, size = np.empty((len(cells), rows)), max(CELLS_AT_ONCE // max(rows, 1), 1)
    for start in range(0, len(cells), size):
        columns = cells[start : start + size]
        joined = pa.chunked_array([part for own in columns for part in own.chunks], pa.string())
        converted = to_numbers(joined.combine_chunks() if size > 1 else joined, decimal)
        numbers[start : start + size] = converted.reshape(len(columns), rows)
        if (words := ~np.isfinite(converted)).any():
            words &= ~are_gaps(joined)
        worded[start : start + size] = words.reshape(len(columns), rows).any(axis=1)
    return numbers.T, worded


def _wrong_width(name: str, row: layout.Record, width: int) -> InputError:
    return InputError(
        f"{name}, line {row.line} has {len(row.cells)} cells where the other rows have {width}. "
        "Mend or remove the line, or set delimiter."
    )
