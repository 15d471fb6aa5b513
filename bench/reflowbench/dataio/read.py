"""Read a file, an array or a DataFrame into a Table."""

import csv
import math
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray

from reflowbench.dataio.h5ad import read_h5ad
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.pictures import Pictures, read_folder, resized
from reflowbench.dataio.rows import data_rows
from reflowbench.dataio.table import (
    Rows,
    Table,
    as_text,
    check_size,
    column_names,
    listing,
    numbered_names,
    to_numbers,
)
from reflowbench.dataio.text import COMPRESSED, parse_text, read_text
from reflowbench.errors import InputError, unknown

type Data = str | os.PathLike[str] | NDArray[Any] | pd.DataFrame

TEXT_ENDINGS = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
# The one column of a folder of pictures: the subfolder that each lies in.
SUBFOLDER = "folder"
_DAMAGED = (OSError, ValueError, KeyError, EOFError, BadZipFile, zlib.error, LZMAError, csv.Error)


def read(
    data: Data,
    role: str,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    array: str | None = None,
    aside: Collection[object] = (),
    size: int | None = None,
) -> Table:
    """`role` is what messages call data that have no file name. `aside` names the arrays of an
    .npz that other options use. `size` is the side that a folder's pictures are brought to.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is '.' or ','; got {decimal!r}.")
    if isinstance(data, pd.DataFrame):
        return from_frame(f"the {role} DataFrame", data, decimal)
    if hasattr(data, "toarray"):  # SciPy's sparse matrices
        sparse: Any = data
        check_size(f"the {role} matrix", math.prod(sparse.shape))
        data = sparse.toarray()
    if isinstance(data, np.ndarray):
        return _from_array(f"the {role} array", data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"The {role} is a {type(data).__name__}; pass a path, a numpy array or a DataFrame."
        )
    path = Path(data).expanduser()
    if path.is_dir():
        return _from_pictures(str(path), read_folder(path, size))
    if not path.is_file():
        raise InputError(f"{path} is not a file or a folder: check the {role}'s path.")
    with _blamed_on(path):
        plain = path.with_suffix("") if path.suffix.lower() in COMPRESSED else path
        if plain.suffix.lower() in TEXT_ENDINGS:
            return read_text(path, delimiter, decimal, header)
        match path.suffix.lower():
            case ".xlsx":
                return _read_sheet(path, array, header)
            case ".parquet" | ".pq":
                with pyarrow.parquet.ParquetFile(path) as file:
                    check_size(str(path), file.metadata.num_rows * file.metadata.num_columns)
                    return from_frame(str(path), file.read().to_pandas(), decimal)
            case ".npy":
                with path.open("rb") as stream:
                    return _from_array(str(path), _read_npy(str(path), stream))
            case ".npz":
                return _read_npz(path, array, aside)
            case ".h5ad":
                return _from_h5ad(path, array)
    raise InputError(
        f"{path}: the formats are {', '.join(TEXT_ENDINGS)} (each also with .gz, .bz2 or .xz), "
        ".xlsx, .parquet, .npy, .npz and .h5ad. For pictures, name the folder that holds them."
    )


def read_rows(
    data: Data, role: str, notes: list[str], *, transpose: bool = False, **layout: Any
) -> tuple[Table, Rows]:
    """The table, and those of its rows that are data. `layout` goes to `read`."""
    table = read(data, role, **layout)
    table = _transposed(table) if transpose else table
    table = _resized(table, size) if (size := layout.get("size")) is not None else table
    rows, left_out = data_rows(table)
    notes += [*table.notes, *left_out]
    return table, rows


def _from_pictures(name: str, pictures: Pictures) -> Table:
    def subfolders() -> Table:
        if loose := [path for path in pictures.paths if len(path.parts) == 1]:
            raise InputError(f"{name}: {listing(loose, 3)} lie(s) in no subfolder, so in no class.")
        folders = pd.Categorical([path.parts[0] for path in pictures.paths])
        return from_frame(name, pd.DataFrame({SUBFOLDER: folders}))

    return replace(
        _from_array(name, pictures.pixels),
        locate=lambda row: f"file {pictures.paths[row]}",
        notes=pictures.notes,
        beside={SUBFOLDER: subfolders},
    )


def _resized(table: Table, side: int) -> Table:
    if not (image := ImageShape.of(table.image_shape)) or not table.image_shape:
        raise InputError(f"size applies to pictures, and {table.name} holds none.")
    if image.height == image.width == side:
        return table
    check_size(f"{table.name}, at size {side},", len(table) * image.channels * side**2)
    pixels = resized(table.numbers.reshape(-1, *table.image_shape), side)
    note = (
        f"{table.name}: cropped its pictures of {image.width} × {image.height} pixels to the "
        f"centre, and scaled them to {side} × {side}."
    )
    return replace(_from_array(table.name, pixels), notes=(note,), beside=table.beside)


def _transposed(table: Table) -> Table:
    """One sample a column. A first column of text names the features."""
    if table.image_shape:
        raise InputError(f"{table.name} is image-shaped: transpose does not apply.")
    if table.annotations is not None:
        raise InputError(f"{table.name} has one cell a row: transpose does not apply.")
    worded = np.isnan(table.numbers).all(axis=0)
    named, samples = bool(worded[:1].any()), np.flatnonzero(~worded)
    names = numbered_names(len(table))
    if named:
        names = column_names(table.name, list(table.text(0, np.arange(len(table)))))
    numbers = table.numbers[:, samples].T
    sample_names = pd.Series(table.names).iloc[samples].reset_index(drop=True)
    if table.named:
        names = [*names, unused_name("name", names)]
        numbers = np.column_stack([numbers, np.full(len(samples), np.nan)])

    def cells(j: int) -> pd.Series:
        if j == len(table):
            return sample_names
        column = pd.Series(numbers[:, j], dtype=object)
        for i in np.flatnonzero(np.isnan(numbers[:, j])):
            column[i] = table.cells(samples[i]).iloc[j]
        return column

    def locate(row: int) -> str:
        return f"sample {sample_names[row]}"

    return replace(
        table, names=names, numbers=numbers, cells=cells, locate=locate, named=named, wordless=()
    )


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def from_frame(name: str, frame: pd.DataFrame, decimal: str | None = None) -> Table:
    check_size(name, frame.size)
    decimal = decimal or "."
    names = column_names(name, list(frame.columns))
    numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
    numbers = np.empty(frame.shape, order="F")
    numbers[:, numeric] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    for j in np.flatnonzero(~numeric):
        # Through text, so that a column is judged as it would be in a CSV file.
        numbers[:, j] = to_numbers(pa.array(as_text(frame.iloc[:, j]), pa.string()), decimal)
    index = [str(level) for level in frame.index.names if level is not None]
    notes = (f"{name}: left out its index, {', '.join(index)}.",) if index else ()
    named = not all(map(str.isdecimal, names))
    table = Table(
        name, names, numbers, lambda j: frame.iloc[:, j], _locate, named, None, decimal, notes
    )
    wordless = numeric & ~np.isinf(numbers).any(axis=0)
    return replace(table, wordless=set(np.flatnonzero(wordless).tolist()))


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGED, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as {path.suffix}: {error}") from error


def _read_sheet(path: Path, sheet: str | None, header: bool | None) -> Table:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        sheets = list(map(str, book.sheet_names))
        if sheet is not None and sheet not in sheets:
            raise unknown(f"sheet of {path}", sheet, sheets)
        sheet = sheet or sheets[0]
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    # As text, so that titles and headers are found as in a CSV file.
    text = cells.to_csv(sep="\t", header=False, index=False)
    table = parse_text(f"{path} (sheet {sheet})", text, "\t", ".", header)
    others = f"{path}: read the sheet {sheet}, of {len(sheets)}. Set array to read another."
    return replace(table, notes=(others,) if len(sheets) > 1 else ())


def _read_npz(path: Path, array: str | None, aside: Collection[object]) -> Table:
    with ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
    if array is None and {"format", "shape", "data"} <= members.keys():
        raise InputError(
            f"{path} is a SciPy sparse matrix. Pass scipy.sparse.load_npz(path) in Python, or "
            "save its .toarray() as .npy."
        )
    candidates = [member for member in members if member not in aside]
    if array is None and len(candidates) != 1:
        raise InputError(f"{path} holds the arrays {list(members)}. Set array to one of them.")
    chosen = array or candidates[0]
    if chosen not in members:
        raise unknown(f"array of {path}", chosen, members)

    def load(member: str) -> tuple[str, NDArray[Any]]:
        name = f"{path} (array {member})"
        with _blamed_on(path), ZipFile(path) as archive, archive.open(members[member]) as stream:
            return name, _read_npy(name, stream)

    def neighbour(member: str) -> Table:
        name, values = load(member)
        return from_frame(name, spread_out(member, values))

    beside = {member: partial(neighbour, member) for member in members if member != chosen}
    return replace(_from_array(*load(chosen)), beside=beside)


def _from_h5ad(path: Path, array: str | None) -> Table:
    name, values, obs, others = read_h5ad(path, array)
    table = (
        from_frame(name, values) if isinstance(values, pd.DataFrame) else _from_array(name, values)
    )
    cells = obs.index
    label = cells.name if cells.name and cells.name not in obs else unused_name("cell", obs.columns)
    annotations = from_frame(f"{path} (obs)", obs.reset_index(names=label))
    unread = f"{path}: read X. Set array to read {listing(others)} instead."
    return replace(
        table,
        locate=lambda row: f"cell {cells[row]}",
        notes=(unread,) if others and not array else (),
        annotations=annotations,
    )


def spread_out(label: str, values: NDArray[Any]) -> pd.DataFrame:
    """One column named `label`, or label_1, label_2, ... where a row has several values."""
    values = np.atleast_1d(values)
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    names = [f"{label}_{j + 1}" for j in range(flat.shape[1])] if flat.shape[1] != 1 else [label]
    if flat.dtype.kind == "S":
        flat = np.char.decode(flat, errors="replace")
    return pd.DataFrame(flat.astype(flat.dtype.newbyteorder("="), copy=False), columns=names)


def _read_npy(name: str, stream: IO[bytes]) -> NDArray[Any]:
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(f"{name} holds pickled objects, which are never loaded. Save numbers.")
    check_size(name, math.prod(shape))
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _from_array(name: str, array: NDArray[Any]) -> Table:
    check_size(name, array.size)
    if array.dtype.names and array.ndim == 1:
        fields = [spread_out(label, array[label]) for label in array.dtype.names]
        return from_frame(name, pd.concat(fields, axis=1))
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise InputError(
            f"{name} has dtype {array.dtype} and shape {array.shape}; it must hold real numbers, "
            "one sample along its first axis."
        )
    if np.ma.is_masked(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    flat = np.asarray(array, array.dtype.newbyteorder("=")).reshape(len(array), -1)
    names, image_shape = numbered_names(flat.shape[1]), array.shape[1:] if array.ndim > 2 else None
    return Table(name, names, flat, lambda j: pd.Series(flat[:, j]), _locate, False, image_shape)


def _locate(row: int) -> str:
    return f"row {row + 1} (counting from 1)"
