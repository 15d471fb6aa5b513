"""The classifier two-sample test: how well small boosted trees tell samples from real rows.

The trees see a row's own coordinates, its condition, and how typical it is of some training rows.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import ThreadpoolController
from torch import Tensor

from reflowbench.estimators.draw import Draw
from reflowbench.estimators.typicality import Typicality

Array = NDArray[Any]

ROWS = 4096
FOLDS, TREES, DEPTH, LEARNING_RATE = 3, 16, 2, 0.4
QUANTILES, COLUMNS = 16, 16
# Each fold trains the others' trees, so their errors agree: simulated, 1 to 2 times the variance.
OVERLAP = 1.5
# A value that more than this share and number of rows have is an atom of their law, not a copy.
COMMON_SHARE, COMMON_COUNT = 0.01, 8
# What can be said where there is nothing to learn from: the mean and sd of a uniform AUC.
UNKNOWN = 0.5, math.sqrt(1 / 12)


class Classifier:
    """Fitted to training rows in random order. `features` maps points to the space judged in.

    Half of the training rows say what is typical. They would stand out, and so would a sample
    under one's own condition, so both are left out of every test: any real rows read as chance.
    """

    def __init__(self, training: Draw, features: Callable[[Tensor], Tensor] = torch.clone) -> None:
        self._features, self._threads = features, ThreadpoolController()
        rows = self._judged(training[:ROWS])
        self._common = set().union(*map(_common, zip(*_values(rows), strict=True)))
        names = [name or i for i, name in enumerate(self._names(rows))]
        distinct = list(dict.fromkeys(names))
        self._known = set(distinct[: math.ceil(len(distinct) / 2)])
        with self._threads.limit(limits=1):
            self._typicality = Typicality(rows[torch.tensor([n in self._known for n in names])])

    def auc(self, samples: Draw, real: Draw) -> tuple[float, float]:
        """The out-of-fold AUC, which is 0.5 where the two are alike, and its standard error."""
        with self._threads.limit(limits=1):
            sides = [self._unknown_rows(draw) for draw in (samples, real)]
            # Beyond twice the other side's rows, more cost time and add little.
            most = min(2 * min(len(names) for _, names in sides), ROWS)
            if most < 2 * FOLDS:
                return UNKNOWN
            table = torch.cat([self._typicality(rows[:most]) for rows, _ in sides]).numpy()
            names = [names[:most] for _, names in sides]
            generated = np.arange(len(table)) < len(names[0])
            return _cross_validated(_binned(table), generated, _folds(names[0] + names[1]))

    def _judged(self, draw: Draw) -> Draw:
        # A sample that has diverged is simply far from the data.
        parts = draw.points.nan_to_num(1e30, 1e30, -1e30).split(1024)
        points = torch.cat([self._features(part) for part in parts]).float()
        return Draw(points + 0.0, draw.condition).to(torch.device("cpu"))  # -0.0 becomes 0.0

    def _names(self, rows: Draw) -> list[bytes | None]:
        """Equal for copies of a row, and for rows that share a rare vector condition.

        A common row has none.
        """
        vectors = rows.condition is not None and rows.condition.is_floating_point()
        return [
            next((value for value in pair[not vectors :] if value not in self._common), None)
            for pair in _values(rows)
        ]

    def _unknown_rows(self, draw: Draw) -> tuple[Draw, list[bytes | None]]:
        """In random order, since real rows may come sorted."""
        rng = np.random.default_rng(0)
        rows = self._judged(draw[torch.from_numpy(rng.permutation(len(draw))[: 2 * ROWS])])
        names = self._names(rows)
        named = np.array([name is not None for name in names])
        kept = np.array([name not in self._known for name in names])
        # Common rows are thinned as much as the others, so that they keep their share.
        kept &= named | (rng.random(len(rows)) < (kept[named].sum() + 1) / (named.sum() + 1))
        return rows[torch.from_numpy(kept)], list(compress(names, kept))


def _values(rows: Draw) -> list[tuple[bytes, bytes]]:
    """Each row's condition, and the whole row."""
    given = rows.points[:, :0] if rows.condition is None else rows.condition
    pairs = zip(given.numpy(), rows.points.numpy(), strict=True)
    return [(c.tobytes(), c.tobytes() + point.tobytes()) for c, point in pairs]


def _common(values: Sequence[Hashable]) -> set[Hashable]:
    least = max(COMMON_SHARE * len(values), COMMON_COUNT)
    return {value for value, count in Counter(values).items() if count > least}


def _folds(names: list[bytes | None]) -> Array:
    """Rows of one name share a fold, or the trees would be tested on what they have seen.

    A point that the samples have collapsed to is in every fold, so that it can be learned.
    """
    common = _common(names)
    keys = [name if name and name not in common else i for i, name in enumerate(names)]
    numbers = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys]) % FOLDS


def _binned(table: Array) -> Array:
    """Which quantiles each value lies between, or on: a spike gets a bin of its own."""
    columns = torch.from_numpy(table.T.copy())
    chosen = np.arange(1, QUANTILES) * len(table) // QUANTILES
    edges = torch.from_numpy(np.sort(columns.numpy())[:, chosen]).contiguous()
    below = torch.searchsorted(edges, columns)
    on_edge = edges.gather(1, below.clamp_max(QUANTILES - 2)) == columns
    return (2 * below + on_edge).numpy().T


def _most_unlike(bins: Array, generated: Array) -> Array:
    """The columns in which the two sides differ most, by Kuiper's statistic."""
    width = 2 * QUANTILES
    cells = bins + width * np.arange(bins.shape[1])
    ours, theirs = (
        np.bincount(cells[side].ravel(), minlength=width * bins.shape[1]) / side.sum()
        for side in (generated, ~generated)
    )
    gaps = (ours - theirs).reshape(-1, width).cumsum(1)
    return np.argsort(-np.ptp(gaps, axis=1), kind="stable")[:COLUMNS]


def _cross_validated(bins: Array, generated: Array, folds: Array) -> tuple[float, float]:
    found = []
    for tested in (folds == fold for fold in range(FOLDS)):
        if all(len(np.unique(generated[part])) == 2 for part in (tested, ~tested)):
            columns = bins[:, _most_unlike(bins[~tested], generated[~tested])]
            trees = HistGradientBoostingClassifier(
                learning_rate=LEARNING_RATE,
                max_iter=TREES,
                max_depth=DEPTH,
                min_samples_leaf=min(20, math.ceil(len(bins) / 16)),
                l2_regularization=1,
                early_stopping=False,
                random_state=0,
            ).fit(columns[~tested], generated[~tested])
            found.append(_delong(trees.decision_function(columns[tested]), generated[tested]))
    if not found:
        return UNKNOWN
    aucs, variances = zip(*found, strict=True)
    return float(np.mean(aucs)), math.sqrt(OVERLAP * sum(variances)) / len(found)


def _delong(guesses: Array, generated: Array) -> tuple[float, float]:
    """The AUC and its variance, from the share of the other side that each row is guessed above."""
    ranks = rankdata(guesses)
    ours, theirs = (
        (ranks[side] - rankdata(guesses[side])) / (~side).sum() for side in (generated, ~generated)
    )
    # One more row of each side, placed at chance: a few rows that all agree prove little.
    variance = sum((x.var() * len(x) + 1 / 4) / len(x) ** 2 for x in (ours, theirs))
    return float(ours.mean()), float(variance)
