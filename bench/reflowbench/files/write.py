"""Save generated samples."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reflowbench.errors import InputError


def write_samples(path: str | Path, samples: ArrayLike, columns: Sequence[str]) -> None:
    """Write (n, *shape) samples to a new file. A table gets one flattened sample a row."""
    path, samples = Path(path).expanduser(), np.asarray(samples)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".npy"):
        raise InputError(f"{path}: samples are written as .csv, .tsv, .parquet or .npy.")
    width = math.prod(samples.shape[1:])
    if suffix != ".npy" and len(columns) != width:
        raise InputError(f"{path}: {len(columns)} column names for samples of {width} values.")
    if path.exists():
        raise InputError(f"{path} exists already. Remove it or choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            if suffix == ".npy":
                np.save(file, samples, allow_pickle=False)
                return
            frame = pd.DataFrame(samples.reshape(len(samples), width), columns=list(columns))
            if suffix == ".parquet":
                frame.to_parquet(file, index=False)
            else:
                frame.to_csv(file, index=False, sep="\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
