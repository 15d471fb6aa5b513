"""The shape of a flow's paths."""

import math
from collections.abc import Iterator

from reflowbench.core.randomness import stream
from reflowbench.core.terms import SAMPLING
from reflowbench.estimators.measurement import Measurement, average, root, squared_norm
from reflowbench.estimators.stratified import stratified_average
from reflowbench.evaluation import paths
from reflowbench.evaluation.trial import Trial
from reflowbench.plugins.metric import Metric


class Transport(Metric):
    """The transport cost C, and where there are paths, their straightness S."""

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        start, flow = trial.yardstick.spread_start, trial.flow
        z0 = start.points
        if flow.has_velocity:
            traced = trial.trajectories if start is trial.start else None
            traced = traced or paths.trace(flow.field(start.condition), z0, trial.probes.steps)
            z1, values = traced.end, {"transport_cost": traced.cost}
            values["straightness"] = traced.straightness
            values["path_energy"] = traced.cost + traced.straightness
            yield Measurement("reference_error", trial.probes.change)
        else:
            shared = trial.converged.points if start is trial.start else None
            many = flow.chosen(SAMPLING["many"])
            z1 = flow.sample(start, many)[0].points if shared is None else shared
            values = {"transport_cost": squared_norm(z1 - z0)}
        if transport := trial.yardstick.dataset.ot_map():
            wrong_by = squared_norm(z1 - transport(z0.cpu()).to(z0))
            values["map_error"] = 100 * wrong_by / trial.yardstick.two_sample.spread**2
        for metric, value in values.items():
            yield Measurement(metric, *stratified_average(value))


class Acceleration(Metric):
    """How much the velocity changes along a path."""

    needs = ("trajectories",)

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        yield Measurement("acceleration", *average(trial.probes.accelerations))


class EulerBound(Metric):
    """Grönwall: a path's Euler error is at most h · acceleration · exp(lipschitz)."""

    needs = ("trajectories",)

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        rng = stream(trial.yardstick.seed, "lipschitz")
        lipschitz = paths.lipschitz(trial.velocity, trial.probes.fine, rng)
        yield Measurement("lipschitz", lipschitz)
        rms, stderr = root(*average(trial.probes.accelerations.square()))
        growth = math.exp(min(lipschitz, 700))
        for n in sorted(set(trial.evaluation.nfe)):
            yield Measurement("euler_bound", rms * growth / n, stderr * growth / n, "euler", n)
