from typing import ClassVar

from torch import Tensor

from reflowbench import Context, Dataset, Method
from reflowbench.core.terms import KNOWN_ANSWER


class Oracle(Method):
    """A reference: train on the true OT pairs, the best that the network can be given."""

    on_host: ClassVar[bool] = True
    approach: ClassVar[str] = KNOWN_ANSWER

    def unsuited(self, dataset: Dataset) -> str | None:
        return None if dataset.ot_map() else "its OT map is not known"

    def pair_many(self, x0: Tensor, x1: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        transport = ctx.dataset.ot_map()
        assert transport, "unsuited data sets are skipped"
        return x0, transport(x0.flatten(0, 1)).view_as(x0)
