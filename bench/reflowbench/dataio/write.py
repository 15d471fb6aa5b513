"""Save generated samples."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.kinds import WHOLE_KINDS
from reflowbench.dataio.read import unused_name
from reflowbench.dataio.sheets import as_bytes, sheet
from reflowbench.errors import InputError

SHEET, FOLDER = PICTURES = (".png", "")


def check_output(path: str | Path) -> None:
    """Raise now what `write_samples` would raise for this path after the work is done."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".csv", ".tsv", ".parquet", ".npy", *PICTURES):
        raise InputError(
            f"{path}: samples are written as .csv, .tsv, .parquet or .npy, and pictures also as a "
            ".png sheet or, under a name with no ending, as a folder."
        )
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Remove it or choose another name.")


def write_samples(
    path: str | Path,
    samples: ArrayLike,
    codec: Codec,
    *,
    carried: pd.DataFrame | None = None,
    condition: ArrayLike | None = None,
    times: Sequence[float] | None = None,
) -> None:
    """Write decoded samples, (n, *shape) or with `times` (n, times, *shape), to a new file.

    `condition` is encoded, one a sample or one for all. An .npy file holds the samples alone.
    """
    check_output(path)
    path, samples = Path(path).expanduser(), np.asarray(samples)
    shape = codec.shape if times is None else (len(times), *codec.shape)
    if samples.shape[1:] != shape:
        raise InputError(f"Expected samples of shape {shape}; got an array of {samples.shape}.")
    suffix = path.suffix.lower()
    content: Any = samples
    if suffix in PICTURES:
        content = as_bytes(samples.reshape(-1, *codec.shape), codec)
        content = sheet(content, len(times) if times else None) if suffix == SHEET else content
    elif suffix != ".npy":
        content = _table(samples, codec, carried, condition, times)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == FOLDER:
            _save_folder(path, content)
            return
        file = path.open("xb")
        try:
            with file:
                _save(file, content, suffix)
        except BaseException:
            path.unlink()
            raise
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be written: {error}.") from error


def _save_folder(folder: Path, pictures: NDArray[np.uint8]) -> None:
    folder.mkdir()
    try:
        for i, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{i:0{len(str(len(pictures) - 1))}}.png")
    except BaseException:
        shutil.rmtree(folder)
        raise


def _save(file: IO[bytes], content: Any, suffix: str) -> None:
    if suffix == SHEET:
        content.save(file, "PNG")
    elif suffix == ".npy":
        np.save(file, content, allow_pickle=False)
    elif suffix == ".parquet":
        content.to_parquet(file, index=False)
    else:
        content.to_csv(file, index=False, sep="\t" if suffix == ".tsv" else ",")


def _table(
    samples: NDArray[Any],
    codec: Codec,
    carried: pd.DataFrame | None,
    condition: ArrayLike | None,
    times: Sequence[float] | None,
) -> pd.DataFrame:
    """One row a sample and time: the carried columns, the condition, the time, the values."""
    n = len(samples)
    leading = [] if carried is None else [(str(name), own.array) for name, own in carried.items()]
    if times is not None and (carried is None or not leading or carried.duplicated().any()):
        leading.insert(0, ("id", np.arange(n)))
    if condition is not None:
        decoded = codec.decode_condition(condition).reshape(-1, len(codec.condition_columns))
        if not codec.classes:  # float32 held no more digits than these
            decoded = _rounded(decoded, codec)
        decoded = decoded.repeat(n, axis=0) if len(decoded) == 1 else decoded
        leading += zip(codec.condition_columns, decoded.T, strict=True)
    for name, column in leading:
        if len(column) != n:
            raise InputError(f"Column {name} has {len(column):,} rows for {n:,} samples.")
    if times is not None:
        leading = [(name, column.repeat(len(times))) for name, column in leading]
        leading.append(("t", np.tile(np.asarray(times, np.float64), n)))

    columns: dict[str, Any] = {}
    for name, column in leading:
        columns[unused_name(name, {*codec.columns, *columns})] = column
    values = samples.reshape(-1, len(codec.columns))
    # Paths between whole numbers are not whole.
    whole = ((values == np.rint(values)) & (abs(values) < 2**53)).all(axis=0)
    whole &= np.isin(codec.kinds, (*WHOLE_KINDS, "constant"))
    for name, column, is_whole in zip(codec.columns, values.T, whole, strict=True):
        columns[name] = column.astype(np.int64) if is_whole else column
    return pd.DataFrame(columns)


def _rounded(vectors: NDArray[Any], codec: Codec) -> NDArray[Any]:
    assert codec.condition_maps
    digits = 5 - np.floor(np.log10(codec.condition_maps.scale)).astype(int)
    return np.column_stack([v.round(d) + 0.0 for v, d in zip(vectors.T, digits, strict=True)])
