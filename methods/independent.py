from typing import ClassVar

from torch import Tensor

from reflowbench import Context, Method


class Independent(Method):
    """Fresh random pairs at every step: plain conditional flow matching."""

    on_host: ClassVar[bool] = True
    vector_conditions: ClassVar[bool] = True
    approach: ClassVar[str] = ""

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        return x0, x1
