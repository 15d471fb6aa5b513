"""Read a file, an array or a DataFrame into a Table."""

import csv
import math
import os
import zlib
from pathlib import Path
from typing import IO, Any, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.lib import format as npy
from numpy.typing import NDArray

from reflowbench.errors import InputError, unknown
from reflowbench.files.table import (
    Column,
    Table,
    check_size,
    column_names,
    from_text,
    numbered_names,
)
from reflowbench.files.text import read_text

Data: TypeAlias = str | os.PathLike[str] | NDArray[Any] | pd.DataFrame

_DAMAGED = (OSError, ValueError, EOFError, BadZipFile, zlib.error, csv.Error, pa.ArrowException)


def read(
    data: Data,
    role: str,
    *,
    delimiter: str | None,
    decimal: str | None,
    header: bool | None,
    array: str | None,
) -> Table:
    """`role` is "target" or "source": what messages call data that has no file name."""
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is '.' or ','; got {decimal!r}.")
    if isinstance(data, pd.DataFrame):
        return _from_frame(f"the {role} DataFrame", data, decimal)
    if isinstance(data, np.ndarray):
        return _from_array(f"the {role} array", data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"The {role} is a {type(data).__name__}; pass a path, a numpy array or a DataFrame."
        )
    path = Path(data).expanduser()
    if not path.is_file():
        raise InputError(f"{path} is not a file: check the {role}'s path.")
    try:
        match path.suffix.lower():
            case ".csv" | ".tsv" | ".txt":
                return read_text(path, delimiter, decimal, header)
            case ".parquet" | ".pq":
                with pyarrow.parquet.ParquetFile(path) as file:
                    check_size(str(path), file.metadata.num_rows * file.metadata.num_columns)
                    return _from_frame(str(path), file.read().to_pandas(), decimal)
            case ".npy":
                with path.open("rb") as stream:
                    return _read_npy(str(path), stream)
            case ".npz":
                return _read_npz(path, array)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read as {path.suffix}: {error}") from error
    raise InputError(f"{path}: the formats are .csv, .tsv, .txt, .parquet, .npy and .npz.")


def _read_npz(path: Path, array: str | None) -> Table:
    with ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if array is None and len(members) != 1:
            raise InputError(f"{path} holds the arrays {list(members)}. Set array to one of them.")
        chosen = array or next(iter(members))
        if chosen not in members:
            raise unknown(f"array of {path}", chosen, members)
        with archive.open(members[chosen]) as stream:
            return _read_npy(f"{path} (array {chosen})", stream)


def _read_npy(name: str, stream: IO[bytes]) -> Table:
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled objects, which are never loaded. Save numbers.")
    check_size(name, math.prod(shape))
    stream.seek(0)
    return _from_array(name, npy.read_array(stream, allow_pickle=False))


def _from_array(name: str, array: NDArray[Any]) -> Table:
    check_size(name, array.size)
    if array.dtype.names and array.ndim == 1:
        return _from_frame(name, pd.DataFrame(array), None)
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise InputError(
            f"{name} has dtype {array.dtype} and shape {array.shape}; it must hold real numbers, "
            "one sample along its first axis."
        )
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    flat = np.asarray(array).reshape(len(array), -1)
    columns = dict(zip(numbered_names(flat.shape[1]), flat.T, strict=True))
    image_shape = array.shape[1:] if array.ndim > 2 else None
    return Table(name, columns, _locate, named=False, image_shape=image_shape)


def _from_frame(name: str, frame: pd.DataFrame, decimal: str | None) -> Table:
    check_size(name, frame.size)
    decimal = decimal or "."
    names = column_names(name, list(frame.columns))
    columns = {label: _from_series(frame.iloc[:, i], decimal) for i, label in enumerate(names)}
    index = [str(level) for level in frame.index.names if level is not None]
    notes = (f"{name}: left out its index, {', '.join(index)}.",) if index else ()
    named = not all(map(str.isdecimal, names))
    return Table(name, columns, _locate, named, decimal=decimal, notes=notes)


def _from_series(series: pd.Series, decimal: str) -> Column:
    if series.dtype.kind in "iuf":
        return series.to_numpy(np.float64, na_value=np.nan) if series.hasnans else series.to_numpy()
    # Through text, so that a column is judged as it would be in a CSV file.
    return from_text(pa.array([str(cell) for cell in series], pa.string()), decimal)


def _locate(row: int) -> str:
    return f"row {row + 1} (counting from 1)"
