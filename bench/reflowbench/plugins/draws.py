"""How the harness reads a data set, and the part of it that a method may see."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from reflowbench.core.randomness import draw_rows, stream
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw, Pool
from reflowbench.estimators.robust import Fence
from reflowbench.plugins.dataset import Dataset, FiniteDataset, Part, Split

CLASS_DRAWS = 2**17
FEWEST_STARTS = 64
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


def has_source_classes(dataset: Dataset) -> bool:
    """Whether each target has to be paired with a source of its own class."""
    split = splits_of(dataset)[0]
    return bool(split and split.condition)


def source_rows(dataset: Dataset, part: Part) -> Pool:
    """Of a source that has classes, with them, and without wild rows."""
    split = splits_of(dataset)[0]
    assert split, "only real rows have classes"
    rows = split[part][:]
    return rows[~Fence(split["train"][:].points).beyond(rows.points)]


def of_classes(rows: Pool, classes: Tensor | None, rng: torch.Generator) -> Tensor:
    """A row of each class in turn. A row repeats only after all of its class have been used."""
    assert classes is not None
    assert rows.condition is not None
    chosen = torch.empty_like(classes)
    for label in classes.unique():
        wanted, members = classes == label, (rows.condition == label).nonzero()[:, 0]
        if not len(members):
            raise InputError(
                "A time of the course has no rows to start from: they lie so far from the others "
                "that they pass for stray values, or training.points is too small."
            )
        chosen[wanted] = draw_rows(members, int(wanted.sum()), rng)
    return rows[chosen].points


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
    if has_source_classes(dataset):
        return _starts_by_class(dataset, part, most)
    if split:
        # Every seed takes the same rows in the same order, so that their folds agree.
        points = draw_source(dataset, part, min(most, len(split[part])), stream("distinct"))
    else:
        points = draw_source(dataset, part, most, rng)
    return Draw(points, draw_conditions(dataset, len(points), rng))


def _starts_by_class(dataset: Dataset, part: Part, most: int) -> Draw:
    """In the targets' shares, which the score expects. Rows repeat only to reach FEWEST_STARTS."""
    rows, rng = source_rows(dataset, part), stream("distinct")
    classes = distinct_targets(dataset, part, CLASS_DRAWS, rng).condition
    assert classes is not None
    assert rows.condition is not None
    have, shares = (
        x.bincount(minlength=dataset.condition_width) for x in (rows.condition, classes)
    )
    enough = int((have * len(classes) / shares)[shares > 0].min())
    count = min(max(enough, FEWEST_STARTS), most) // 2 * 2
    classes = classes.sort().values[(2 * torch.arange(count) + 1) * len(classes) // (2 * count)]
    classes = draw_rows(classes, count, rng)
    return Draw(of_classes(rows, classes, rng), classes)


def draw_conditions(dataset: Dataset, n: int, rng: torch.Generator) -> Tensor | None:
    return draw_target(dataset, "train", n, rng).condition if dataset.condition_width else None


class TrainingView:
    """A data set as `ctx.dataset`: it draws on the generator's device, and from training rows.

    With a `label`, its targets are of that class, and on a time course so are its sources.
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

        starts = cache(partial(source_rows, dataset, "train"))

        def sources_of(classes: Tensor, rng: torch.Generator) -> Tensor:
            return of_classes(starts(), classes.cpu(), _on_host(rng)).to(rng.device)

        def source(n: int, rng: torch.Generator) -> Tensor:
            if label is not None and has_source_classes(dataset):
                return sources_of(torch.full((n,), label), rng)
            return draw_source(dataset, "train", n, _on_host(rng)).to(rng.device)

        def target(n: int, rng: torch.Generator) -> Tensor:
            draw = (
                partial(draw_target, dataset, "train") if label is None else members(label).resample
            )
            return draw(n, _on_host(rng)).points.to(rng.device)

        self._attribute, self.source, self.target = attribute, source, target
        self.sources_of = sources_of if has_source_classes(dataset) else None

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
