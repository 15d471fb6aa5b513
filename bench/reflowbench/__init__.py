"""Reflow, minibatch OT or neither? A benchmark of flow-matching couplings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reflowbench.analysis.metric import Metric as Metric
    from reflowbench.comparison import compare as compare
    from reflowbench.comparison import data as data
    from reflowbench.grid.runner import run as run
    from reflowbench.plugins.cost import Cost as Cost
    from reflowbench.plugins.dataset import Dataset as Dataset
    from reflowbench.plugins.dataset import FiniteDataset as FiniteDataset
    from reflowbench.plugins.dataset import Split as Split
    from reflowbench.plugins.features import Features as Features
    from reflowbench.plugins.method import Context as Context
    from reflowbench.plugins.method import Method as Method
    from reflowbench.plugins.method import Model as Model
    from reflowbench.plugins.method import Pairs as Pairs
    from reflowbench.plugins.method import Schedule as Schedule
    from reflowbench.plugins.network import Inputs as Inputs
    from reflowbench.plugins.network import Network as Network
    from reflowbench.report.build import build_report as build_report
    from reflowbench.scoring.measurement import Measurement as Measurement
    from reflowbench.transport.assignment import assign as assign
    from reflowbench.transport.entropic import sinkhorn as sinkhorn
    from reflowbench.use.loading import load as load
    from reflowbench.use.own_flow import measure as measure
    from reflowbench.use.own_flow import reflow_pairs as reflow_pairs
    from reflowbench.use.refit import refit as refit
    from reflowbench.use.sampling import sample as sample
    from reflowbench.verdicts.table import verdict as verdict

# Resolved on first use, so that the command line and the report start without torch.
HOMES = {
    "Context": "reflowbench.plugins.method",
    "Cost": "reflowbench.plugins.cost",
    "Dataset": "reflowbench.plugins.dataset",
    "Features": "reflowbench.plugins.features",
    "FiniteDataset": "reflowbench.plugins.dataset",
    "Inputs": "reflowbench.plugins.network",
    "Measurement": "reflowbench.scoring.measurement",
    "Method": "reflowbench.plugins.method",
    "Metric": "reflowbench.analysis.metric",
    "Model": "reflowbench.plugins.method",
    "Network": "reflowbench.plugins.network",
    "Pairs": "reflowbench.plugins.method",
    "Schedule": "reflowbench.plugins.method",
    "Split": "reflowbench.plugins.dataset",
    "assign": "reflowbench.transport.assignment",
    "build_report": "reflowbench.report.build",
    "compare": "reflowbench.comparison",
    "data": "reflowbench.comparison",
    "load": "reflowbench.use.loading",
    "measure": "reflowbench.use.own_flow",
    "refit": "reflowbench.use.refit",
    "reflow_pairs": "reflowbench.use.own_flow",
    "run": "reflowbench.grid.runner",
    "sample": "reflowbench.use.sampling",
    "sinkhorn": "reflowbench.transport.entropic",
    "verdict": "reflowbench.verdicts.table",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'reflowbench' has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)
