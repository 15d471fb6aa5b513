"""Tell from training rows where each column's bulk lies, and which values are valid in it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reflowbench.dataio.table import Floats, listing
from reflowbench.errors import InputError, unknown

KINDS = ("real", "positive", "whole", "bounded", "binary", "count", "spike")
WHOLE_KINDS = ("whole", "bounded", "binary", "count")
CLASS = "class"  # for the condition's column only

STRAY_WIDTHS = 1.5  # a stray lies this many widths of the core beyond the core
MANY_ZEROS = 0.05
BOUND_SHARE, BOUND_ROWS = 0.04, 5  # an extreme value that so many rows hold is a bound
FAMILY_SIZE = 4
CELLS_AT_ONCE = 1 << 20


class Profile(NamedTuple):
    """One entry a column. The core leaves out about 2% at each end; the bulk, only strays."""

    least: Floats
    most: Floats
    core_low: Floats
    core_high: Floats
    bulk_low: Floats
    bulk_high: Floats
    low: Floats  # from here on, of the bulk
    high: Floats
    smallest: Floats  # the least size of a value that is not zero
    at_low: Floats  # shares of the rows
    at_high: Floats
    zeros: Floats
    unusual: Floats  # the share that differs from the median
    whole: NDArray[np.bool_]


def by_columns(
    values: Floats, measure: Callable[[Floats, slice], Sequence[NDArray[Any]]]
) -> list[NDArray[Any]]:
    """Measure a few columns at a time, which bounds memory and spares a loop over them all."""
    size = max(1, CELLS_AT_ONCE // len(values))
    blocks = [slice(start, start + size) for start in range(0, values.shape[1], size)]
    measured = [measure(values[:, block], block) for block in blocks]
    return [np.concatenate(parts) for parts in zip(*measured, strict=True)]


def profile(train: Floats) -> Profile:
    return Profile(*by_columns(train, lambda block, _: _profile(block)))


def _profile(values: Floats) -> Profile:
    values = np.sort(np.asfortranarray(values), axis=0)
    n, columns = len(values), np.arange(values.shape[1])
    unusual = (values != values[n // 2]).sum(axis=0)
    # Strays in 1% of the cells are trimmed, whatever their luck; a cluster of 3% is not.
    trim = np.minimum(int(0.015 * n + 0.15 * n**0.5) + 1, unusual // 4)
    core_low, core_high = values[trim, columns], values[n - 1 - trim, columns]
    is_whole = (values == np.rint(values)) & (abs(values) < 2**53)
    reach = STRAY_WIDTHS * np.maximum(core_high - core_low, 4 * is_whole.all(axis=0))
    bulk_low, bulk_high = core_low - reach, core_high + reach
    bulk = (values >= bulk_low) & (values <= bulk_high)
    low = values.min(axis=0, where=bulk, initial=np.inf)
    high = values.max(axis=0, where=bulk, initial=-np.inf)
    return Profile(
        values[0].copy(),
        values[-1].copy(),
        core_low,
        core_high,
        bulk_low,
        bulk_high,
        low,
        high,
        smallest=abs(values).min(axis=0, where=values != 0, initial=np.inf),
        at_low=(values == low).mean(axis=0),
        at_high=(values == high).mean(axis=0),
        zeros=(values == 0).mean(axis=0),
        unusual=unusual / n,
        whole=is_whole.all(axis=0, where=bulk),
    )


def infer(found: Profile, rows: int) -> NDArray[Any]:
    """One of KINDS, or "constant", a column."""
    many_zeros = found.zeros >= MANY_ZEROS
    tests = {
        # 0.1 + 0.2 beside 0.3 is still a constant.
        "constant": found.most - found.least <= 4 * np.spacing(abs(found.most)),
        "binary": found.whole & (found.low == 0) & (found.high == 1),
        "bounded": found.whole & is_bound(found.at_high, rows),
        "count": found.whole & many_zeros & (found.low == 0),
        "whole": found.whole,
        "spike": many_zeros,
        "positive": found.low >= 0,
    }
    return np.select(list(tests.values()), list(tests), "real").astype(object)


def is_bound(share: Floats, rows: int) -> NDArray[np.bool_]:
    return share >= max(BOUND_SHARE, BOUND_ROWS / rows)


def family(
    found: Profile, kinds: NDArray[Any], rows: int
) -> tuple[NDArray[np.bool_], float, float]:
    """The columns that share one range, as pixels from 0 to 16 do, and that range.

    A border pixel belongs to it, though its training rows may never pass 1.
    """
    ranges = np.column_stack([found.low, found.high])[kinds == "bounded"]
    shared, counts = np.unique(ranges, axis=0, return_counts=True)
    if counts.max(initial=0) < max(FAMILY_SIZE, found.whole.sum() / 4):
        return np.zeros(len(kinds), bool), 0, 0
    low, high = shared[counts.argmax()]
    flag = (kinds == "binary") & is_bound(found.at_high, rows)
    within = (found.low >= low) & (found.high <= high)
    return np.isin(kinds, WHOLE_KINDS) & within & ~flag, low, high


def parse_kinds(option: str | None, names: Sequence[str]) -> dict[str, str]:
    """ "age=real,flag=binary" as a mapping. The name * stands for all other columns."""
    chosen, rest = {}, (option or "").strip()
    while rest:
        name, equals, rest = rest.partition("=")  # a name may hold commas, and a kind cannot
        kind, _, rest = (part.strip() for part in rest.partition(","))
        name = name.strip()
        if not equals:
            raise InputError(f"kinds is written as 'age=real,flag=binary'; got {option!r}.")
        if name != "*" and name not in names:
            raise unknown("column in kinds:", name, names)
        if kind not in (*KINDS, CLASS):
            raise unknown("kind", kind, (*KINDS, CLASS))
        chosen[name] = kind
    return chosen


def overrule(
    kinds: NDArray[Any], chosen: dict[str, str], names: Sequence[str], found: Profile
) -> NDArray[Any]:
    """The kinds with the user's choices, each of which must fit the column's values."""
    needs = {
        "positive": ("no negative values", found.low >= 0),
        "binary": ("only 0 and 1", found.whole & (found.low >= 0) & (found.high <= 1)),
        "count": ("whole numbers from 0 up", found.whole & (found.low >= 0)),
        "whole": ("whole numbers", found.whole),
        "bounded": ("whole numbers", found.whole),
        CLASS: ("to be the condition", np.zeros(len(names), bool)),
    }
    kinds = kinds.copy()
    for j, name in enumerate(names):
        kind = chosen.get(name, chosen.get("*"))
        if kind in needs and not needs[kind][1][j]:
            raise InputError(
                f"Column {name} runs from {found.low[j]:g} to {found.high[j]:g} and cannot be "
                f"{kind} (kinds), which needs {needs[kind][0]}."
            )
        if kind and kinds[j] != "constant":
            kinds[j] = kind
    return kinds


def describe(kinds: Sequence[str], names: Sequence[str]) -> list[str]:
    """A note on the columns that are not plain real numbers."""
    groups = [
        f"{kind} ({listing(members, 4)})"
        for kind in KINDS[1:]
        if (members := [name for name, own in zip(names, kinds, strict=True) if own == kind])
    ]
    advice = "Set kinds to overrule one, as in 'NAME=real', and name any label in drop."
    return [f"Samples keep these kinds: {'; '.join(groups)}. {advice}"] if groups else []
