"""Time to a given sample quality: the best score that torchcfm's loop reaches in a set time.

Both sides are timed in CPU seconds on one thread, set-up included and scoring left out, and are
judged from the same noise against the same held-out rows. Data sets run two at a time, each with
both of its sides in one process.
"""

import copy
import statistics
from functools import partial
from time import process_time

import torch
from joblib import Parallel, delayed, parallel_config
from torchcfm.conditional_flow_matching import ConditionalFlowMatcher
from torchcfm.models import MLP
from torchcfm.models.unet import UNetModel

import reflowbench as rb
from benchmarks.budgets import customers
from benchmarks.timing import Row, geometric_mean
from reflowbench.core.randomness import seeded, stream
from reflowbench.datasets._photographs import PHOTOGRAPHS, ROWS, crops, tiles
from reflowbench.datasets.digits import Digits
from reflowbench.datasets.mixture import Mixture
from reflowbench.datasets.mnist import FashionMnist
from reflowbench.estimators.draw import Draw
from reflowbench.methods.independent import Independent
from reflowbench.networks.unet import Unet
from reflowbench.plugins.draws import distinct_targets
from reflowbench.plugins.features import default_features
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import resolve
from reflowbench.samplers.runge_kutta import Midpoint
from reflowbench.training.flow import Flow
from reflowbench.training.loop import train
from reflowbench.training.protocol import Training
from reflowbench.training.stage import Stage
from reflowbench.training.validation import make_scorer

CPU = torch.device("cpu")
NFE = 32


class ColourPatches(rb.FiniteDataset):
    def load(self):
        photographs = [tiles(name) for name in PHOTOGRAPHS]
        regions = {part: torch.cat([getattr(one, part) for one in photographs]) for part in ROWS}
        return None, rb.Split(**{p: crops(regions[p], 4, 4, n).flatten(1) for p, n in ROWS.items()})


def judge(dataset, samples):
    scorer = make_scorer(dataset, default_features(dataset), CPU)
    real = scorer.summarise(distinct_targets(dataset, "heldout", 8192, stream("real")))
    noise = dataset.source(samples, stream("noise"))

    @torch.no_grad()
    def score(flow):
        return scorer.score(
            Draw(Midpoint(grid="clustered").sample(flow.field(None), noise, NFE, {})), real
        ).value

    return score


def peer_snapshots(dataset, build, call, batch, times, seed):
    """The loop of torchcfm's examples. Yields the seconds so far and the flow, at each time."""
    with seeded(stream("peer", seed)):
        model, matcher, spent = build(), ConditionalFlowMatcher(0.0), 0.0
        optimiser = torch.optim.Adam(model.parameters())
        # As a user would hold it: one tensor, so that no loader slows the peer.
        rows = distinct_targets(dataset, "train", 2**18, stream("rows")).points
        for mark in times:
            start = process_time()
            while spent + process_time() - start < mark:
                optimiser.zero_grad()
                x1 = rows[torch.randint(len(rows), (batch,))]
                t, xt, ut = matcher.sample_location_and_conditional_flow(torch.randn_like(x1), x1)
                (call(model, xt, t) - ut).square().mean().backward()
                optimiser.step()
            spent += process_time() - start
            frozen = copy.deepcopy(model).eval()
            yield spent, Flow.of_field(lambda x, t, m=frozen: call(m, x, x.new_full((len(x),), t)))


def our_time(dataset, network, score, goal, limit, seeds):
    """The median time of the shortest default run whose median score meets the goal, or None."""
    for steps in (round(50 * 2 ** (i / 2)) for i in range(40)):
        training = Training().suited_to(network)
        stage = Stage(Independent(), dataset, network, training, steps, refit_steps=steps)
        times, scores = [], []
        for seed in range(seeds):
            start = process_time()
            (run,) = train(stage, [seed], CPU)
            times.append(process_time() - start)
            scores.append(score(stage.flow(run, CPU)))
        seconds, reached = statistics.median(times), statistics.median(scores)
        if reached <= goal or seconds > limit:
            return seconds if reached <= goal else None, reached
    raise AssertionError("the limit ends the search")


def race(dataset, network, peers, score, target, seeds):
    """Each of the peer's snapshots counts with its median over the seeds."""
    goal, peer_seconds, peer = min(
        (*map(statistics.median, zip(*snapshot, strict=True)), name)
        for name, run in peers.items()
        for snapshot in zip(
            *([(score(flow), seconds) for seconds, flow in run(seed)] for seed in range(seeds)),
            strict=True,
        )
    )
    seconds, reached = our_time(dataset, network, score, goal, peer_seconds / 2, seeds)
    work = f"{dataset.name}: score {goal:.3f} (ours {reached:.3f}), d={dataset.dimension}"
    return Row(work, peer, seconds or float("inf"), peer_seconds, target)


def vector_row(make):
    def call(model, x, t):
        return model(torch.cat([x, t[:, None]], 1))

    dataset, times = make(), [120 * 2 ** (-i / 2) for i in reversed(range(10))]
    builds = {w: partial(MLP, dataset.dimension, w=w, time_varying=True) for w in (64, 256)}
    peers = {
        f"torchcfm, width {width}": partial(peer_snapshots, dataset, build, call, 256, times)
        for width, build in builds.items()
    }
    (network,) = resolve(dataset.default_network(), "network", Registry())
    return race(dataset, network, peers, judge(dataset, 4096), target=20, seeds=3)


def table():
    """The peer learns it in our encoding, which is better than any that it has."""
    return rb.data(customers())


def vector_quality():
    kinds, rows = (ColourPatches, Digits, partial(Mixture, dim=16, modes=10, layout=7), table), []
    with parallel_config("loky", inner_max_num_threads=1):
        for row in Parallel(2, return_as="generator")(map(delayed(vector_row), kinds)):
            rows.append(row)
            yield row
    yield geometric_mean("time to the peer's best score", "torchcfm", rows, 50)


def image_quality():
    def call(model, x, t):
        return model(t, x.view(-1, 1, 28, 28)).flatten(1)

    dataset = FashionMnist()
    build = partial(UNetModel, dim=(1, 28, 28), num_channels=32, num_res_blocks=1)
    peers = {"torchcfm's U-Net": partial(peer_snapshots, dataset, build, call, 128, [420, 600])}
    yield race(dataset, Unet(), peers, judge(dataset, 512), target=10, seeds=1)
