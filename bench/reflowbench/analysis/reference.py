"""What all methods of one seed are measured against: points, floors, baselines and W2²."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from reflowbench.scoring.measurement import Measurement, average, squared_norm
from reflowbench.analysis.quality import Judge
from reflowbench.analysis.settings import Evaluation
from reflowbench.analysis.stratified import stratified_average, stratified_draw
from reflowbench.errors import InputError
from reflowbench.plugins.dataset import Dataset, FiniteDataset
from reflowbench.randomness import stream
from reflowbench.training.pairs import checked_draw
from reflowbench.transport.assignment import assign

QUALITY = ("w2", "mmd", "sliced_w2", "energy_distance", "variance_ratio", "precision", "coverage")
MOMENTS = ("mean_gap", "covariance_gap")
FEWEST_HELDOUT = 8


@dataclass(frozen=True)
class Reference:
    sources: Tensor
    """Independent starting points, as many as the judge has held-out points."""
    spread_sources: Tensor
    """Stratified starting points, for averages over trajectories."""
    judge: Judge
    w2_squared: Measurement
    measurements: list[Measurement]


def make_reference(
    dataset: Dataset, evaluation: Evaluation, seed: int, device: torch.device
) -> Reference:
    source = partial(checked_draw, dataset, "heldout_source")
    target = partial(checked_draw, dataset, "heldout_target")
    n = budget = evaluation.points_for(dataset.dimension)
    if isinstance(dataset, FiniteDataset):
        # A repeated point would look like a sharp mode.
        n = min(n, *(len(split.heldout) for split in dataset.splits if split))
        if n < FEWEST_HELDOUT:
            raise InputError(f"{dataset.name} holds out {n} points; {FEWEST_HELDOUT} are needed.")
    rng = stream(seed, "evaluation")
    sources, judge = source(n, rng).to(device), Judge(target(n, rng).to(device))

    count = 2 * min(budget, max(budget // 2, 2048))
    spread_sources = stratified_draw(source, count, dataset.dimension, rng)
    if (known := dataset.w2_squared()) is not None:
        w2_squared = Measurement("w2_squared", known)
    elif transport := dataset.ot_map():
        draws = (source(8192, rng) for _ in range(8))
        costs = torch.cat([squared_norm(transport(x0) - x0) for x0 in draws])
        w2_squared = Measurement("w2_squared", *average(costs))
    else:
        targets = stratified_draw(target, count, dataset.dimension, rng)
        costs = squared_norm(targets[assign(spread_sources, targets)] - spread_sources)
        w2_squared = Measurement("w2_squared_estimate", *stratified_average(costs))

    training = checked_draw(dataset, "target", max(n, 4096), rng).to(device)
    mean = training.mean(0)
    # A random combination of the centred points is Gaussian with their covariance, at any rank.
    mixing = torch.randn(n, 4096, generator=rng).to(device) / 4096**0.5
    baselines = {
        "floor": training[:n],
        "gaussian": mean + mixing @ (training[:4096] - mean),
        "mean": mean.expand(n, -1),
    }
    measurements = [w2_squared, *judge.companions(baselines["floor"], MOMENTS, "floor")]
    for name, samples in baselines.items():
        measurements += judge.companions(samples, QUALITY, name)
    return Reference(sources, spread_sources.to(device), judge, w2_squared, measurements)
