"""Fit a codec to training rows, and say what it does."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.column import Column, Space
from reflowbench.dataio.numbers import Scale
from reflowbench.dataio.table import Floats, listing
from reflowbench.dataio.transforms import Constant, Gaps
from reflowbench.errors import InputError

PIXELS = 1 << 20  # enough to fit a map to
# Under one scale, a feature whose own is this many times smaller would be lost.
DWARFED = 20


def fit_table(columns: list[Column], sides: list[Floats], space: Space, standardise: bool) -> Codec:
    """To the training rows of the target and any source together."""
    fitted = []
    for j, column in enumerate(columns):
        own = [side[:, j] for side in sides]
        # What only says which side a row is from is the target's constant.
        own = own[:1] if all((values == values[0]).all() for values in own) else own
        fitted.append(column.fit(np.concatenate(own), space, standardise))
    units = _units(space, standardise, "each column")
    if any(column.transform.categories for column in fitted):
        units += "; categories and gaps are one-hot"
    return Codec(tuple(fitted), (len(fitted),), f"{units}.")


def fit_pixels(
    train: NDArray[Any], shape: tuple[int, ...], space: Space, standardise: bool
) -> Codec:
    """One map for all values, which keeps a picture a picture, unless they are unlike features."""
    rows = train.reshape(-1, shape[-1])
    some = train[:: train.size // PIXELS + 1].reshape(-1, shape[-1]).astype(np.float64)
    if len(some) < len(rows):
        some = np.vstack([some, rows.min(axis=0), rows.max(axis=0)])
    widths = np.ptp(np.quantile(some, [0.25, 0.75], axis=0), axis=0)
    whole = np.ptp(np.quantile(some, [0.02, 0.98]))
    apart = train.itemsize > 1 and ((widths > 0) & (DWARFED * widths < whole)).any()
    columns = [
        Column(f"c{j + 1}").fit(values, space, standardise)
        for j, values in enumerate(some.T if apart else [some.ravel()])
    ]
    # A feature that never varies keeps its place in the array.
    for j, own in enumerate(column.transform for column in columns):
        if apart and isinstance(own, Constant):
            fixed = Scale(own.value, own.value, centre=own.value, low=own.value, high=own.value)
            columns[j] = replace(columns[j], transform=fixed)
    what = "each position on the last axis" if apart else "all pixels together"
    return Codec(tuple(columns), shape, f"{_units(space, standardise, what)}.")


def describe(codec: Codec, unfitted: list[Column], name: str) -> list[str]:
    if not codec.dimension:
        raise InputError(f"{name} has nothing to learn: its training rows are all equal.")
    if not unfitted:
        return [f"Using samples of shape {codec.shape}. {codec.units}"]
    used = [column for column in codec.columns if column.transform.width]
    pairs = zip(codec.columns, unfitted, strict=True)
    groups = {
        f"Using {len(used):,} features": used,
        "Categories": [column for column in used if column.labels],
        "Dates": [column for column in used if column.dates],
        "With gaps": [column for column in used if isinstance(column.transform, Gaps)],
        "Constant in training, and put back in samples": [
            column for column in codec.columns if not column.transform.width
        ],
        "With labels that are too rare to be sampled": [
            column for column, before in pairs if len(column.labels) < len(before.labels)
        ],
        "With far values, which are kept and set no scale": [
            column for column in used if any(getattr(column.numbers, "tails", ()))
        ],
    }
    notes = [f"{what}: {listing([c.name for c in own])}." for what, own in groups.items() if own]
    return [*notes, codec.units]


def _units(space: Space, standardise: bool, what: str) -> str:
    if space == "ranks":
        return f"Values are normal quantiles of their ranks in the training rows, for {what}"
    if standardise:
        return f"Values are standardised by the training rows' mean and sd, for {what}"
    return "Values are in the data's own units"
