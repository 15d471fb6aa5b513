"""The processors that a study may use, and their names."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import joblib
import psutil
import torch

from reflowbench.errors import InputError

# The host threads that keep a GPU supplied with pairs, where cores are left to choose.
THREADS_PER_GPU = 8
THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "NUMBA")
TRIAL_SECONDS = 120
TRIAL = """
import sys, torch
try:
    torch.ones(8, device="cuda").sum().item()
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}".splitlines()[0])
"""
CPU_INFO = Path("/proc/cpuinfo")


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


def gpu_fault(gpu: str) -> str | None:
    """Why a worker could not run a kernel on this GPU, or None if it can.

    torch also counts GPUs that it cannot use, as under an old driver. The trial has a process of
    its own, because a CUDA context holds memory for as long as its process lives.
    """
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", TRIAL],
            env=os.environ | Slot(gpu).environment(),
            capture_output=True,
            errors="replace",
            timeout=TRIAL_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"no answer in {TRIAL_SECONDS} s"
    last_words = trial.stderr.strip().rpartition("\n")[2]
    return (last_words or f"exit status {trial.returncode}") if trial.returncode else None


def say(note: str) -> None:
    print(note, file=sys.stderr)


def choose_slots(cpus: int | None, gpus: Sequence[int] | None) -> list[Slot]:
    """By default every GPU that works, and a worker on each core that the GPUs leave."""
    visible, cores = visible_gpus() if gpus is None or gpus else [], joblib.cpu_count()
    chosen = list(range(len(visible)) if gpus is None else dict.fromkeys(gpus))
    for index in chosen:
        if not 0 <= index < len(visible):
            there = (
                f"the visible GPUs are 0 to {len(visible) - 1}" if visible else "torch sees no GPU"
            )
            raise InputError(f"GPU {index} was asked for, but {there}.")
    with ThreadPoolExecutor() as pool:
        faults = list(pool.map(gpu_fault, [visible[index] for index in chosen]))
    for index, fault in zip(list(chosen), faults, strict=True):
        if fault and gpus is not None:
            raise InputError(f"GPU {index} was asked for, but it cannot run a kernel ({fault}).")
        if fault:
            say(f"GPU {index} cannot run a kernel ({fault}), so the run goes on without it.")
            chosen.remove(index)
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
    if CPU_INFO.exists() and (model := re.search(r"model name\s*: (.*)", CPU_INFO.read_text())):
        return f"cpu:{model[1]}"
    name = platform.processor() or platform.machine()
    if sys.platform == "darwin":
        # Python calls every Apple chip "arm", and psutil has no name for a processor.
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        name = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return f"cpu:{name}, {psutil.cpu_count()} cores"
