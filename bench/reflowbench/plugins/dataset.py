"""The contract of a data set plugin."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.dataio.codec import Codec
from reflowbench.dataio.images import ImageShape
from reflowbench.dataio.packed import Packed
from reflowbench.dataio.splitting import VALIDATION, split_rows
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw, Pool
from reflowbench.plugins.base import Plugin

if TYPE_CHECKING:
    from reflowbench.plugins.course import Course

Field = Callable[[Tensor, float], Tensor]
"""A velocity v(x, t) of points (n, d) at one time."""
Part = Literal["train", "validation", "heldout"]
PARTS: tuple[Part, ...] = ("train", "validation", "heldout")
FEWEST_ROWS = 8
# A Gaussian fit with more axes than this is costly, and worth that only with so many rows an axis.
MOST_AXES, ROWS_AN_AXIS = 768, 4


class Dataset(Plugin):
    """A source and a target distribution. Implement `target`; everything else is optional.

    Samples are (n, d) float32 tensors on the CPU, and `rng` is the only source of randomness.
    A field named `dim` is the dimension axis of the report.
    """

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        if type(self).conditional_target is Dataset.conditional_target:
            raise NotImplementedError(f"{self.name} must define target(self, n, rng).")
        return self.conditional_target(n, rng)[0]

    def conditional_target(self, n: int, rng: torch.Generator) -> tuple[Tensor, Tensor | None]:
        """In place of `target`: points and their class indices (n,) or float vectors (n, c)."""
        return self.target(n, rng), None

    def source(self, n: int, rng: torch.Generator) -> Tensor:
        return torch.randn(n, self.dimension, generator=rng)

    @cached_property
    def dimension(self) -> int:
        return getattr(self, "dim", None) or self.target(2, stream("shape")).shape[1]

    def classes(self) -> tuple[str, ...]:
        """The name of each class index; empty where the condition is no class."""
        if self.time_course:
            return self.time_course.timeline.leg_names
        condition = self._some_conditions
        if condition is None or condition.is_floating_point():
            return ()
        return tuple(map(str, range(int(condition.max()) + 1)))

    @cached_property
    def time_course(self) -> "Course | None":
        return None

    def image_shape(self) -> tuple[int, ...] | None:
        """Where points are flattened pictures, their shape: (H, W), (H, W, C) or (C, H, W)."""
        return None

    @property
    def is_pictures(self) -> bool:
        """Whether the defaults for pictures apply: the U-Net, and a score in features."""
        image = ImageShape.of(self.image_shape())
        return image is not None and not image.is_tiny

    def categories(self) -> tuple[tuple[int, int], ...]:
        """Where noise flows to one-hot groups: the first coordinate of each, and its size."""
        return ()

    def spikes(self) -> tuple[tuple[int, int], ...]:
        """Where noise flows to numbers that many rows share: each such coordinate, and how many."""
        return ()

    def default_network(self) -> str:
        if self.is_pictures:
            return "unet"
        numbers = self.dimension - sum(size for _, size in self.categories())
        rows = len(self.splits[1].train) if isinstance(self, FiniteDataset) else None
        if numbers > MOST_AXES and rows and rows < ROWS_AN_AXIS * numbers:
            return "tabular(axes=64)"
        by_vector = self.condition_width and not self.classes()
        return "tabular" if self.is_table or by_vector else "preconditioned"

    @property
    def is_table(self) -> bool:
        return False

    @cached_property
    def condition_width(self) -> int:
        """The number of classes or of a condition's coordinates; 0 where there is no condition."""
        condition = self._some_conditions
        return 0 if condition is None else len(self.classes()) or condition[0].numel()

    @cached_property
    def _some_conditions(self) -> Tensor | None:
        has_none = self.conditional_target(2, stream("shape"))[1] is None
        return None if has_none else self.conditional_target(2**16, stream("shape"))[1]

    # Ground truth. Only evaluation and the reference methods read it.

    def w2_squared(self) -> float | None:
        """The exact squared 2-Wasserstein distance from source to target."""
        return None

    def ot_map(self) -> Callable[[Tensor], Tensor] | None:
        """The optimal transport map from source to target."""
        return None

    def ideal_field(self) -> Field | None:
        """E[X1 - X0 | Xt = x] under the independent coupling."""
        return None

    def true_position(self, x: Tensor, start: float, end: float) -> Tensor | None:
        """On a time course, where the points that are at x at `start` are at `end`."""
        return None

    def between(self) -> tuple[tuple[str, float, Tensor], ...]:
        """Points observed between source and target: a label, its t, and rows in random order."""
        return ()

    # Presentation.

    def units(self) -> str:
        return "the data set's own coordinates"

    def notes(self) -> tuple[str, ...]:
        """Lines to print before training, such as what was read and what was left out."""
        return ()

    def column_names(self) -> tuple[str, ...]:
        return tuple(f"x{i + 1}" for i in range(self.dimension))

    def restore(self, x: Tensor) -> Tensor:
        """Samples in the user's units and shape."""
        return x

    def snap(self, x: Tensor) -> Tensor:
        """Samples moved to values that the data can take, as the user gets them."""
        return x

    def images(self, x: Tensor) -> Tensor | None:
        """Samples as pictures in [0, 1], (n, height, width) or (n, height, width, 3)."""
        if not (image := ImageShape.of(self.image_shape())):
            return None
        low, high = self._pixel_range
        return image.for_display(((x - low) / (high - low)).clamp(0, 1))

    @cached_property
    def _pixel_range(self) -> tuple[Tensor, Tensor]:
        return self.snap(self.target(256, stream("shape"))).aminmax()

    def codec(self) -> Codec | None:
        """`restore` in a form that can be stored; None unless it scales and shifts each value."""
        probes = torch.tensor([0.0, 1.0, -2.0, 3.0])[:, None].repeat(1, self.dimension)
        restored = self.restore(probes).double()
        values = restored.flatten(1)
        centre, scale = values[0], values[1] - values[0]
        linear = values.shape == probes.shape and torch.allclose(values, centre + scale * probes)
        mixed = torch.randn(probes.shape, generator=stream("shape"))
        if not linear or not torch.allclose(
            self.restore(mixed).double().flatten(1), centre + scale * mixed, rtol=1e-4, atol=1e-4
        ):
            return None
        classes = self.time_course.timeline.classes if self.time_course else self.classes()
        return Codec.affine(
            centre.numpy(),
            scale.numpy(),
            self.column_names(),
            tuple(restored.shape[1:]),
            self.units(),
            classes=classes,
            condition_width=0 if self.classes() else self.condition_width,
        )


