"""Reflow, minibatch OT or neither? A benchmark of flow-matching couplings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reflowbench.comparison import compare as compare
    from reflowbench.comparison import data as data
    from reflowbench.grid.runner import run as run
    from reflowbench.plugins.cost import Cost as Cost
    from reflowbench.plugins.dataset import Dataset as Dataset
    from reflowbench.plugins.dataset import FiniteDataset as FiniteDataset
    from reflowbench.plugins.dataset import Split as Split
    from reflowbench.plugins.method import Context as Context
    from reflowbench.plugins.method import Method as Method
    from reflowbench.plugins.method import Schedule as Schedule
    from reflowbench.report.build import build_report as build_report
    from reflowbench.sampling import sample as sample
    from reflowbench.transport.assignment import assign as assign
    from reflowbench.transport.entropic import sinkhorn as sinkhorn

# Resolved on first use, so that the command line and the report start without torch.
HOMES = {
    "Context": "reflowbench.plugins.method",
    "Cost": "reflowbench.plugins.cost",
    "Dataset": "reflowbench.plugins.dataset",
    "FiniteDataset": "reflowbench.plugins.dataset",
    "Method": "reflowbench.plugins.method",
    "Schedule": "reflowbench.plugins.method",
    "Split": "reflowbench.plugins.dataset",
    "assign": "reflowbench.transport.assignment",
    "build_report": "reflowbench.report.build",
    "compare": "reflowbench.comparison",
    "data": "reflowbench.comparison",
    "run": "reflowbench.grid.runner",
    "sample": "reflowbench.sampling",
    "sinkhorn": "reflowbench.transport.entropic",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'reflowbench' has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)
