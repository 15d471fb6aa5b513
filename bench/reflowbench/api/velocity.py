"""A user's own model as a flow."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from reflowbench.errors import InputError
from reflowbench.plugins.dataset import Field
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.sampler import Sampler
from reflowbench.plugins.specs import resolve
from reflowbench.training.flow import Flow
from reflowbench.training.protocol import Settings
from reflowbench.training.sampling import Candidates

Velocity = Callable[..., Any]
Predicts = Literal["velocity", "x1"]
VALUES_AT_ONCE = 2**18
# A model that predicts x1 divides by 1 - t, and bfloat16 rounds the first of these times to 1.
LAST_TIME, LAST_COARSE_TIME = 0.999, 1 - 2**-8
WRAPPERS = """\
It is called with the points first, then one time as a tensor with no axes, then the rows of any \
condition. Call model.eval(), and pass the wrapper that suits it, with c only for a condition:
  lambda x, t: model(torch.cat([x, t.expand(len(x), 1)], 1))  # one input, as torchcfm's MLP
  lambda x, t, c: model(t, x, c)  # the time first
  lambda x, t, c: model(x=x, t=t.expand(len(x)), label=c)  # keywords, and a time for each point
  lambda x, t, c: model(x, 1000 * t, class_labels=c).sample  # diffusers, on times up to 1000
A wrapper gets points of the dtype and device that you gave them."""


class Convention(Settings):
    """What a model returns, and how it is called."""

    reverse_time: bool = False
    predicts: Predicts = "velocity"
    batch: PositiveInt | None = None


@dataclass
class Adapter:
    """Calls `velocity` on flat points, in batches of the shape, dtype and device that it takes."""

    velocity: Velocity
    points: Tensor
    """Some points as the user has them."""
    convention: Convention
    as_given: Callable[[Tensor], Tensor] = lambda condition: condition
    last_time: float = LAST_TIME
    progress: Callable[[], None] = lambda: None

    def __call__(self, x: Tensor, t: float, condition: Tensor | None = None) -> Tensor:
        t, size = min(t, self.last_time), self.convention.batch
        size = size or max(VALUES_AT_ONCE // x.shape[1], 1)
        batches = [x.split(size), *([] if condition is None else [condition.split(size)])]
        with _evaluating(self.velocity):
            velocity = torch.cat([self._batch(t, *rows) for rows in zip(*batches, strict=True)])
        if t > LAST_COARSE_TIME and not velocity.isfinite().all():
            self.last_time = LAST_COARSE_TIME
            return self(x, t, condition)
        return velocity

    @cached_property
    def example(self) -> Tensor:
        """An empty batch as the model takes it: a module's weights know their device and dtype."""
        weights = self.velocity.parameters() if isinstance(self.velocity, nn.Module) else ()
        floats = (weight for weight in weights if weight.is_floating_point())
        return self.points[:0].detach().to(next(floats, self.points))

    @cached_property
    def _takes_time_first(self) -> bool:
        """As the modules of torchcfm and torchdiffeq do."""
        if not isinstance(self.velocity, nn.Module) or isinstance(
            self.velocity, torch.jit.ScriptModule
        ):
            return False
        return [*inspect.signature(self.velocity.forward).parameters][:1] == ["t"]

    def _batch(self, t: float, x: Tensor, *condition: Tensor) -> Tensor:
        example, reverse = self.example, self.convention.reverse_time
        points = x.to(example, copy=True).view(-1, *example.shape[1:])
        time = example.new_tensor(1 - t if reverse else t)
        given = (self.as_given(rows).to(example.device) for rows in condition)
        extras = [rows.to(example) if rows.is_floating_point() else rows for rows in given]
        output = self._output(points, time, extras).to(x).reshape(x.shape)
        self.progress()
        if self.convention.predicts == "x1":
            return (output - x) / (time.to(x) if reverse else 1 - time.to(x))
        return -output if reverse else output

    def _output(self, x: Tensor, t: Tensor, extras: list[Tensor]) -> Tensor:
        try:
            output = self.velocity(*((t, x) if self._takes_time_first else (x, t)), *extras)
            # diffusers wraps what it returns.
            output = torch.as_tensor(output["sample"] if isinstance(output, Mapping) else output)
            if output.shape != x.shape:
                raise ValueError(f"it returned the shape {tuple(output.shape)}")
        except torch.OutOfMemoryError as error:
            raise InputError(f"{len(x):,} points at once are too many: lower `batch`.") from error
        except Exception as error:
            raise InputError(
                f"The model fails on x of shape {tuple(x.shape)} and {x.dtype}, with "
                f"{type(error).__name__}: {error}\n{WRAPPERS}"
            ) from error
        return output


class OwnFlow(Flow):
    """Its model is an Adapter, which alone decides how many points go into a call."""

    def field(self, condition: Tensor | None) -> Field:
        return lambda x, t: self.model(x, t, None if condition is None else condition[: len(x)])


def sampler_named(spec: str) -> Sampler:
    first, *others = resolve(spec, "sampler", Registry())
    if others:
        raise InputError(f"{spec} names several samplers. Choose one.")
    return first


@cache
def all_samplers() -> Candidates:
    return Candidates(searched=tuple(map(sampler_named, Registry().names("sampler"))))


def as_points(given: Any, name: str) -> Tensor:
    points = _as_tensor(given, name)
    return points if points.is_floating_point() else points.float()


def as_condition(given: Any, count: int, owner: str) -> Tensor | None:
    if given is None:
        return None
    if len(condition := _as_tensor(given, "condition")) != count:
        raise InputError(
            f"condition has {len(condition):,} rows and {owner} has {count:,}: give one for each."
        )
    return condition


def as_calls(nfe: Any) -> int:
    if not isinstance(nfe, int | np.integer) or nfe < 1:
        raise InputError(f"nfe is a number of calls, from 1 up; got {nfe!r}.")
    return int(nfe)


def flattened(points: Tensor) -> Tensor:
    """As samplers take them: (n, d), in float32 or better."""
    return points.reshape(len(points), -1).to(torch.promote_types(points.dtype, torch.float32))


def _as_tensor(given: Any, name: str) -> Tensor:
    try:
        rows = torch.as_tensor(given.to_numpy(copy=True) if hasattr(given, "to_numpy") else given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be a tensor or an array of numbers: {error}") from error
    if not rows.ndim or not rows.numel() or not rows.isfinite().all():
        raise InputError(f"{name} must hold finite samples along its first axis.")
    return rows.detach()


@contextmanager
def _evaluating(velocity: Velocity) -> Iterator[None]:
    modules = [*velocity.modules()] if isinstance(velocity, nn.Module) else []
    training = [module for module in modules if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
