"""Reflow, minibatch OT or neither? A benchmark of flow-matching couplings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reflowbench.transport.assignment import assign as assign
    from reflowbench.transport.entropic import sinkhorn as sinkhorn

# Resolved on first use, so that the command line and the report start without torch.
HOMES = {
    "assign": "reflowbench.transport.assignment",
    "sinkhorn": "reflowbench.transport.entropic",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'reflowbench' has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)
