"""What runs on a Dask worker. Its process outlives a study, and may share its GPUs."""

import threading
from functools import cache
from typing import Any

import torch

from reflowbench.study.keys import Fingerprints
from reflowbench.study.workers.packing import PackedJob
from reflowbench.study.workers.work import Failure, execute

POISONED = "A CUDA error has left the worker's process unusable: restart it."

# Two studies may share a worker, and a job sets state for its whole process.
_one_at_a_time = threading.Lock()
_poisoned = threading.Event()


@cache
def code_fingerprint() -> str:
    return Fingerprints().of_module(__name__)


def survey(code: str, numbers: list[int] | None) -> tuple[dict[str, int], str] | Failure:
    """The number of each GPU that may be used here, by UUID, and a remark if that went wrong.

    Numbers and host names would not do: a batch queue calls every job's GPU number 0.
    """
    if code_fingerprint() != code:
        return Failure("The worker has another version of reflowbench: install the same one.")
    if _poisoned.is_set():
        return Failure(POISONED)
    if numbers == []:
        return {}, ""
    try:
        seen = [i for i in range(torch.cuda.device_count()) if numbers is None or i in numbers]
        gpus = {str(torch.cuda.get_device_properties(i).uuid): i for i in seen}
    except Exception as error:
        return {}, f"CUDA does not start ({_first_line(error)})"
    return gpus, "it sees none of the GPUs that were asked for" if numbers and not gpus else ""


def fault(gpu: int) -> Failure | None:
    """Why this process cannot run a kernel on the GPU, or None if it can."""
    try:
        torch.ones(8, device=f"cuda:{gpu}").sum().item()
    except Exception as error:
        return Failure(_first_line(error))
    return None


def execute_on(packed: PackedJob, gpu: int | None) -> tuple[Any, str | None]:
    """The job's outcome, and the reason if this worker can take no other."""
    with _one_at_a_time:
        if gpu is None:
            return execute(packed, "cpu", 1), None
        # Also for what names no device, such as streams and graphs. It holds for this thread.
        torch.cuda.set_device(gpu)
        outcome = execute(packed, f"cuda:{gpu}", 1)
        if isinstance(outcome, Failure) and fault(gpu):
            _poisoned.set()
        return outcome, POISONED if _poisoned.is_set() else None


def _first_line(error: Exception) -> str:
    return Failure.of(error).error.splitlines()[0]
