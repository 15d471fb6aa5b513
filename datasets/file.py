from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from reflowbench import FiniteDataset, Split
from reflowbench.files.prepare import Prepared, prepare


class File(FiniteDataset):
    """Your data: a CSV, TSV, Parquet, .npy or .npz file, or in Python an array or DataFrame."""

    target_: Path | np.ndarray | pd.DataFrame
    source_: Path | np.ndarray | pd.DataFrame | None = None
    columns: str | None = None
    drop: str | None = None
    by: str | None = None
    target_value: str | int | float | None = None
    source_value: str | int | float | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    array: str | None = None
    standardise: bool = True
    heldout: float = 0.2

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(**self.values())

    def load(self) -> tuple[Split | None, Split]:
        data = self.prepared
        target = Split(torch.from_numpy(data.target_train), torch.from_numpy(data.target_heldout))
        if data.source_train is None:
            return None, target
        return Split(*map(torch.from_numpy, (data.source_train, data.source_heldout))), target

    def units(self) -> str:
        return self.prepared.units

    def notes(self) -> tuple[str, ...]:
        return self.prepared.notes

    def column_names(self) -> tuple[str, ...]:
        return self.prepared.columns

    def restore(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.prepared.restore(x.numpy()))

    def images(self, x: Tensor) -> Tensor | None:
        pictures, real = (
            self.restore(points).squeeze(1).squeeze(-1)
            for points in (x, self.splits[1].heldout[:256])
        )
        if pictures.ndim == 4 and pictures.shape[1] == 3 != pictures.shape[3]:
            pictures = pictures.movedim(1, 3)
        if pictures.ndim < 3 or pictures.shape[3:] not in ((), (3,)):
            return None
        return ((pictures - real.min()) / (real.max() - real.min())).clamp(0, 1)
