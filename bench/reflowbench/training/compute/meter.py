"""The price of a piece of work, from a count of its torch operations."""

import gc
import math
from collections.abc import Callable, Iterator
from time import thread_time
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from reflowbench.core.precision import allow_bfloat16
from reflowbench.training.compute import prices

SLOW = ("rand", "normal", "bernoulli", "sort", "topk", "multinomial", "_fused")
# The Python that calls an operation and the counting itself, generously, in CPU seconds.
CALLING = 1e-4


class Meter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counted = 0.0
        self.unseen = 0.0
        """CPU seconds that no torch operation explains, as in SciPy or a long Python loop."""

    @classmethod
    def of(cls, work: Callable[[], object]) -> "Meter":
        meter, collecting = cls(), gc.isenabled()
        gc.disable()
        try:
            start = thread_time()
            # As if in float32, so that a price does not depend on the processor.
            with allow_bfloat16(False), meter:
                work()
            meter.unseen += thread_time() - start
        finally:
            if collecting:
                gc.enable()
        return meter

    def timed(self, noise: float) -> float:
        """Unseen work that outweighs the rest, to a power of two so that load seldom moves it."""
        return 2.0 ** round(math.log2(self.unseen)) if self.unseen > self.counted + noise else 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operation imports the compiler, which takes seconds.
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        start, kwargs = thread_time(), kwargs or {}
        result = func(*args, **kwargs)
        self.counted += _price(func, args, kwargs, result)
        self.unseen -= thread_time() - start + CALLING
        return result


def _price(func: Any, args: Any, kwargs: Any, result: Any) -> float:
    if func.is_view:
        return prices.OPERATION / 2
    name = func.overloadpacket.__name__
    # An operation in place on a list returns nothing.
    elements = sum(x.numel() for x in _tensors(args[0] if result is None else result))
    if flops := flop_registry.get(func.overloadpacket):
        work = flops(*args, **kwargs, out_val=result) * prices.FLOP
    elif name.startswith(("linalg", "_linalg")) and args[0].ndim:
        work = 10 * args[0].numel() * args[0].shape[-1] * prices.FLOP
    else:
        read = 0 if name.startswith(("index", "gather")) else sum(x.numel() for x in _tensors(args))
        work = (
            max(read / 2, elements * prices.SLOW_ELEMENT * name.startswith(SLOW)) * prices.ELEMENT
        )
    return prices.OPERATION + work + elements * prices.ELEMENT / 2


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)
