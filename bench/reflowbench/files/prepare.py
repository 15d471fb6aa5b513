"""From a user's data to checked, split and standardised arrays. See docs/data-files.md."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reflowbench.errors import InputError
from reflowbench.files.features import features
from reflowbench.files.read import Data, read
from reflowbench.files.rows import pick, split
from reflowbench.files.scaling import Scaling, fit_scaling
from reflowbench.files.table import Floats, Rows, Table, listing

ROLES = ("target", "source")


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows to train and to test on, (n, d), and the way back to the user's units.

    `columns` and `shape` describe one restored sample. They count constant columns; d does not.
    """

    target_train: NDArray[np.float32]
    target_heldout: NDArray[np.float32]
    source_train: NDArray[np.float32] | None
    source_heldout: NDArray[np.float32] | None
    columns: tuple[str, ...]
    shape: tuple[int, ...]
    notes: tuple[str, ...]
    scaling: Scaling

    @property
    def units(self) -> str:
        """One sentence for the report."""
        return self.scaling.units

    def restore(self, x: ArrayLike) -> Floats:
        """(..., d) in training units -> (..., *shape) in the user's."""
        x = _samples(x, self.target_train.shape[1:])
        return self.scaling.inverse(x).reshape(*x.shape[:-1], *self.shape)

    def transform(self, raw: ArrayLike) -> NDArray[np.float32]:
        """(..., *shape) in the user's units -> (..., d) in training units."""
        raw = _samples(raw, self.shape)
        return self.scaling.forward(raw.reshape(*raw.shape[: -len(self.shape)], len(self.columns)))


def prepare(
    target: Data,
    source: Data | None = None,
    *,
    columns: str | None = None,
    drop: str | None = None,
    by: str | None = None,
    target_value: object = None,
    source_value: object = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    array: str | None = None,
    standardise: bool = True,
    heldout: float = 0.2,
) -> Prepared:
    """Read, check, split and standardise. Raises InputError, naming the file, row and column."""
    if not 0 < heldout < 1:
        raise InputError(f"heldout is the share of rows held out, between 0 and 1; got {heldout}.")
    load = partial(read, delimiter=delimiter, decimal=decimal, header=header, array=array)
    tables = [load(target, "target")] + ([] if source is None else [load(source, "source")])
    notes = [note for table in tables for note in table.notes]
    sides = _sides(tables, by, (target_value, source_value))
    matrices, names, left_out = features(sides, columns, drop, by)
    notes += left_out
    name, image_shape = tables[0].name, tables[0].image_shape

    parts = []  # the target's training and held-out rows, then the source's
    for role, value, (table, rows) in zip(ROLES, (target_value, source_value), sides, strict=False):
        where = table.name if value is None else f"{table.name} where {by} = {value}"
        matrix = matrices.pop(0)
        train, held, repeats = split(where, matrix, heldout)
        parts += [matrix.T.take(chosen, axis=1).T for chosen in (train, held)]  # column-major
        notes.append(
            f"{role.title()}: {len(rows):,} rows of {where}; {len(train):,} to train on, "
            f"{len(held):,} held out."
            + (f" {repeats:,} repeat another row and stay on its side." if repeats else "")
        )
    del tables, sides, table, matrix  # gigabytes, at a million rows

    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        pooled = parts[0] if len(parts) == 2 else np.concatenate(parts[::2])
        scaling = fit_scaling(pooled, standardise=standardise, image=bool(image_shape))
        arrays = [scaling.forward(part) for part in parts]
    used = np.array(names)[scaling.kept].tolist()
    for x in [*arrays, scaling.scale[None, scaling.kept]]:
        if not (finite := np.isfinite(np.asarray(x)).all(axis=0)).all():
            raise InputError(f"{name}, column {used[finite.argmin()]}: beyond float32's range.")
    if constant := np.array(names)[~scaling.kept].tolist():
        notes.append(f"Left out {listing(constant)}: constant in training, put back in samples.")
    what = f"images of shape {image_shape}" if image_shape else listing(used)
    notes.append(f"Using {len(used):,} features: {what}.")
    source_train, source_heldout = arrays[2:] or (None, None)
    return Prepared(
        target_train=arrays[0],
        target_heldout=arrays[1],
        source_train=source_train,
        source_heldout=source_heldout,
        columns=tuple(names),
        shape=image_shape or (len(names),),
        notes=tuple(notes),
        scaling=scaling,
    )


def _sides(
    tables: list[Table], by: str | None, values: tuple[object, object]
) -> list[tuple[Table, Rows]]:
    """The table and rows of the target and, if there is one, of the source."""
    if by is None and any(value is not None for value in values):
        raise InputError("target-value and source-value need by, the column that holds them.")
    one_file = len(tables) == 1
    if one_file and values[1] is not None:
        tables = tables * 2
    sides = []
    for role, table, value in zip(ROLES, tables, values, strict=False):
        # Of two files, `by` may pick rows in just one.
        if by is None or (value is None and not one_file and values != (None, None)):
            sides.append((table, np.arange(len(table))))
        else:
            sides.append((table, pick(table, by, value, f"{role}-value")))
    if one_file and len(sides) == 2 and np.array_equal(sides[0][1], sides[1][1]):
        raise InputError(f"target-value and source-value pick the same rows of {tables[0].name}.")
    return sides


def _samples(values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    samples = np.asarray(values, dtype=np.float64)
    if samples.shape[-len(shape) :] != shape:
        raise InputError(f"Expected samples of shape {shape}; got an array of {samples.shape}.")
    return samples
