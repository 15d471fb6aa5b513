"""How the harness reads a data set, and the part of it that a method may see."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.dataset import Dataset, FiniteDataset, Part, Split

CLASS_DRAWS = 2**17
VALUES_HELD = 2**23
# What a method may ask of real data, besides draws and plain values.
DESCRIPTIONS = (
    "categories",
    "classes",
    "column_names",
    "image_shape",
    "units",
    "restore",
    "w2_squared",
    "ot_map",
    "ideal_field",
)


def splits_of(dataset: Dataset) -> tuple[Split | None, Split | None]:
    """The source's and the target's rows; None for an end that has no end of draws."""
    return dataset.splits if isinstance(dataset, FiniteDataset) else (None, None)


def training_rows(dataset: Dataset) -> int | None:
    split = splits_of(dataset)[1]
    return len(split.train) if split else None


def draw_source(dataset: Dataset, part: Part, n: int, rng: torch.Generator) -> Tensor:
    split = splits_of(dataset)[0]
    if split and part != "train":
        return _checked(dataset, "source", split[part].resample(n, rng).points, n)
    return _checked(dataset, "source", dataset.source(n, rng), n)


def draw_target(dataset: Dataset, part: Part, n: int, rng: torch.Generator) -> Draw:
    split = splits_of(dataset)[1]
    if split and part != "train":
        draw = split[part].resample(n, rng)
    else:
        draw = Draw(*dataset.conditional_target(n, rng))
    return Draw(_checked(dataset, "target", draw.points, n), _condition(dataset, draw.condition, n))


def distinct_targets(dataset: Dataset, part: Part, most: int, rng: torch.Generator) -> Draw:
    """Up to `most` targets with no row twice, in the data set's own order, so folds stay apart."""
    split = splits_of(dataset)[1]
    if split is None:
        return draw_target(dataset, part, most, rng)
    pool = split[part]
    rows = pool[torch.randperm(len(pool), generator=stream("distinct"))[:most].sort().values]
    points = _checked(dataset, "target", rows.points, len(rows))
    return Draw(points, _condition(dataset, rows.condition, len(rows)))


def rows_to_hold(dataset: Dataset, most: int) -> int:
    """Fewer than `most` where that many points would crowd a worker's memory."""
    return min(most, max(VALUES_HELD // dataset.dimension, 2048))


def starting_points(dataset: Dataset, part: Part, most: int, rng: torch.Generator) -> Draw:
    """Up to `most` sources with no row twice, each with the condition of a training target."""
    split = splits_of(dataset)[0]
    if split:
        # Every seed takes the same rows in the same order, so that their folds agree.
        points = draw_source(dataset, part, min(most, len(split[part])), stream("distinct"))
    else:
        points = draw_source(dataset, part, most, rng)
    return Draw(points, draw_conditions(dataset, len(points), rng))


def draw_conditions(dataset: Dataset, n: int, rng: torch.Generator) -> Tensor | None:
    return draw_target(dataset, "train", n, rng).condition if dataset.condition_width else None


class TrainingView:
    """A data set as `ctx.dataset`: it draws on the generator's device, and from training rows.

    With a `label`, its targets are of that class.
    """

    def __init__(self, dataset: Dataset, label: int | None = None) -> None:
        @cache
        def members(label: int) -> Draw:
            rows = distinct_targets(
                dataset, "train", training_rows(dataset) or CLASS_DRAWS, stream()
            )
            assert rows.condition is not None, "only classes have labels"
            # Evaluation may meet a class that training lacks.
            return rows[rows.condition.eq(label)] or rows

        def attribute(name: str) -> Any:
            value = getattr(dataset, name)
            plain = isinstance(value, str | int | float | None) or name in DESCRIPTIONS
            if isinstance(dataset, FiniteDataset) and not plain:
                raise AttributeError(
                    f"ctx.dataset.{name} could reach held-out rows. Draw with "
                    "ctx.dataset.target(n, ctx.rng), or take the training set in prepare."
                )
            return value

        def source(n: int, rng: torch.Generator) -> Tensor:
            return draw_source(dataset, "train", n, _on_host(rng)).to(rng.device)

        def target(n: int, rng: torch.Generator) -> Tensor:
            draw = (
                partial(draw_target, dataset, "train") if label is None else members(label).resample
            )
            return draw(n, _on_host(rng)).points.to(rng.device)

        self._attribute, self.source, self.target = attribute, source, target

    def __getattr__(self, name: str) -> Any:
        return self._attribute(name)


def _on_host(rng: torch.Generator) -> torch.Generator:
    if rng.device.type == "cpu":
        return rng
    return stream(int(torch.randint(2**62, (), generator=rng, device=rng.device)))


def _checked(dataset: Dataset, sampler: str, points: Any, n: int) -> Tensor:
    if not isinstance(points, Tensor) or points.shape != (n, dataset.dimension):
        raise InputError(
            f"{dataset.name}.{sampler}({n}, rng) must return a tensor of shape "
            f"({n}, {dataset.dimension}), not {getattr(points, 'shape', type(points).__name__)}."
        )
    if not points.sum().isfinite():
        row = int(points.isfinite().all(1).logical_not().int().argmax())
        raise InputError(f"{dataset.name}.{sampler} gave a NaN or infinite value in row {row}.")
    return points.float()


def _condition(dataset: Dataset, condition: Tensor | None, n: int) -> Tensor | None:
    if condition is None:
        return None
    if condition.is_floating_point() and len(condition) == n and condition.isfinite().all():
        return condition.float().reshape(n, -1)
    if (
        condition.shape == (n,)
        and 0 <= condition.min() <= condition.max() < dataset.condition_width
    ):
        return condition.long()
    raise InputError(
        f"{dataset.name} must give each of its {n} points a condition: a finite float vector, or "
        f"an integer from 0 to {dataset.condition_width - 1}, an index into classes()."
    )
