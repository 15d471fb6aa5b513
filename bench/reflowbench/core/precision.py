"""Measuring in true float32, and training in bfloat16 where the processor has it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

_reduced = ContextVar("reduced", default=False)


@contextmanager
def full_precision() -> Iterator[None]:
    """Whatever a GPU's container or a user's script has switched on."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    switches = (cudnn.conv, cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul)

    def switch_to(*precisions: str) -> None:
        # torch refuses to read its older switches, as cudnn.flags does, unless they agree.
        conv, _, on_gpu, on_cpu = precisions
        cudnn.allow_tf32 = conv == "tf32"
        reduced = "medium" if on_cpu == "bf16" else "high"
        torch.set_float32_matmul_precision(reduced if on_gpu == "tf32" else "highest")
        for switch, precision in zip(switches, precisions, strict=True):
            switch.fp32_precision = precision

    before = [switch.fp32_precision for switch in switches]
    switch_to(*["ieee"] * len(switches))
    try:
        with allow_bfloat16(False):
            yield
    finally:
        switch_to(*before)


@contextmanager
def allow_bfloat16(allowed: bool) -> Iterator[None]:
    token = _reduced.set(allowed)
    try:
        yield
    finally:
        _reduced.reset(token)


def autocast(device: torch.device) -> torch.autocast:
    """For the layers of a network that bear bfloat16. It acts only where the harness allows it."""
    enabled = _reduced.get() and has_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())
