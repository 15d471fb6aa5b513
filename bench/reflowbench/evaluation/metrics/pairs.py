"""What is measured on fresh pairs of held-out points."""

from collections.abc import Iterator

from torch import Tensor

from reflowbench.core.randomness import stream
from reflowbench.estimators.draw import Draw, as_vectors
from reflowbench.estimators.measurement import Measurement, average, squared_norm
from reflowbench.evaluation.coupling import condition_dependence, line_geometry, marginal_shift
from reflowbench.evaluation.trial import Trial
from reflowbench.evaluation.variance import target_variance
from reflowbench.plugins.draws import draw_source, draw_target, has_source_classes
from reflowbench.plugins.metric import Metric


class TargetVariance(Metric):
    """V, and the held-out loss that bounds it."""

    needs = ("trajectories", "pairs")

    def measure(self, trial: Trial) -> list[Measurement]:
        x0, x1, condition = trial.pairs
        exact = not (trial.stream and trial.stream.cell.weights)
        rows = target_variance(trial.flow.field(condition), x0, x1, exact, trial.probes.steps)
        cost = Measurement("coupling_cost", *average(squared_norm(x1 - x0).mean(1)))
        # A trained flow has the cost of all of its training pairs.
        return rows + [cost] * exact


class PairChecks(Metric):
    """Whether lines cross, whether the marginals are kept, and whether conditions are respected."""

    needs = ("pairs",)

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        (x0, x1, condition), yardstick = trial.pairs, trial.yardstick
        dataset, rng = yardstick.dataset, stream(yardstick.seed, "marginals")
        if has_source_classes(dataset):
            # The source depends on its class by design, and has the shares of the targets.
            return
        if condition is None:
            yield from line_geometry(x0, x1)
        else:
            # This can bar a run from a verdict, so held-out rows have no say in it.
            sources, _, given = trial.coupled("validation")
            assert given is not None
            given = as_vectors(given, dataset.condition_width).view(*sources.shape[:2], -1)
            yield Measurement("condition_dependence", *condition_dependence(sources, given))

        def shift(end: str, points: Tensor, data: Draw) -> Measurement:
            data = yardstick.tame(end, data).to(points.device)
            return Measurement(f"{end}_marginal_shift", *marginal_shift(points, data.points))

        # One pair from each batch in turn, so that the points are as independent as they can be.
        x0, x1 = (x.transpose(0, 1).flatten(0, 1)[:512] for x in (x0, x1))
        yield shift("source", x0, Draw(draw_source(dataset, "heldout", len(x0), rng)))
        yield shift("target", x1, draw_target(dataset, "heldout", len(x1), rng))
