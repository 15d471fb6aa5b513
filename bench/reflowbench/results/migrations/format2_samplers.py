"""The samplers of format 2's few-step methods. Never improve them."""

from itertools import pairwise
from typing import NoReturn

from torch import Tensor

from reflowbench.plugins.method import Context, Method, Model, Pairs


class _FewSteps(Method):
    """A loss and a sampler of its own say that the model is not a velocity."""

    def loss(self, model: Model, pairs: Pairs, ctx: Context) -> NoReturn:
        raise NotImplementedError(f"{self.name} of format 2 can only be sampled.")


class Distil(_FewSteps):
    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return x0 + model(x0, 0.0)


class MeanFlow(_FewSteps):
    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return _even_steps(model, x0, nfe)


class Shortcut(_FewSteps):
    def generate(self, model: Model, x0: Tensor, nfe: int) -> Tensor:
        return _even_steps(model, x0, min(2 ** (nfe.bit_length() - 1), 16))


def _even_steps(model: Model, x: Tensor, steps: int) -> Tensor:
    for start, end in pairwise(i / steps for i in range(steps + 1)):
        x = x + (end - start) * model(x, start, step=1 / steps)
    return x


SAMPLERS = {method.name: method for method in (Distil(), MeanFlow(), Shortcut())}
