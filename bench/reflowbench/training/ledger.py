"""What a flow has cost, its teachers included."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Literal


@dataclass
class Ledger:
    seconds_sample: float = 0.0
    seconds_pair: float = 0.0
    seconds_train: float = 0.0
    seconds_teacher: float = 0.0
    total_steps: int = 0
    solves: int = 0
    teacher_calls: int = 0
    device: str = ""
    """Where the seconds were spent; several devices are joined by " + "."""

    @property
    def seconds(self) -> float:
        return self.seconds_sample + self.seconds_pair + self.seconds_train + self.seconds_teacher

    def inherited(self) -> "Ledger":
        """The opening balance of a student of this flow."""
        return replace(
            self, seconds_sample=0, seconds_pair=0, seconds_train=0, seconds_teacher=self.seconds
        )

    def worked_on(self, device: str) -> None:
        self.device = " + ".join(sorted({*self.device.split(" + "), device} - {""}))

    @contextmanager
    def charge(self, phase: Literal["seconds_sample", "seconds_pair"]) -> Iterator[None]:
        start = perf_counter()
        yield
        setattr(self, phase, getattr(self, phase) + perf_counter() - start)


def share_out(seconds: float, ledgers: Sequence[Ledger], opening: Sequence[Ledger]) -> None:
    """Make a stack's charges since `opening` add up to the `seconds` that it took."""
    own = sum(now.seconds - before.seconds for now, before in zip(ledgers, opening, strict=True))
    # Seeds that were paired side by side on threads have counted the same seconds several times.
    excess = max(1 - seconds / own, 0)
    for now, before in zip(ledgers, opening, strict=True):
        now.seconds_sample -= excess * (now.seconds_sample - before.seconds_sample)
        now.seconds_pair -= excess * (now.seconds_pair - before.seconds_pair)
        now.seconds_train += max(seconds - own, 0) / len(ledgers)
