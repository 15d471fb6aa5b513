from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from reflowbench.dataio.column import Space
from reflowbench.dataio.prepare import Prepared, prepare
from reflowbench.datasets._prepared import PreparedData


class File(PreparedData):  # type: ignore[misc]
    """Your data: a table, an array or a folder of pictures."""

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
    transpose: bool = False
    size: int | None = None
    condition: str | np.ndarray | pd.DataFrame | None = None
    group: str | None = None
    kinds: str | None = None
    space: Space | None = None
    standardise: bool = True
    heldout: float = 0.2

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(**self.values())
