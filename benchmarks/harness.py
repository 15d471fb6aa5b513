"""Training and whole studies against torchcfm and POT, sampling included on both sides."""

import math
import tempfile
import time
from dataclasses import replace
from functools import partial

import torch
from torchcfm.models import MLP

import reflowbench as rb
from benchmarks import peer
from benchmarks.timing import Row, best_time
from reflowbench.core.randomness import stream
from reflowbench.datasets.eight_gaussians import EightGaussians
from reflowbench.datasets.mixture import Mixture
from reflowbench.methods.exact_ot import ExactOT
from reflowbench.methods.independent import Independent
from reflowbench.networks.plain import Plain
from reflowbench.networks.preconditioned import Preconditioned
from reflowbench.training.loop import train
from reflowbench.training.protocol import DEFAULT_STEPS, Training
from reflowbench.training.stage import Stage

STUDY_SEEDS = 4
# The script's network, and none of the optional metrics that it lacks.
AS_THE_SCRIPT = {
    "training": {"equal": "steps", "network": "plain"},
    "evaluation": {
        "samplers": ["euler"],
        "skip": ["acceleration", "copies", "euler_bound", "pair_checks"],
    },
}


def training_row(dataset, width, method, steps, target, seeds=3, device="cpu", network=Plain):
    """Seconds per seed and step."""
    exact_ot, rng = isinstance(method, ExactOT), stream("peer")
    threads = torch.multiprocessing.cpu_count() if device == "cuda" else 1
    stage = Stage(method, dataset, network(width=width), Training(equal="steps"), steps)
    model = MLP(dim=dataset.dimension, w=width, time_varying=True).to(device)
    pairs = peer.fresh(lambda n: dataset.target(n, rng).to(device))
    stacks = [range(seeds)] if device == "cuda" else [[seed] for seed in range(seeds)]

    def ours(stage):
        return [train(stage, own, torch.device(device), threads=threads)[0] for own in stacks]

    # The first calls load kernels, on both sides.
    ours(replace(stage, study_steps=8))
    peer.train(model, pairs, 8, exact_ot)
    # As a refit, which scores no snapshot: the peer scores none either.
    seconds, runs = best_time(lambda: ours(replace(stage, refit_steps=steps)))
    peer_seconds, losses = best_time(lambda: peer.train(model, pairs, steps, exact_ot))

    # Ours must not be faster by learning less.
    reached, peer_reached = runs[0].losses[-50:].mean(), losses[-50:].mean()
    if not reached < 1.15 * peer_reached:
        raise AssertionError(f"the loss is {reached:.3g}, and torchcfm's {peer_reached:.3g}")
    work = f"train {method.name}, d={dataset.dimension}, {network.name}, width {width}, {device}"
    return Row(work, "torchcfm", seconds / seeds / steps, peer_seconds / steps, target)


def training():
    yield training_row(EightGaussians(), 64, ExactOT(), 1000, target=10)
    yield training_row(EightGaussians(), 64, Independent(), 1000, target=2.5)
    for method in (ExactOT(), Independent()):
        yield training_row(EightGaussians(), 64, method, 1000, None, network=Preconditioned)
        yield training_row(Mixture(dim=64), 256, method, 256, target=None)


def gpu():
    if torch.cuda.is_available():
        for method in (ExactOT(), Independent()):
            yield training_row(EightGaussians(), 64, method, 3000, 30, seeds=16, device="cuda")


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def our_study(workers, settings):
    with tempfile.TemporaryDirectory() as out:
        methods = [
            "independent",
            "exact_ot",
            "sinkhorn",
            "reflow(solver=midpoint, nfe=32, pairs=32768)",
        ]
        grid = {"datasets": "eight_gaussians", "methods": methods, "seeds": STUDY_SEEDS}
        table = rb.run(**grid, **settings, cpus=workers, gpus=[], out=out)
    return table.query("metric == 'transport_cost'").groupby("family")["value"].mean()


def study():
    """Both sides start their worker processes inside the timed part."""
    seconds, costs = timed(partial(our_study, 2, AS_THE_SCRIPT))
    peer_seconds, peer_costs = timed(partial(peer.study, STUDY_SEEDS, DEFAULT_STEPS, 2))
    if not all(math.isclose(costs[name], cost, rel_tol=0.1) for name, cost in peer_costs.items()):
        raise AssertionError(f"transport costs differ: {dict(costs)} and {peer_costs}")
    work = f"study of 4 methods × {STUDY_SEEDS} seeds, 2 workers"
    yield Row(work, "torchcfm + POT", seconds, peer_seconds, 5)
    yield Row(work, "1 worker", seconds, timed(partial(our_study, 1, AS_THE_SCRIPT))[0], 1.8)
    seconds = timed(partial(our_study, 2, {"training": {"equal": "steps"}}))[0]
    yield Row(f"{work}, our defaults", "torchcfm + POT", seconds, peer_seconds, None)
