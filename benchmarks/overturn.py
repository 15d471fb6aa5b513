"""Can a free change of sampler overturn a folder's verdicts? python -m benchmarks.overturn DIR

Every stored run is sampled with three rules on seven grids, and on vectors with a solver that is
fitted by gradients. The best of them on held-out rows is set against the verdict's choice.
"""

import sys
from collections import defaultdict
from itertools import product
from statistics import fmean

import torch

import reflowbench as rb
from reflowbench.core.randomness import stream
from reflowbench.evaluation.settings import Evaluation
from reflowbench.evaluation.yardstick import Yardstick
from reflowbench.plugins.features import default_features
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.sampler import FinePaths
from reflowbench.plugins.specs import resolve
from reflowbench.results.reader import read_results
from reflowbench.training.validation import make_scorer

GRIDS = [*(f"shift={s}" for s in (0.333, 0.5, 0.7, 1.0, 2.0, 3.0)), "grid=clustered"]
RULES = ("euler", "midpoint", "multistep")
FIXED = {
    1: ["euler"],
    2: ["midpoint", *(f"{rule}({grid})" for rule, grid in product(RULES[::2], GRIDS[:-1]))],
    4: [f"{rule}({grid})" for rule, grid in product(RULES, GRIDS)],
    32: ["euler", "midpoint", "multistep(shift=0.5)"],
}


def bespoke(flow, x0, nfe):
    """Free times, and each point a free combination of x0 and the slopes, fitted by Adam."""
    starts = flow.source(1024, seed=2)
    ends, rng = FinePaths.of(flow, starts, 32).states[-1], stream("bespoke")
    times = (torch.arange(nfe) / nfe).requires_grad_()
    weights = torch.cat([torch.ones(nfe, 1), torch.ones(nfe, nfe).tril() / nfe], 1).requires_grad_()

    def solve(x):
        terms = [x]
        for t, row in zip(times.clamp(0, 1), weights, strict=True):
            terms.append(flow(x, t))
            x = sum(weight * term for weight, term in zip(row, terms, strict=False))
        return x

    optimiser = torch.optim.Adam([times, weights], 0.02)
    with torch.enable_grad():
        for _ in range(120):
            rows = torch.randint(1024, (64,), generator=rng)
            optimiser.zero_grad()
            (solve(starts[rows]) - ends[rows]).square().mean().backward()
            optimiser.step()
    return solve(x0)


def scores(flow, yardstick):
    x0, samples = yardstick.start.points, {}
    for nfe, specs in FIXED.items():
        samples |= {(nfe, spec): flow.sample(x0, nfe, spec) for spec in specs}
        if nfe in (2, 4) and not yardstick.dataset.is_pictures:
            samples[nfe, "bespoke"] = bespoke(flow, x0, nfe)
    draw = type(yardstick.start)
    return {key: yardstick.score(draw(x1))[0].value for key, x1 in samples.items()}


@torch.no_grad()
def main(folder):
    manifest, verdicts, overturned = read_results(folder).manifest, rb.verdict(folder), 0
    for about in manifest["datasets"]:
        (dataset,), found = resolve(about["spec"], "data set", Registry()), defaultdict(list)
        scorer = make_scorer(dataset, default_features(dataset), torch.device("cpu"))
        methods = [
            flow["method"] for flow in manifest["flows"] if flow["data"] == about["fingerprint"]
        ]
        for seed in manifest["study"]["seeds"]:
            yardstick = Yardstick(dataset, scorer, Evaluation(**about["evaluation"]), seed)
            for method in methods:
                flow = rb.load(folder, method, dataset=about["spec"], seed=seed).requires_grad_(
                    False
                )
                if flow.flow.has_velocity:
                    for key, score in scores(flow, yardstick).items():
                        found[*key, method].append(score)
        ours = verdicts[(verdicts.dataset == about["dataset"]) & (verdicts.dim == about["dim"])]
        for row in ours.itertuples():
            best, rival = min((fmean(x), key) for key, x in found.items() if key[0] <= row.nfe)
            overturned += (lost := row.score - best > row.margin)
            print(
                f"{row.dataset} d={row.dim} nfe={row.nfe}: {row.use} with {row.sampler} "
                f"{row.score:.3f}, margin {row.margin:.3f}; best other {best:.3f} {rival}"
                + " OVERTURNED"
                * lost,
                flush=True,
            )
    return overturned


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1])))