@dataclass(frozen=True)
class Split:
    """Rows to train on, to judge by, and to choose snapshots by.

    With no `validation`, it is taken from `train`. `condition` has the same parts, row for row.
    A source that has classes, as the legs of a course do, goes only to targets of the same class.
    """

    train: Tensor | Packed
    heldout: Tensor | Packed
    validation: Tensor | Packed | None = None
    condition: "Split | None" = None

    @classmethod
    def at_random(cls, points: Tensor, heldout: float, condition: Tensor | None = None) -> "Split":
        """With that share of the rows held out: the same split for the rows in any order."""
        whole = Draw(torch.as_tensor(points).float(), condition)
        return _assemble(*_split(whole, heldout, VALIDATION * (1 - heldout)))

    def __getitem__(self, part: Part) -> Pool:
        return Pool(getattr(self, part), getattr(self.condition, part, None))

    def rows(self) -> Tensor | Packed:
        """All of them, the held-out ones first."""
        parts: list[Any] = [self[part].points for part in PARTS[::-1]]
        return Packed.joined(parts) if isinstance(self.train, Packed) else torch.cat(parts)

    def completed(self) -> "Split":
        if self.validation is not None:
            return self
        train, validation, _ = _split(self["train"][:], 0, VALIDATION)
        return _assemble(train, validation, self["heldout"][:])


def _split(whole: Draw, heldout: float, validation: float) -> list[Draw]:
    condition = whole.condition
    labels = None if condition is None or condition.is_floating_point() else condition.numpy()
    parts = split_rows(whole.points.double().numpy(), heldout, validation, labels)
    return [whole[torch.from_numpy(rows)] for rows in parts]


def _assemble(train: Draw, validation: Draw, heldout: Draw) -> Split:
    split = Split(train.points, heldout.points, validation.points)
    if train.condition is None or heldout.condition is None:
        return split
    return replace(split, condition=Split(train.condition, heldout.condition, validation.condition))


class FiniteDataset(Dataset):
    """Real data: a fixed set of points, of which evaluation sees only the held-out part."""

    def load(self) -> tuple[Split | None, Split]:
        """The source (None for standard normal noise) and the target."""
        if self.time_course:
            return self.time_course.legs()
        raise NotImplementedError(f"{self.name} must define load(self).")

    def load_course(self) -> "Course | None":
        """In place of `load`: rows at three or more times."""
        return None

    @cached_property
    def time_course(self) -> "Course | None":
        return self.load_course()

    @cached_property
    def splits(self) -> tuple[Split | None, Split]:
        source, target = self.load()
        splits = source and source.completed(), target.completed()
        for split in filter(None, splits):
            for part in PARTS:
                if (count := len(split[part])) < FEWEST_ROWS:
                    raise InputError(
                        f"{self.name} has {count} {part} rows, and {FEWEST_ROWS} are needed."
                    )
        return splits

    def target(self, n: int, rng: torch.Generator) -> Tensor:
        return self.splits[1]["train"].resample(n, rng).points

    def conditional_target(self, n: int, rng: torch.Generator) -> tuple[Tensor, Tensor | None]:
        if self.splits[1].condition is None:
            return self.target(n, rng), None
        draw = self.splits[1]["train"].resample(n, rng)
        return draw.points, draw.condition

    def source(self, n: int, rng: torch.Generator) -> Tensor:
        split = self.splits[0]
        return split["train"].resample(n, rng).points if split else super().source(n, rng)

    @cached_property
    def _some_conditions(self) -> Tensor | None:
        split = self.splits[1].condition
        return split.rows()[:] if split else None
