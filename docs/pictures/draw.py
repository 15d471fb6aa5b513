"""Draw the pictures of docs/ideas.md: `python docs/pictures/draw.py [FOLDER]`.

No network is trained. Every flow is the ideal field of a Gaussian mixture, in closed form.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image
from scipy.stats import gaussian_kde

import reflowbench as rb
from reflowbench.core.ode import trajectory, uniform_times
from reflowbench.datasets._closed_forms import GaussianMixture

# From Okabe and Ito's palette. No picture relies on colour alone.
BLUE, ORANGE, GREY, PALE = "#0072B2", "#D55E00", "#555555", "#D4D4D4"
STYLE = {
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.1,
}
DATA = GaussianMixture(means=torch.tensor([[-2.0], [2.0]]), sds=torch.full((2, 1), 0.35))
REACH = 3.3


def generator():
    return torch.Generator().manual_seed(0)


def evenly(n):
    """Standard normal noise, at evenly spaced quantiles."""
    return torch.special.ndtri((torch.arange(n) + 0.5) / n)[:, None]


def random_pairs(n):
    return evenly(n), DATA.sample(n, generator())


def flow(x0, solver="rk4", nfe=256):
    """The times, and the position of each point at each of them."""
    times = uniform_times(solver, nfe)
    return times, torch.stack(list(trajectory(DATA.field, x0, solver, times)))[..., 0]


def panels(*titles):
    """Position against time, between the densities of the noise and of the data."""
    figure = Figure((7.2, 2.7), layout="constrained")
    axes = figure.subplots(1, len(titles))
    x = np.linspace(-REACH, REACH, 300)
    modes = torch.distributions.Normal(DATA.means, DATA.sds).log_prob(torch.tensor(x)).exp()
    for ax, title in zip(axes, titles, strict=True):
        ax.fill_betweenx(x, 0, -0.12 * np.exp(-(x**2) / 2), color=PALE, linewidth=0)
        ax.fill_betweenx(x, 1, 1 + 0.3 * modes.mean(0), color=PALE, linewidth=0)
        ax.set(title=title, xlim=(-0.14, 1.27), ylim=(-REACH, REACH), yticks=[])
        ax.set_xticks([0, 1], ["noise\nt = 0", "data\nt = 1"])
        ax.spines["left"].set_visible(False)
        ax.spines["bottom"].set_bounds(0, 1)
    axes[0].set_ylabel("position")
    return figure, axes


def lines(ax, x0, x1, **style):
    ax.plot([0, 1], torch.stack([x0.ravel(), x1.ravel()]), **style)


def coupling():
    x0, x1 = random_pairs(24)
    figure, (left, right) = panels("Independent pairs cross", "The same points, paired by OT")
    lines(left, x0, x1, color=GREY, marker=".")
    lines(right, x0, x1[rb.assign(x0, x1)], color=BLUE, marker=".")
    return figure


def crossing():
    figure, (left, right) = panels("The network averages lines that cross", "So its paths bend")
    lines(left, *random_pairs(24), color=PALE)
    t, x = 0.25, torch.tensor([[0.15]])
    lines(left, (x - t * DATA.means) / (1 - t), DATA.means, color=GREY, linewidth=2)
    start, end = (t, x.item()), (t + 0.4, (x + 0.4 * DATA.field(x, t)).item())
    arrow = {"arrowstyle": "-|>", "color": ORANGE, "linewidth": 2.5, "shrinkA": 0}
    left.annotate("", end, start, arrowprops=arrow)
    left.plot(*start, "o", color=ORANGE)
    left.annotate("mean velocity", end, color=ORANGE, va="center", weight="bold")
    right.plot(*flow(evenly(24)), color=GREY)
    return figure


def steps():
    figure, axes = panels("1 step", "4 steps", "32 steps")
    x = np.linspace(-REACH, REACH, 300)
    for ax, nfe in zip(axes, (1, 4, 32), strict=True):
        ax.plot(*flow(evenly(12), "euler", nfe), color=GREY, marker="." if nfe < 32 else "")
        ends = flow(evenly(2000), "euler", nfe)[1][-1].numpy()
        if nfe == 1:  # every sample is the same point, which has no density
            ax.plot([1, 1.25], [ends.mean()] * 2, color=ORANGE, linewidth=2.5)
            ax.annotate("samples", (1.27, 0.55), color=ORANGE, ha="right", weight="bold")
        else:
            ax.plot(1 + 0.3 * gaussian_kde(ends, 0.03)(x), x, color=ORANGE, linewidth=1.6)
    return figure


def reflow():
    figure, (left, right) = panels("Follow the first flow", "Train again on its start and end")
    times, paths = flow(evenly(24))
    left.plot(times, paths, color=GREY, marker=".", markevery=[0, -1])
    lines(right, paths[0], paths[-1], color=ORANGE, marker=".")
    return figure


def dimension():
    figure = Figure((5.6, 2.9), layout="constrained")
    ax, dims, rng = figure.subplots(), [2, 8, 32, 128, 512], generator()
    for batch, colour, marker in ((4096, BLUE, "o"), (256, ORANGE, "s"), (16, GREY, "^")):
        removed = []
        for dim in dims:
            x0, x1 = torch.randn(2, 4096 // batch, batch, dim, generator=rng)
            paired = x1.take_along_dim(rb.assign(x0, x1, stacked=True)[..., None], 1)
            removed.append(100 * (1 - (x0 - paired).square().sum() / (x0 - x1).square().sum()))
        ax.plot(dims, removed, color=colour, marker=marker, label=f"batch {batch:,}")
    ax.set(xscale="log", xlabel="dimension", ylabel="cost removed (%)", ylim=(0, 105))
    ax.set_title("Minibatch OT does less in high dimension")
    ax.set_xticks(dims, dims)
    ax.minorticks_off()
    ax.legend(frameon=False)
    return figure


def floor():
    rng = generator()
    table = rb.measure(
        lambda x, t: DATA.field(x, float(t)),
        torch.randn(8192, 1, generator=rng),
        DATA.sample(8192, rng),
    )
    curve = table.query("metric == 'score' and solver == 'euler'").sort_values("nfe")
    calls, figure = curve["nfe"].astype(int), Figure((5.6, 2.9), layout="constrained")
    ax = figure.subplots()
    ax.plot(calls, curve["value"], color=BLUE, marker="o", zorder=3)
    for name, label, dashes in (("gaussian", "a fitted Gaussian", "--"), ("floor", "floor", "-")):
        level = table.query(f"metric == 'score_{name}'")["value"].item()
        ax.axhline(level, color=GREY, linestyle=dashes)
        place = (calls.max(), level) if name == "gaussian" else (1, level)
        side = "right" if name == "gaussian" else "left"
        ax.annotate(label, place, (0, 4), textcoords="offset points", ha=side, color=GREY)
    ax.set(xscale="log", xlabel="network calls (NFE)", ylabel="score (lower is better)")
    ax.set_title("Read a score between the floor and the Gaussian")
    ax.set_yscale("symlog", linthresh=0.1)
    ax.set_ylim(-0.02, 2 * curve["value"].max())
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_xticks(calls, calls)
    ax.minorticks_off()
    return figure


def main(folder):
    for draw in (coupling, crossing, steps, reflow, dimension, floor):
        path = folder / f"{draw.__name__}.png"
        with rc_context(STYLE):
            draw().savefig(path, dpi=130)
        Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
            path, optimize=True
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
