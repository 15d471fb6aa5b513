"""Small time courses, as a table and as an AnnData file."""

import warnings

import numpy as np
import pandas as pd


def cells(days=(0, 1, 3, 4), rows=100):
    """They move 4 a day along x. Their days are unevenly spaced, and their rows are shuffled."""
    rng = np.random.default_rng(0)
    day = rng.permutation(np.repeat(days, rows))
    frame = pd.DataFrame({"name": [f"c{i:04}" for i in range(len(day))], "day": day})
    return frame.assign(x=rng.normal(4 * day, 0.5), y=rng.normal(0, 0.5, len(day)))


def write_h5ad(path, frame, **matrices):
    with warnings.catch_warnings(action="ignore"):
        import anndata

        # The pinned anndata cannot write the strings of pandas 3.
        with pd.option_context("future.infer_string", False):
            obs = frame.drop(columns=["x", "y"])
            obs = obs.astype({name: object for name in obs if obs[name].dtype == "str"})
            obs = obs.set_index("name").rename_axis(None)
            obs.columns = obs.columns.astype(object)
            matrices.setdefault("X", frame[["x", "y"]].to_numpy())
            var = pd.DataFrame(index=["x", "y"])
            anndata.AnnData(obs=obs, var=var, **matrices).write_h5ad(path)
    return path
