"""Training and a whole study as a plain script on torchcfm and POT would do them."""

import math

import numpy as np
import ot
import torch
from joblib import Parallel, delayed
from torchcfm.conditional_flow_matching import (
    ConditionalFlowMatcher,
    ExactOptimalTransportConditionalFlowMatcher,
)
from torchcfm.models import MLP
from torchcfm.optimal_transport import OTPlanSampler
from torchdiffeq import odeint

BATCH, POINTS = 256, 1024
CALLS = {"euler": 1, "midpoint": 2, "heun2": 2, "rk4": 4}


def eight_gaussians(n):
    angles = torch.randint(8, (n,)) * (math.pi / 4)
    return 5 * torch.stack([angles.cos(), angles.sin()], 1) + torch.randn(n, 2)


def fresh(target):
    def pairs():
        x1 = target(BATCH)
        return torch.randn_like(x1), x1

    return pairs


def train(model, pairs, steps, exact_ot=False):
    """The loop of torchcfm's tutorials. Returns the mean squared error of each step."""
    matcher = (ExactOptimalTransportConditionalFlowMatcher if exact_ot else ConditionalFlowMatcher)(
        0.0
    )
    optimiser, losses = torch.optim.Adam(model.parameters()), []
    for _ in range(steps):
        optimiser.zero_grad()
        t, xt, ut = matcher.sample_location_and_conditional_flow(*pairs())
        loss = torch.mean((model(torch.cat([xt, t[:, None]], -1)) - ut) ** 2)
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
    return torch.stack(losses).cpu()


def sinkhorn_pairs():
    """POT's fastest variant here, stopped at an L1 marginal error of about 1e-3."""
    x0, x1 = fresh(eight_gaussians)()
    cost = ot.dist(x0.double().numpy(), x1.double().numpy())
    epsilon = 0.05 * (cost - cost.mean(0) - cost.mean(1, keepdims=True)).std()
    plan = ot.sinkhorn(ot.unif(BATCH), ot.unif(BATCH), cost, epsilon, stopThr=1e-3 / BATCH**0.5)
    drawn = (plan.cumsum(1) < np.random.rand(BATCH, 1) * plan.sum(1, keepdims=True)).sum(1)
    return x0, x1[drawn.clip(max=BATCH - 1)]


@torch.no_grad()
def flow(model, z0, method, steps=1):
    def field(t, z):
        return model(torch.cat([z, t.expand(len(z), 1)], 1))

    return odeint(field, z0, torch.linspace(0, 1, steps + 1), method=method, rtol=1e-2, atol=1e-2)


def w2(x, y):
    cost = ot.dist(x.double().numpy(), y.double().numpy())
    return ot.emd2([], [], cost, numItermax=10**8) ** 0.5


def mmd(x, y):
    def similarity(a, b):
        squares = torch.cdist(a, b).square()
        return sum((-squares * 4**i / 27).clamp_min(-80).exp().mean() for i in range(5)) / 5

    return float(similarity(x, x) + similarity(y, y) - 2 * similarity(x, y))


@torch.no_grad()
def evaluate(model, pairs):
    """The costly part of what reflowbench measures: paths, held-out loss and the NFE curves."""
    path = flow(model, torch.randn(2 * POINTS, 2), "rk4", 16)
    move = path[-1] - path[0]
    x0, x1 = map(torch.cat, zip(*(pairs() for _ in range(32)), strict=True))
    inputs = (torch.cat([x0.lerp(x1, t), t.expand(len(x0), 1)], 1) for t in torch.rand(15))
    found = {
        "transport_cost": float(move.square().sum(1).mean()),
        "straightness": float((16 * path.diff(dim=0) - move).square().sum(2).mean()),
        "heldout_loss": [float((model(x) - x1 + x0).square().sum(1).mean()) for x in inputs],
    }
    z0, real = path[0, :POINTS], eight_gaussians(POINTS)
    converged = flow(model, z0, "rk4", 32)[-1]
    found["converged"] = w2(converged, real), mmd(converged, real)
    solves = [(m, nfe // calls) for m, calls in CALLS.items() for nfe in (1, 2, 4, 8, 16, 32)]
    for method, steps in [*(solve for solve in solves if solve[1]), ("dopri5", 1)]:
        end = flow(model, z0, method, steps)[-1]
        error = float((end - converged).square().sum(1).mean().sqrt())
        found[method, steps] = error, w2(end, real), method == "euler" and mmd(end, real)
    return found


def run_family(family, seed, steps):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model, plain = MLP(dim=2, time_varying=True), fresh(eight_gaussians)
    pairs = sinkhorn_pairs if family == "sinkhorn" else plain
    train(model, pairs, steps, exact_ot=family == "exact_ot")
    if family == "exact_ot":
        return {family: evaluate(model, lambda: OTPlanSampler("exact").sample_plan(*plain()))}
    found = {family: evaluate(model, pairs)}
    if family == "independent":
        sets = [flow(model, torch.randn(n, 2), "midpoint", 16)[[0, -1]] for n in (32768, 8192)]
        train(model, lambda: sets[0][:, torch.randint(32768, (BATCH,))], steps)
        found["reflow"] = evaluate(model, iter(sets[1].split(BATCH, 1)).__next__)
    return found


def floors():
    """One seed's floor, its two baselines and its estimate of W2."""
    real, other = eight_gaussians(POINTS), eight_gaussians(POINTS)
    baselines = other, other.std() * torch.randn(POINTS, 2), other.mean(0).repeat(POINTS, 1)
    scores = [(w2(samples, real), mmd(samples, real)) for samples in baselines]
    return scores, w2(torch.randn(2 * POINTS, 2), eight_gaussians(2 * POINTS))


def batch_sweep():
    x0, x1 = torch.randn(4096, 2), eight_gaussians(4096)
    return [list(map(w2, x0.split(2**power), x1.split(2**power))) for power in range(1, 13)]


def study(seeds, steps, workers):
    """Each family's mean transport cost."""
    families = ("exact_ot", "independent", "sinkhorn")
    cells = [delayed(run_family)(name, seed, steps) for name in families for seed in range(seeds)]
    finished = Parallel(workers)([*cells, delayed(batch_sweep)(), *[delayed(floors)()] * seeds])
    costs = {}
    for found in finished[: len(cells)]:
        for family, measured in found.items():
            costs[family] = costs.get(family, 0) + measured["transport_cost"] / seeds
    return costs
