"""A data set that goes through the reader, as a user's file does."""

from functools import cached_property

import torch
from torch import Tensor

from reflowbench.dataio.codec import Codec
from reflowbench.dataio.numbers import Ranks
from reflowbench.dataio.packed import Packed
from reflowbench.dataio.prepare import Parts, Prepared
from reflowbench.plugins.course import Course
from reflowbench.plugins.dataset import FiniteDataset, Split


class PreparedData(FiniteDataset):
    @cached_property
    def prepared(self) -> Prepared:
        raise NotImplementedError

    def load(self) -> tuple[Split | None, Split]:
        data = self.prepared
        if data.timeline:
            return super().load()
        target = _split(data.target, data.condition and _split(data.condition))
        return data.source and _split(data.source), target

    def load_course(self) -> Course | None:
        if not (timeline := self.prepared.timeline):
            return None
        splits, classes = tuple(map(_split, self.prepared.course)), len(timeline.classes) or 1
        return Course(
            timeline, tuple(splits[i : i + classes] for i in range(0, len(splits), classes))
        )

    def between(self) -> tuple[tuple[str, float, Tensor], ...]:
        return tuple((label, t, torch.from_numpy(x)) for label, t, x in self.prepared.between)

    def codec(self) -> Codec:
        return self.prepared.codec

    def classes(self) -> tuple[str, ...]:
        return super().classes() if self.time_course else self.codec().classes

    def categories(self) -> tuple[tuple[int, int], ...]:
        return () if self.prepared.source else self.codec().categories

    def spikes(self) -> tuple[tuple[int, int], ...]:
        return self._spikes

    @cached_property
    def _spikes(self) -> tuple[tuple[int, int], ...]:
        return () if self.prepared.source else self.codec().spikes(len(self.splits[1].train))

    @property
    def is_table(self) -> bool:
        ranked = any(isinstance(column.numbers, Ranks) for column in self.codec().columns)
        return ranked or bool(self.categories())

    def units(self) -> str:
        return self.codec().units

    def notes(self) -> tuple[str, ...]:
        return self.prepared.notes

    def column_names(self) -> tuple[str, ...]:
        return self.codec().names

    def restore(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.codec().decode(x.numpy()))

    def snap(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.codec().snap(x.numpy(force=True))).to(x)

    def image_shape(self) -> tuple[int, ...] | None:
        shape = self.codec().shape
        return shape if len(shape) in (2, 3) else None


def _split(parts: Parts, condition: Split | None = None) -> Split:
    train, validation, heldout = (
        x if isinstance(x, Packed) else torch.from_numpy(x) for x in parts
    )
    return Split(train, heldout, validation, condition)
