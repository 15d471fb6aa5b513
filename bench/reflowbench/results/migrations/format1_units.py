"""The units of a format 1 flow that was trained on a user's data.

Format 1 stored no scaling, only a hash of the prepared arrays. So this file keeps that format's
choice of columns, split and standardisation, bit for bit. Never improve it.
"""

import pickle
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib.hashing import NumpyHasher
from numpy.typing import NDArray

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.read import read
from reflowbench.errors import InputError
from reflowbench.results.migrations.format2_codec import affine_codec

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

ID_WORDS = re.compile(r"id|idx|index|row|rownum|rowname|rowid|barcode|obs|no|nr")
LABEL_WORDS = re.compile(
    r"(label|class|target|cluster|category|group|batch|condition|sample|type|celltype|digit"
    r"|leiden|louvain|donor|replicate|stage|time|timepoint|timestamp|day|date)(e?s)?"
)


class Table(NamedTuple):
    name: str
    names: list[str]
    numbers: NDArray[Any]
    """Every row, with NaN where a cell is no number."""
    text: Callable[[int], NDArray[Any]]
    """A column's cells as they were written."""
    named: bool
    image_shape: tuple[int, ...] | None


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """joblib's hash, which pickles a dtype by Python's default protocol: 4 until 3.13, then 5."""

    def __init__(self, protocol: int) -> None:
        super().__init__()
        self._protocol = protocol

    def save(self, obj: Any) -> None:
        if isinstance(obj, np.dtype):
            self._hash.update(b"_HASHED_DTYPE" + pickle.dumps(obj, self._protocol))
        else:
            super().save(obj)


def _read(data: Any, role: str, options: dict[str, Any]) -> Table:
    """Today's reader will do, since the hash shows whether it finds the same numbers."""
    layout: dict[str, Any] = {
        x: options.get(x) for x in ("delimiter", "decimal", "header", "array")
    }
    table = read(data, role, **layout)
    return Table(
        table.name,
        table.names,
        table.numbers,
        lambda column: table.text(column, np.arange(len(table))),
        table.named,
        table.image_shape,
    )


def format1_data(
    options: dict[str, Any], dim: int, digest: str
) -> tuple[Codec, NDArray[np.float32] | None]:
    """The flow's codec and, if it started from data, the source's held-out rows.

    `options` are the fields of the stored `file(...)` spec, and `digest` is its `data` hash.
    """
    sides = _sides(options)
    table = sides[0][0]
    changed = InputError(f"The data of {table.name} have changed since the flow was trained.")
    if not all(len(rows) for _, rows in sides):
        raise changed
    names, matrices = _features(sides, options)
    if not all(m.shape[1] == len(names) > 0 and np.isfinite(m).all() for m in matrices):
        raise changed
    parts = [part for matrix in matrices for part in _split(matrix, options.get("heldout", 0.2))]
    if not all(map(len, parts)):
        raise changed
    standardise, shape = options.get("standardise", True), table.image_shape or (len(names),)
    train = parts[0] if len(parts) == 2 else np.concatenate(parts[::2])
    centre, scale, kept = _scaling(train, standardise, bool(table.image_shape))
    arrays = [((p[:, kept] - centre[kept]) / scale[kept]).astype(np.float32, "C") for p in parts]
    unit = (np.array([[0.0], [1.0]]) * kept * scale + centre).reshape(2, *shape)
    hashes = (_Hasher(protocol).hash([*arrays[2:], *arrays[:2], unit]) for protocol in (4, 5))
    if kept.sum() != dim or digest not in hashes:
        raise changed
    source = arrays[3] if arrays[2:] else None
    return affine_codec(centre, scale * kept, names, shape), source


def _sides(options: dict[str, Any]) -> list[tuple[Table, Rows]]:
    sides = []
    for role in ("target", "source"):
        value = options.get(f"{role}_value")
        if options.get(role) is not None:
            table = _read(options[role], role, options)
        elif value is None:
            break
        picked = np.full(len(table.numbers), value is None)
        if value is not None and options["by"] in table.names:
            by, text = table.names.index(options["by"]), str(value).strip()
            number = pd.to_numeric(text.replace(",", "."), errors="coerce")
            picked = (table.text(by) == text) | (table.numbers[:, by] == number)
        sides.append((table, np.flatnonzero(picked)))
    return sides


