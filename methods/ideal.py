from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from reflowbench import Context, Dataset, Method
from reflowbench.core.terms import KNOWN_ANSWER
from reflowbench.datasets._closed_forms import GaussianPair
from reflowbench.plugins.dataset import Field


class Ideal(Method):
    """A reference, with no training: the exact field of the independent coupling.

    With `epsilon`, that of the entropic plan between two Gaussians, as an endless batch gives it.
    """

    epsilon: PositiveFloat | None = None
    absolute: bool = False

    approach: ClassVar[str] = KNOWN_ANSWER

    def unsuited(self, dataset: Dataset) -> str | None:
        return None if self.exact_field(dataset) else "its ideal field is not known"

    def exact_field(self, dataset: Dataset) -> Field | None:
        if self.epsilon is None:
            return dataset.ideal_field()
        plan = self._plan(dataset)
        return plan[0].field(plan[1]) if plan else None

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        if (plan := self._plan(ctx.dataset)) is None:
            return x0, x1
        noise = torch.randn(x0.shape, generator=ctx.rng, device=x0.device)
        return x0, plan[0].entropic_targets(x0, noise, plan[1])

    def _plan(self, dataset: Dataset) -> tuple[GaussianPair, float] | None:
        """The Gaussians and the absolute epsilon of the entropic plan, if there is one."""
        pair = getattr(dataset, "pair", None)
        if self.epsilon is None or not isinstance(pair, GaussianPair):
            return None
        return pair, self.epsilon * (1 if self.absolute else pair.cost_spread())
