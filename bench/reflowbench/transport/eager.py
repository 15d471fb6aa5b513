"""Keep torch.compile out of the solvers, which it can neither trace nor speed up."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, cast


def eager[Function: Callable[..., Any]](function: Function) -> Function:
    """`torch.compiler.disable`, put off until the caller has imported torch's compiler."""
    disabled: Callable[..., Any] | None = None

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal disabled
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        if disabled is None:
            disabled = sys.modules["torch"].compiler.disable(function)
        return disabled(*args, **kwargs)

    return cast(Function, call)
