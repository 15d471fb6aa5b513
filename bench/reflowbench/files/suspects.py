"""Recognise the columns that are not measurements: text, row numbers, IDs and labels."""

import re

import numpy as np
import pandas as pd

from reflowbench.files.table import MISSING, Column, Floats, Table, to_numbers

FEW_VALUES = 20
ID_WORDS = re.compile(r"id|idx|index|row|rownum|rowname|rowid|barcode|obs|no|nr")
LABEL_WORDS = re.compile(
    r"(label|class|target|cluster|category|group|batch|condition|sample|type|celltype|digit"
    r"|leiden|louvain|donor|replicate|stage|time|timepoint|timestamp|day|date)(e?s)?"
)
# Also 12 %, $3, 1,234.5, (4) and [0.1 0.2]: measurements, which must not pass for labels.
NUMBER_LIKE = re.compile(r"\W*\d[\d.,'\s]*([eE][-+]?\d+)?\D{0,8}|[\[(][-\s]*\d.*", re.DOTALL)


def is_text(column: Column) -> bool:
    """Whether a column holds words or nothing, as opposed to numbers with faulty cells."""
    if column.dtype != object:
        return False
    distinct = pd.unique(column)
    filled = [cell for cell in distinct if cell.lower() not in MISSING]
    if not filled:
        return not any(distinct)
    # A few random IDs are all digits by chance.
    return sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in filled) < 0.2 * len(filled)


def why_not_feature(table: Table, name: str) -> str | None:
    """What a column that is not text holds, if its name or its order gives it away."""
    values = to_numbers(table.columns[name], table.decimal)
    values = values[np.isfinite(values)]
    first = name == next(iter(table.columns))
    whole = _is_whole(values)
    if re.fullmatch(r"Unnamed: 0(\.\d+)?|level_0|__index_level_\d+__", name):
        return "a row index"
    if LABEL_WORDS.fullmatch(name.lower()):
        return "named like a label or a time point"
    if whole and len(values) > 2 and _counts_rows(values):
        return "row numbers or IDs"
    may_be_index = whole and first and (not table.named or (np.diff(values) > 0).all())
    if may_be_index and _stands_apart(table, values):
        return "row numbers, IDs or labels"

    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]
    if not words or words[-1].isdecimal():  # sample_1, sample_2, ... is a family of features
        return None
    if whole and ID_WORDS.fullmatch(words[-1]):
        return "named like an ID"
    like_label = any(map(LABEL_WORDS.fullmatch, words)) or (
        words == ["y"] and not {"x", "X"} & set(table.columns)
    )
    return "named like a label or a time point" if like_label and _is_few(values) else None


def discrete_columns(sides: list[Floats], names: list[str]) -> tuple[str | None, list[str]]:
    """The one column whose values make it a label, if any, and others that might be.

    Source and target are pooled, because a time point is constant in each.
    """
    varying, discrete, few_integers, balanced = [], [], [], []
    for j, name in enumerate(names):
        values = np.concatenate([side[:, j] for side in sides])
        if values.min() == values.max():
            continue
        varying.append(name)
        whole, few = _is_whole(values), _is_few(values)
        if whole or few:
            discrete.append(name)
        if whole and few:
            few_integers.append(name)
            counts = pd.Series(values).value_counts()
            if len(counts) > 2 and counts.max() < 2 * counts.min():
                balanced.append(name)
    if 2 * len(discrete) > len(varying) + 1 or discrete == varying:
        # Among pixels or counts, a label shows as equal classes in the first or last column.
        at_edge = len(names) > FEW_VALUES and balanced in ([names[0]], [names[-1]])
        return balanced[0] if at_edge else None, []
    lone = few_integers[0] if len(few_integers) == 1 else None
    return lone, [name for name in discrete if name != lone]


def _is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def _is_few(values: Floats) -> bool:
    # The first rows settle it cheaply for a continuous column.
    return all(len(pd.unique(part)) <= FEW_VALUES for part in (values[:100], values))


def _is_distinct(values: Floats) -> bool:
    return all(len(pd.unique(part)) == len(part) for part in (values[:1000], values))


def _counts_rows(values: Floats) -> bool:
    """Whether whole numbers are a counter, perhaps restarted, filtered or shuffled."""
    if np.mean(np.diff(values) == 1) > 0.9:
        return True
    # n measurements spread over this range would repeat about n² / (2 × range) times.
    return len(values) ** 2 > 16 * float(np.ptp(values)) and _is_distinct(values)


def _stands_apart(table: Table, values: Floats) -> bool:
    """Whether a first column of whole numbers is unlike the other columns, as an index is."""
    others = [column for column in list(table.columns.values())[1:] if column.dtype != object]
    whole = [column for column in others if _is_whole(column[:1000].astype(np.float64))]
    if _is_distinct(values):
        return bool(others) and not any(map(_is_distinct, whole))
    return bool(others) and not whole and not _is_few(values)
