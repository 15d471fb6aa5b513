"""Read an AnnData file. Of its matrices, only the one that is asked for is loaded."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from reflowbench.dataio.table import check_size
from reflowbench.errors import InputError, unknown

ENDING = ".h5ad"


def read_h5ad(path: Path, array: str | None) -> tuple[str, Any, pd.DataFrame, list[str]]:
    """The matrix's name, its values, `obs`, and the names of the file's other matrices.

    The values are a DataFrame where their columns have names.
    """
    try:
        import h5py
        from anndata.io import read_elem
    except ImportError as error:
        raise InputError(f'{path} needs anndata: pip install "reflowbench[h5ad]"') from error

    with h5py.File(path, "r") as file:
        if not all(isinstance(file.get(name), h5py.Group) for name in ("obs", "var")):
            raise InputError(f"{path} is no AnnData file, or one from before anndata 0.7.")
        places = ["X"] * ("X" in file)
        places += [f"{group}/{key}" for group in ("obsm", "layers") for key in file.get(group, ())]
        short = [place.rpartition("/")[2] for place in places]
        # A name that two matrices share is given with its group.
        named = {s if short.count(s) == 1 else p: p for s, p in zip(short, places, strict=True)}
        chosen = array or "X"
        if (place := named.get(chosen, chosen)) not in places:
            raise unknown(f"array of {path}", chosen, named)
        name, stored = f"{path} (array {chosen})", file[place]
        check_size(
            name, math.prod(map(int, stored.attrs.get("shape", getattr(stored, "shape", ()))))
        )
        values = read_elem(stored)
        values = values.toarray() if hasattr(values, "toarray") else values
        if isinstance(values, pd.DataFrame):
            values = values.reset_index(drop=True)
        elif not place.startswith("obsm/"):
            values = pd.DataFrame(values, columns=read_elem(file["var"]).index, copy=False)
        return name, values, read_elem(file["obs"]), [k for k in named if named[k] != place]
