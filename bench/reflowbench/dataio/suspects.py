"""Recognise the columns that are not measurements: text, row numbers, IDs and labels."""

import re

import numpy as np
import pandas as pd

from reflowbench.dataio.table import FEW_VALUES, MISSING, Floats, Rows, Table, is_whole

# Each name counts only together with values that fit it.
ID_WORDS = re.compile(r"id|idx|rownum|rowname|rowid|barcode|timestamp|date")
LABEL_WORDS = re.compile(r"(label|cluster|category|celltype|leiden|louvain|donor|replicate)s?")
GROUP_WORDS = re.compile(r"class|group|batch|condition|type|digit|stage|timepoint")
GROUP_NAMES = re.compile(r"(target|sample|time|day|class|group|batch)(e?s)?( (h|min|s|d|point))?")
# 3 kg, 12 %, $3, (4) and 1,234.5 are measurements, which must not pass for labels.
DRESSED_NUMBER = re.compile(
    r"[-+−$€£(<>'\s]*(?:\d{1,3}(?:[,.'’\s]\d{3})+|\d+)(?:[.,]\d+)?(?:[eE][-+]?\d+)?\s?([^\d-]{0,8})"
)
VECTOR = re.compile(r"\[[-\s]*\d")
SAMPLE_ROWS = 2000


def why_text(table: Table, column: int, rows: Rows) -> str | None:
    """What a column holds if it is words or nothing, as opposed to numbers with faulty cells."""
    rows = rows[:: -(-len(rows) // SAMPLE_ROWS)]
    numbers = np.isfinite(table.numbers[rows, column])
    if 2 * numbers.sum() > len(rows):
        return None
    words = [cell for cell in table.text(column, rows[~numbers]) if cell.lower() not in MISSING]
    if not words:
        return None if numbers.any() else "empty"
    distinct = list(dict.fromkeys(words))
    units = [match[1] for word in distinct if (match := DRESSED_NUMBER.fullmatch(word))]
    varied = len(distinct) > FEW_VALUES or numbers.any()
    dressed = varied and len(units) == len(distinct) and len(set(units)) <= 2
    return None if dressed or VECTOR.match(words[0]) else f"text, such as {words[0][:40]!r}"


def why_not_feature(table: Table, column: int, rows: Rows) -> str | None:
    """What a column of numbers holds, if its values give it away or bear out its name."""
    name, values = table.names[column], table.numbers[rows, column].astype(np.float64)
    values = values[np.isfinite(values)]
    if re.fullmatch(r"Unnamed: 0(\.\d+)?|level_0|__index_level_\d+__", name):
        return "a row index"
    whole = len(values) > 2 and is_whole(values)
    if whole and (_counts_rows(values) or (column == 0 and _is_index(table, rows, values))):
        return "row numbers or IDs"

    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)] or [""]
    if whole and ID_WORDS.fullmatch(words[-1]):
        return "whole numbers named like an ID"
    like_label = LABEL_WORDS.fullmatch(words[-1]) or words[0] in ("leiden", "louvain")
    like_group = (
        (GROUP_WORDS.fullmatch(words[-1]) and "per" not in words)
        or GROUP_NAMES.fullmatch(" ".join(words))
        or (words == ["y"] and not (table.has("x") or table.has("X")))
    )
    if (like_label and whole) or ((like_label or like_group) and _is_few(values)):
        return "a few values, named like a label or a time point"
    at_edge = column in (0, len(table.names) - 1) and len(table.names) > FEW_VALUES
    if at_edge and whole and _is_balanced(values):
        others = table.numbers[rows, 1 : FEW_VALUES + 1].T[:-1].astype(np.float64)
        if all(is_whole(other) and not _is_balanced(other) for other in others):
            return "classes of equal size beside counts"
    return None


def _is_few(values: Floats) -> bool:
    # The first rows settle it cheaply for a continuous column.
    return all(len(pd.unique(part)) <= FEW_VALUES for part in (values[:100], values))


def _is_balanced(values: Floats) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    return 2 < len(counts) <= FEW_VALUES and counts.max() < 2 * counts.min()


def _is_distinct(values: Floats) -> bool:
    return all(len(pd.unique(part)) == len(part) for part in (values[:100], values))


def _counts_rows(values: Floats) -> bool:
    """Whether whole numbers are a counter, perhaps restarted, filtered or shuffled."""
    if np.count_nonzero(values[1:] - values[:-1] == 1) > 0.9 * len(values):
        return True
    # n measurements spread over this range would repeat about n² / (2 × range) times.
    return len(values) ** 2 > 16 * float(np.ptp(values)) and _is_distinct(values)


def _is_index(table: Table, rows: Rows, values: Floats) -> bool:
    """Whether a first column, unnamed or rising, is the only one of distinct whole numbers."""
    if not _is_distinct(values) or (table.named and not (np.diff(values) > 0).all()):
        return False
    others = table.numbers[rows[:1000], 1:].T.astype(np.float64)
    others = others[np.isfinite(others).any(axis=1)]
    return bool(len(others)) and not any(is_whole(o) and _is_distinct(o) for o in others)
