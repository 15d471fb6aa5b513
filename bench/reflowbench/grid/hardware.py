"""The processors that a run may use, and their names."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import joblib
import torch

from reflowbench.errors import InputError

# The host threads that keep a GPU supplied with pairs, where cores are left to choose.
THREADS_PER_GPU = 8
THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA")


@dataclass(frozen=True)
class Slot:
    """One worker: a core, or one GPU with `threads` cores."""

    gpu: str | None = None
    """The GPU as CUDA_VISIBLE_DEVICES names it."""
    threads: int = 1

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else "cuda"

    def environment(self) -> dict[str, str]:
        limits = {f"{library}_NUM_THREADS": "1" for library in THREAD_VARIABLES}
        return limits | {"CUDA_VISIBLE_DEVICES": self.gpu or ""}


def visible_gpus() -> list[str]:
    count, listed = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        [name.strip() for name in listed.split(",")][:count]
        if listed
        else list(map(str, range(count)))
    )


def choose_slots(cpus: int | None, gpus: Sequence[int] | None) -> list[Slot]:
    """By default every visible GPU, and a worker on each core that the GPUs leave."""
    visible, cores = visible_gpus(), joblib.cpu_count()
    chosen = list(range(len(visible)) if gpus is None else dict.fromkeys(gpus))
    for index in chosen:
        if not 0 <= index < len(visible):
            there = (
                f"the visible GPUs are 0 to {len(visible) - 1}" if visible else "torch sees no GPU"
            )
            raise InputError(f"GPU {index} was asked for, but {there}.")
    spare = (cores - (cpus or 0)) // max(len(chosen), 1)
    threads = min(max(spare, 1), THREADS_PER_GPU)
    cpus = max(cores - threads * len(chosen), 0) if cpus is None else cpus
    if cpus < 0 or not (cpus or chosen):
        raise InputError(f"cpus is {cpus}, and a run needs at least one CPU or GPU worker.")
    return [Slot(visible[index], threads) for index in chosen] + [Slot()] * cpus


@cache
def device_label(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda:{torch.cuda.get_device_name(device)}"
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"cpu:{model[1] if model else platform.machine()}"
