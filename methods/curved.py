from typing import ClassVar

from reflowbench import Dataset, Method
from reflowbench.methods.independent import Independent
from reflowbench.plugins.method import defines


class Curved(Method):
    """On a time course: the base's flow, bent to follow a smooth curve through the times' means.

    Pairs of neighbours know nothing of the times beyond them, so their paths cut every corner.
    """

    base: Method = Independent()

    curves: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if defines(self.base, "loss") or defines(self.base, "generate"):
            raise ValueError(f"its base must be a coupling, and {self.base.name} is an objective.")

    def unsuited(self, dataset: Dataset) -> str | None:
        return None if dataset.time_course else "curved needs a time course"
