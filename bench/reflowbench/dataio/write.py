"""Save generated samples."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from reflowbench.core.folders import SAMPLES_MARK
from reflowbench.dataio.codec import Codec
from reflowbench.dataio.conditions import decode_condition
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
    samples: NDArray[Any],
    codec: Codec,
    *,
    times: Sequence[float] | None = None,
    **beside: Any,
) -> None:
    """Write decoded samples, (n, *shape) or with `times` (n, times, *shape), to a new file.

    A table also holds what `as_table` takes `beside` them, and an .npy file the samples alone.
    """
    check_output(path)
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    content: Any = samples
    if suffix in PICTURES:
        content = as_bytes(samples.reshape(-1, *codec.shape), codec)
        content = sheet(content, len(times) if times else None) if suffix == SHEET else content
    elif suffix != ".npy":
        content = as_table(samples, codec, times=times, **beside)
    elif codec.holds_text:
        raise InputError(f"{path} cannot hold text or dates. End it with .csv, .tsv or .parquet.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Only what is whole gets the name, even if the process is killed.
        with TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as scratch:
            _save(draft := Path(scratch, f"samples{suffix}"), content)
            check_output(path)
            draft.rename(path)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be written: {error}.") from error


def _save(path: Path, content: Any) -> None:
    if path.suffix == FOLDER:
        path.mkdir()
        (path / SAMPLES_MARK).touch()
        for i, picture in enumerate(content):
            Image.fromarray(picture).save(path / f"{i:0{len(str(len(content) - 1))}}.png")
    elif path.suffix == SHEET:
        content.save(path)
    elif path.suffix == ".npy":
        np.save(path, content, allow_pickle=False)
    elif path.suffix == ".parquet":
        content.to_parquet(path, index=False)
    else:
        content.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")


def as_table(
    samples: NDArray[Any],
    codec: Codec,
    carried: pd.DataFrame | None = None,
    condition: ArrayLike | None = None,
    times: Sequence[float] | None = None,
) -> pd.DataFrame:
    """One row a sample and time. `condition` is encoded, one a sample.

    The columns that the training table had are in its order, after any others.
    """
    n = len(samples)
    leading = [] if carried is None else [(str(name), own.array) for name, own in carried.items()]
    if times is not None and (carried is None or not leading or carried.duplicated().any()):
        leading.insert(0, ("id", np.arange(n)))
    if condition is not None:
        leading += [(str(k), own.array) for k, own in decode_condition(codec, condition).items()]
    if times is not None:
        leading = [(name, column.repeat(len(times))) for name, column in leading]
        leading.append(("t", np.tile(np.asarray(times, np.float64), n)))
    columns: dict[str, Any] = {}
    for name, column in leading:
        columns[unused_name(name, {*codec.names, *columns})] = column
    table = pd.concat([pd.DataFrame(columns), codec.frame(samples)], axis=1)
    place = {name: j for j, name in enumerate(codec.order)}
    return table[sorted(table, key=lambda name: place.get(str(name), -1))]
