"""Reading users' files: against pandas, and the same number of cells wide against tall."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Row, best_time
from reflowbench.dataio.prepare import prepare
from reflowbench.dataio.read import read, read_rows

SMALL, TALL, WIDE, LONG = (2000, 100), (20000, 100), (200, 10000), (200000, 10)
# How each dialect is written, which is also how pandas is told to read it.
DIALECTS = {"decimal commas": {"sep": ";", "decimal": ","}, "spaces": {"sep": " "}}


def write(folder, shape, gaps=False, **dialect):
    values = np.random.default_rng(0).normal(size=shape).round(5)
    if gaps:
        values[50] = np.nan
    path = Path(folder, f"{len(list(Path(folder).iterdir()))}.csv")
    pd.DataFrame(values).add_prefix("gene").to_csv(path, index=False, na_rep="NA", **dialect)
    return path


def seconds(work, *arguments):
    return best_time(partial(work, *arguments), budget=1)[0]


def size(shape):
    return f"{shape[0]:,} × {shape[1]:,}"


def against_pandas(path, work, **dialect):
    """Ours also finds the encoding, the dialect and the header, which pandas is told, and it
    keeps each cell's text for messages. So these rows have no target.
    """
    ours, table = best_time(partial(read, path, "target"), budget=1)
    theirs, frame = best_time(partial(pd.read_csv, path, **dialect), budget=1)
    np.testing.assert_allclose(table.numbers, frame, rtol=1e-12)
    return Row(work, "pandas.read_csv", ours, theirs, target=None)


def million_rows(folder):
    """Five columns each of fractions, whole numbers and labels."""
    rng, shape, path = np.random.default_rng(0), (10**6, 5), Path(folder, "million.csv")
    labels = np.array([f"label {i}" for i in range(10)])[rng.integers(10, size=shape)]
    parts = rng.normal(size=shape).round(4), rng.poisson(40, shape), labels
    frame = pd.concat(map(pd.DataFrame, parts), axis=1, ignore_index=True).add_prefix("x")
    frame.to_csv(path, index=False)
    theirs = seconds(pd.read_csv, path)
    work = f"{size(frame.shape)} with text"
    yield Row(
        f"read {work}", "pandas.read_csv", seconds(read_rows, path, "target", []), theirs, 0.5
    )
    yield Row(
        f"also split and encode {work}", "pandas.read_csv", seconds(prepare, path), theirs, None
    )


def readers():
    with tempfile.TemporaryDirectory() as folder:
        yield from million_rows(folder)
        paths = {shape: write(folder, shape) for shape in (SMALL, TALL, WIDE, LONG)}
        for shape, path in paths.items():
            yield against_pandas(path, f"read a CSV, {size(shape)}")
        for name, dialect in DIALECTS.items():
            path = write(folder, TALL, **dialect)
            yield against_pandas(path, f"read with {name}, {size(TALL)}", **dialect)

        whole = {shape: seconds(prepare, path) for shape, path in paths.items()}
        work = "read, check, split and encode"
        yield Row(
            f"{work}, {size(TALL)}", f"10 of {size(SMALL)}", whole[TALL], 10 * whole[SMALL], 0.8
        )
        for shape in (WIDE, LONG):
            yield Row(f"{work}, {size(shape)}", size(TALL), whole[shape], whole[TALL], 0.33)
        wide, tall = (seconds(prepare, write(folder, shape, gaps=True)) for shape in (WIDE, TALL))
        yield Row(f"the same with a row of NA, {size(WIDE)}", size(TALL), wide, tall, 0.2)
