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


def evaluate(model):
    """Cost, straightness and the NFE curves: a part of what reflowbench measures."""
    path = flow(model, torch.randn(2 * POINTS, 2), "rk4", 16)
    move = path[-1] - path[0]
    found = {
        "transport_cost": float(move.square().sum(1).mean()),
        "straightness": float((16 * path.diff(dim=0) - move).square().sum(2).mean()),
    }
    real = eight_gaussians(POINTS).double().numpy()
    solves = [(m, nfe // calls) for m, calls in CALLS.items() for nfe in (1, 2, 4, 8, 16, 32)]
    for method, steps in [*(solve for solve in solves if solve[1]), ("dopri5", 1)]:
        end = flow(model, path[0, :POINTS], method, steps)[-1]
        error = float((end - path[-1, :POINTS]).square().sum(1).mean().sqrt())
        w2 = ot.emd2([], [], ot.dist(end.double().numpy(), real), numItermax=10**8) ** 0.5
        found[method, steps] = error, w2
    return found


def run_family(family, seed, steps):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model = MLP(dim=2, time_varying=True)
    pairs = sinkhorn_pairs if family == "sinkhorn" else fresh(eight_gaussians)
    train(model, pairs, steps, exact_ot=family == "exact_ot")
    found = {family: evaluate(model)}
    if family == "independent":
        path = flow(model, torch.randn(32768, 2), "midpoint", 16)[[0, -1]]
        train(model, lambda: path[:, torch.randint(32768, (BATCH,))], steps)
        found["reflow"] = evaluate(model)
    return found


def study(seeds, steps, workers):
    """Each family's mean transport cost."""
    families = ("exact_ot", "independent", "sinkhorn")
    jobs = [
        delayed(run_family)(family, seed, steps) for family in families for seed in range(seeds)
    ]
    costs = {}
    for found in Parallel(workers)(jobs):
        for family, measured in found.items():
            costs[family] = costs.get(family, 0) + measured["transport_cost"] / seeds
    return costs
