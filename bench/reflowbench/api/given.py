"""A user's samples of source and target as a data set, and the choice of samplers on them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from reflowbench.api.velocity import all_samplers, as_condition, as_points
from reflowbench.dataio.splitting import split_rows
from reflowbench.errors import InputError
from reflowbench.estimators.score import Scorer
from reflowbench.plugins.dataset import FiniteDataset, Split
from reflowbench.plugins.features import default_features
from reflowbench.training.flow import Chosen, Flow
from reflowbench.training.sampling import choose_samplers
from reflowbench.training.validation import FEW, REAL_ROWS, SAMPLES, Validator, make_scorer

FEWEST_ROWS = 64
# Whole numbers are classes if they have this many rows each, on average.
ROWS_A_CLASS = 4
ROWS_A_STRATUM = 32


class Given(FiniteDataset):
    """Its training rows fit the score and the samplers, since the model is trained already."""

    sources: Tensor
    targets: Tensor
    conditions: Tensor | None

    @classmethod
    def of(cls, source: Any, target: Any, condition: Any) -> Self:
        sources, targets = as_points(source, "source"), as_points(target, "target")
        if sources.shape[1:] != targets.shape[1:] or min(len(sources), len(targets)) < FEWEST_ROWS:
            raise InputError(
                f"source has shape {tuple(sources.shape)} and target {tuple(targets.shape)}: each "
                f"needs {FEWEST_ROWS} samples or more along its first axis, all of one shape."
            )
        conditions = as_condition(condition, len(targets), "target")
        return cls(sources=sources, targets=targets, conditions=conditions)

    def load(self) -> tuple[Split, Split]:
        x0, x1 = (x.cpu().float().reshape(len(x), -1) for x in (self.sources, self.targets))
        fitting, choosing = (min(most / len(x0), 0.25) for most in (SAMPLES / FEW, SAMPLES))
        train, validation, heldout = split_rows(
            x0.double().numpy(), 1 - fitting - choosing, choosing
        )
        source = Split(x0[train], x0[heldout], x0[validation])

        choosing, coded = min(REAL_ROWS / len(x1), 0.2), self._coded()
        strata = None if coded is None else _strata(coded)
        parts = split_rows(x1.double().numpy(), (1 - choosing) / 2, choosing, strata)
        train, validation, heldout = parts
        given = None if coded is None else Split(coded[train], coded[heldout], coded[validation])
        return source, Split(x1[train], x1[heldout], x1[validation], given)

    def as_given(self, coded: Tensor) -> Tensor:
        """Class indices or flat vectors, back as the rows of `conditions` that they stand for."""
        assert self.conditions is not None
        rows = coded if self._labels is None else self._labels[coded]
        return rows.to(self.conditions.dtype).view(-1, *self.conditions.shape[1:])

    def image_shape(self) -> tuple[int, ...] | None:
        return tuple(self.targets.shape[1:]) if self.targets.ndim in (3, 4) else None

    def units(self) -> str:
        return "the points as they were given"

    def scorer(self) -> Scorer:
        return make_scorer(self, default_features(self), torch.device("cpu"))

    def samplers_for(self, flow: Flow, ladder: Iterable[int]) -> dict[int, Chosen]:
        return choose_samplers(flow, all_samplers(), Validator(self, 0, self.scorer()), ladder)

    @cached_property
    def _labels(self) -> Tensor | None:
        given = self.conditions
        if given is None or given.is_floating_point() or given[0].numel() > 1:
            return None
        labels = given.cpu().long().unique()
        return labels if ROWS_A_CLASS * len(labels) <= len(given) else None

    def _coded(self) -> Tensor | None:
        if self.conditions is None:
            return None
        rows = self.conditions.cpu().reshape(len(self.conditions), -1)
        if self._labels is not None:
            return torch.searchsorted(self._labels, rows.long().flatten())
        if not rows.is_floating_point() and rows.long().abs().max() > 2**24:
            raise InputError("condition holds whole numbers too large for float32: renumber them.")
        return rows.float()


def _strata(coded: Tensor) -> NDArray[Any]:
    """Groups of like conditions, of which each part of the split gets its share."""
    if not coded.is_floating_point():
        return coded.numpy()
    return KDTree(coded.numpy(), ROWS_A_STRATUM).indices.argsort() // ROWS_A_STRATUM