def _features(
    sides: list[tuple[Table, Rows]], options: dict[str, Any]
) -> tuple[list[str], list[Floats]]:
    wanted, dropped = (
        list(dict.fromkeys(filter(None, map(str.strip, (options.get(option) or "").split(",")))))
        for option in ("columns", "drop")
    )
    automatic = "*" in wanted or not wanted
    chosen = []
    for table, _ in sides:
        # Text was judged on the whole column, and any other gap in the rows used was an error.
        used = np.concatenate([rows for other, rows in sides if other is table])
        numeric = dict(zip(table.names, np.isfinite(table.numbers[used]).all(axis=0), strict=True))
        chosen.append(
            [
                name
                for name in (table.names if automatic else wanted)
                if numeric.get(name) and name not in (*dropped, options.get("by"))
                if name in wanted or table.image_shape or not _is_id_or_label(table, name)
            ]
        )
    names = chosen[0]
    matrices = []
    for (table, rows), own in zip(sides, chosen, strict=True):
        position = {name: j for j, name in enumerate(table.names)}
        columns = np.array([position[x] for x in (names if set(own) == set(names) else own)], int)
        matrices.append(table.numbers[rows[:, None], columns].astype(np.float64))
    if automatic and not sides[0][0].image_shape and len(chosen[-1]) == len(names):
        lone = _lone_label(np.concatenate(matrices))
        if lone is not None and names[lone] not in wanted:
            return names[:lone] + names[lone + 1 :], [np.delete(m, lone, 1) for m in matrices]
    return names, matrices


def _is_id_or_label(table: Table, name: str) -> bool:
    values = table.numbers[:, table.names.index(name)].astype(np.float64)
    values = values[np.isfinite(values)]
    whole, few, distinct = _traits(values)
    steps = np.diff(values)
    if re.fullmatch(r"Unnamed: 0(\.\d+)?|level_0|__index_level_\d+__", name):
        return True
    if LABEL_WORDS.fullmatch(name.lower()):
        return True
    dense = distinct and len(values) ** 2 > 16 * float(np.ptp(values))
    if whole and len(values) > 2 and (np.mean(steps == 1) > 0.9 or dense):
        return True
    if whole and name == table.names[0] and (not table.named or (steps > 0).all()):
        others = [column for column in table.numbers.T[1:] if np.isfinite(column).all()]
        integers = [column for column in others if _traits(column[:1000].astype(np.float64))[0]]
        alike = any(_traits(column)[2] for column in integers) if distinct else integers or few
        if others and not alike:
            return True
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]
    if not words or words[-1].isdecimal():
        return False
    lone_y = words == ["y"] and not {"x", "X"} & set(table.names)
    like_label = lone_y or any(map(LABEL_WORDS.fullmatch, words))
    return bool(whole and ID_WORDS.fullmatch(words[-1])) or (like_label and few)


def _lone_label(matrix: Floats) -> int | None:
    varying = {j: _traits(column) for j, column in enumerate(matrix.T) if np.ptp(column)}
    discrete = sum(whole or few for whole, few, _ in varying.values())
    integers = [j for j, (whole, few, _) in varying.items() if whole and few]
    if 2 * discrete <= len(varying) + 1 and discrete != len(varying):
        return integers[0] if len(integers) == 1 else None
    counts = {j: np.unique(matrix[:, j], return_counts=True)[1] for j in integers}
    balanced = [j for j, n in counts.items() if len(n) > 2 and n.max() < 2 * n.min()]
    width = matrix.shape[1]
    return balanced[0] if width > 20 and balanced in ([0], [width - 1]) else None


def _traits(values: NDArray[Any]) -> tuple[bool, bool, bool]:
    """Whether the values are whole, few, and all distinct."""
    count = len(np.unique(values))
    return bool((values == np.rint(values)).all()), count <= 20, count == len(values)


def _split(matrix: Floats, heldout: float) -> list[Floats]:
    """The training and held-out rows, column-major, which sets the order of later sums."""
    digest = np.zeros(len(matrix), dtype=np.uint64)
    for column in matrix.T:
        digest = pd.util.hash_array(digest ^ (column + 0.0).view(np.uint64))
    group, distinct = pd.factorize(digest)
    count, rng = len(distinct), np.random.RandomState(0)
    held = (rng.permutation(count) < np.clip(round(heldout * count), 2, count - 2))[group]
    order = rng.permutation(len(matrix))
    return [matrix.T.take(order[held[order] == side], axis=1).T for side in (False, True)]


def _scaling(
    train: Floats, standardise: bool, image: bool
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    low, high = train.min(axis=0), train.max(axis=0)
    kept = (high - low > 4 * np.spacing(abs(high))) | image
    centre, scale = np.zeros(len(kept)), np.ones(len(kept))
    if standardise and image:
        centre[:], scale[:] = train.mean(), train.std()
    elif standardise and kept.any():
        columns = [train[:, j] for j in np.flatnonzero(kept)]
        offsets = (np.abs(column - np.median(column)) for column in columns)
        reach, moved = np.array([(o.max(), np.count_nonzero(o)) for o in offsets]).T
        spread, rare = np.array([column.std() for column in columns]), moved < 0.1 * len(train)
        typical = np.median(spread[~rare]) if not rare.all() else reach.max() / 3
        widened = np.maximum(reach / 3, np.where(moved < 10, typical, 0))
        centre, scale[kept] = train.mean(axis=0), np.where(rare, widened, spread)
    return np.where(kept, centre, low), scale, kept
