"""Reflow, minibatch OT or neither? A benchmark of flow-matching couplings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reflowbench.api.compare import compare as compare
    from reflowbench.api.compare import data as data
    from reflowbench.api.fit_sampler import fit_sampler as fit_sampler
    from reflowbench.api.fit_sampler import load_sampler as load_sampler
    from reflowbench.api.load import load as load
    from reflowbench.api.measure import measure as measure
    from reflowbench.api.refit import refit as refit
    from reflowbench.api.reflow_pairs import reflow_pairs as reflow_pairs
    from reflowbench.api.run import run as run
    from reflowbench.api.sample import sample as sample
    from reflowbench.api.verdict import verdict as verdict
    from reflowbench.estimators.measurement import Measurement as Measurement
    from reflowbench.plugins.cost import Cost as Cost
    from reflowbench.plugins.course import Course as Course
    from reflowbench.plugins.dataset import Dataset as Dataset
    from reflowbench.plugins.dataset import FiniteDataset as FiniteDataset
    from reflowbench.plugins.dataset import Split as Split
    from reflowbench.plugins.features import Features as Features
    from reflowbench.plugins.method import Context as Context
    from reflowbench.plugins.method import Method as Method
    from reflowbench.plugins.method import Model as Model
    from reflowbench.plugins.method import Pairs as Pairs
    from reflowbench.plugins.method import Schedule as Schedule
    from reflowbench.plugins.metric import Metric as Metric
    from reflowbench.plugins.network import Inputs as Inputs
    from reflowbench.plugins.network import Network as Network
    from reflowbench.plugins.sampler import Sampler as Sampler
    from reflowbench.plugins.sampler import Stepping as Stepping
    from reflowbench.report.build import build_report as build_report
    from reflowbench.transport.assignment import assign as assign
    from reflowbench.transport.entropic import sinkhorn as sinkhorn

# Resolved on first use, so that the command line and the report start without torch.
HOMES = {
    "Context": "reflowbench.plugins.method",
    "Cost": "reflowbench.plugins.cost",
    "Course": "reflowbench.plugins.course",
    "Dataset": "reflowbench.plugins.dataset",
    "Features": "reflowbench.plugins.features",
    "FiniteDataset": "reflowbench.plugins.dataset",
    "Inputs": "reflowbench.plugins.network",
    "Measurement": "reflowbench.estimators.measurement",
    "Method": "reflowbench.plugins.method",
    "Metric": "reflowbench.plugins.metric",
    "Model": "reflowbench.plugins.method",
    "Network": "reflowbench.plugins.network",
    "Pairs": "reflowbench.plugins.method",
    "Sampler": "reflowbench.plugins.sampler",
    "Schedule": "reflowbench.plugins.method",
    "Split": "reflowbench.plugins.dataset",
    "Stepping": "reflowbench.plugins.sampler",
    "assign": "reflowbench.transport.assignment",
    "build_report": "reflowbench.report.build",
    "compare": "reflowbench.api.compare",
    "data": "reflowbench.api.compare",
    "fit_sampler": "reflowbench.api.fit_sampler",
    "load": "reflowbench.api.load",
    "load_sampler": "reflowbench.api.fit_sampler",
    "measure": "reflowbench.api.measure",
    "refit": "reflowbench.api.refit",
    "reflow_pairs": "reflowbench.api.reflow_pairs",
    "run": "reflowbench.api.run",
    "sample": "reflowbench.api.sample",
    "sinkhorn": "reflowbench.transport.entropic",
    "verdict": "reflowbench.api.verdict",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module 'reflowbench' has no attribute {name!r}")
    return getattr(import_module(HOMES[name]), name)
