"""Where data were also observed between source and target: do the paths pass through them?"""

from collections.abc import Iterator

import torch

from reflowbench.core.ode import end_point
from reflowbench.core.randomness import stream
from reflowbench.estimators.draw import Draw
from reflowbench.estimators.measurement import Measurement
from reflowbench.estimators.score import Scorer
from reflowbench.evaluation.trial import Trial
from reflowbench.plugins.draws import draw_conditions, splits_of
from reflowbench.plugins.metric import Metric
from reflowbench.transport.assignment import assign

MOST_ROWS, STEPS = 2048, 8


class BetweenTimes(Metric):
    """The score at each such time, beside unmoved sources and the exact-OT interpolation."""

    needs = ("trajectories",)

    def measure(self, trial: Trial) -> Iterator[Measurement]:
        dataset, device, rng = trial.yardstick.dataset, trial.yardstick.device, stream("between")
        source, target = splits_of(dataset)
        if not (dataset.between() and source and target):
            return
        # No flow has seen these times, so its own training sources are fair to start from.
        count = min(len(source.train), len(target.train), MOST_ROWS)
        x0, x1 = (end["train"].resample(count, rng).points.to(device) for end in (source, target))
        start = Draw(x0, draw_conditions(dataset, count, rng)).to(device)
        field, x1 = trial.flow.field(start.condition), x1[assign(x0, x1)]
        for label, t, rows in dataset.between():
            fitted, rest = rows[: 2 * MOST_ROWS].to(device).chunk(2)
            scorer = Scorer(Draw(fitted), len(fitted), dataset.snap)
            real, times = scorer.summarise(Draw(rest)), torch.linspace(0, t, STEPS + 1).tolist()
            moved = {"": end_point(field, x0, "rk4", times), "_unmoved": x0}
            moved["_ot"] = x0.lerp(x1, t)
            scores = {name: scorer.score(Draw(points), real) for name, points in moved.items()}
            for name, score in (scores | {"_floor": scorer.floor(real)}).items():
                yield Measurement(
                    f"between_score{name}", score.value, score.stderr, t=t, part=label
                )
