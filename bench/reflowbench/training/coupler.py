"""Handing points to a method's coupling so that every pair keeps a sound condition."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import torch
from torch import Tensor

from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw, take
from reflowbench.plugins.draws import TrainingView
from reflowbench.plugins.method import (
    Context,
    coupling_batch,
    coupling_of,
    defines,
    ignores_conditions,
    matched,
)
from reflowbench.training.cell import Tensors
from reflowbench.training.sampling import Teacher
from reflowbench.training.stage import Stage

ALL, LOSS = "all", "loss"


class Coupler:
    """Each class is coupled by itself, with a `ctx.state` of its own."""

    def __init__(
        self,
        stage: Stage,
        teacher: Teacher | None,
        state: Tensors,
        records: Tensors,
        device: torch.device,
    ) -> None:
        self.method, self.device = coupling_of(stage.method), device
        self.batch = coupling_batch(stage.method) or stage.training.batch
        self._by_class = bool(stage.dataset.classes()) and not ignores_conditions(self.method)
        self._objective = stage.method
        # An objective over a base, or over classes, cannot share the coupling's state.
        self._apart = stage.method is not self.method or (
            self._by_class and defines(stage.method, "loss")
        )
        self._view = cache(partial(TrainingView, stage.dataset))
        self.ctx = Context(torch.Generator(), self._view(None), teacher)
        self.ctx.records.update(records)
        self._states: dict[str, Tensors] = defaultdict(dict)
        for path, value in state.items():
            group, _, name = path.partition("/")
            self._states[group][name] = value.to(device, copy=True)

    @property
    def state(self) -> Tensors:
        states = self._states.items()
        return {f"{group}/{name}": value for group, own in states for name, value in own.items()}

    def whole_batches(self, count: int) -> int:
        return math.ceil(count / self.batch) * self.batch

    def for_loss(self, rng: torch.Generator) -> Context:
        """The context of `loss`, whose batches mix the classes."""
        state = self._states[LOSS if self._apart else ALL]
        if self._apart:
            state.update({name: value.to(rng.device) for name, value in state.items()})
        return replace(self.ctx, rng=rng, dataset=self._view(None), state=state, condition=None)

    def prepare(self, training_set: Draw, rng: torch.Generator) -> None:
        self.ctx.rng, targets = rng, training_set.to(self.device)
        for rows in self._groups(targets):
            self._enter(targets[rows])
            self.method.prepare(targets.points[rows], self.ctx)
        if self._apart:
            self._objective.prepare(targets.points, self.for_loss(rng))

    @torch.no_grad()
    def couple(self, x0: Tensor, targets: Draw, rng: torch.Generator) -> tuple[Tensor, Draw]:
        """Sources and targets, (n, d), paired row by row. A class keeps the rows that it had."""
        self.ctx.rng, x0, targets = rng, x0.to(self.device), targets.to(self.device)
        if not self._by_class:
            return self._couple(x0, targets, self.batch)
        y0, y1 = x0.clone(), targets.points.clone()
        for rows in self._groups(targets):
            assert isinstance(rows, Tensor)
            self._enter(targets[rows])
            if not self.ctx.state and any(self._states.values()):
                self.method.prepare(targets.points[rows], self.ctx)  # a class that is new to it
            for part in rows.tensor_split([len(rows) // self.batch * self.batch]):
                if len(part):
                    y0[part], paired = self._couple(
                        x0[part], targets[part], min(self.batch, len(part))
                    )
                    y1[part] = paired.points
        return y0, replace(targets, points=y1)

    def _groups(self, targets: Draw) -> list[Tensor | slice]:
        if not self._by_class or targets.condition is None:
            return [slice(None)]
        counts = targets.condition.bincount()
        return list(targets.condition.argsort(stable=True).split(counts[counts > 0].tolist()))

    def _enter(self, targets: Draw) -> None:
        label = targets.condition[0] if self._by_class and targets.condition is not None else None
        self.ctx.condition, self.ctx.dataset = (
            label,
            self._view(None if label is None else int(label)),
        )
        self.ctx.state = self._states[ALL if label is None else str(int(label))]

    def _couple(self, x0: Tensor, targets: Draw, batch: int) -> tuple[Tensor, Draw]:
        method, ctx, condition = self.method, self.ctx, targets.condition
        x0, x1 = (x.unflatten(0, (-1, batch)) for x in (x0, targets.points))
        self._enter(targets)
        if condition is not None and not self._by_class and not ignores_conditions(method):
            ctx.condition = condition.unflatten(0, (-1, batch))
        if method.coupled_by == "match":
            match = method.match_many(x0, x1, ctx)
            y0, y1 = matched(x0, x1, match)
            if condition is not None:
                chosen = match if isinstance(match, Tensor) else match[1]
                condition = take(condition.view(*x1.shape[:2], -1), chosen).view_as(condition)
        else:
            y0, y1 = method.pair_many(x0, x1, ctx)
        if not (y0.shape == y1.shape == x0.shape and y0.dtype == y1.dtype == x0.dtype):
            raise InputError(
                f"{method.name}.pair must return two {x0.dtype} tensors of shape "
                f"{tuple(x0.shape[1:])}, not {y0.dtype} {tuple(y0.shape[1:])} "
                f"and {y1.dtype} {tuple(y1.shape[1:])}."
            )
        return y0.flatten(0, 1), Draw(y1.flatten(0, 1), condition)
