"""Draw the figures of docs/findings.md: `python docs/pictures/findings.py [FOLDER]`.

Every point is a mean over the seeds of results/full.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from reflowbench.report.figures.style import HUES, INK

STUDY = Path(__file__).parents[2] / "results/full"
STYLE = {"font.size": 9, "axes.titlesize": 9.5, "axes.spines.top": False}
STYLE |= {"axes.spines.right": False, "legend.frameon": False}
RIVALS = {
    "independent": "plain",
    "exact_ot(batch=256)": "OT 256",
    "reflow(rounds=1)": "reflow",
    "distil": "distillation",
    "reflow(base=exact_ot(batch=256), rounds=1)": "reflow on OT",
}
NAMES = RIVALS | {f"exact_ot(batch={n})": f"OT {n}" for n in (16, 4096)}
NAMES |= {"reflow(rounds=2)": "reflow twice"}
COLOURS = dict(zip(NAMES.values(), [HUES[i] for i in (0, 1, 3, 2, 5, 6, 4, 7)], strict=True))
MARKERS = dict(zip(NAMES.values(), "osD^pv<>", strict=True))
MAIN = list(RIVALS.values())[:4]
GEOMETRY = {"transport_cost": "C", "straightness": "S", "target_variance": "V"}


def read():
    table = pd.read_csv(STUDY / "metrics.csv.gz", low_memory=False).fillna({"training": ""})
    case = table["dataset"] + ", " + table["dim"].astype(str) + "-D"
    table = table.assign(case=case, name=table["method"].map(NAMES))
    return table[table["approach"] != "known answer"].sort_values(["dataset", "dim"])


def usual(table):
    """The default budget and network, on the cases where all of the main rivals ran."""
    table = table.query("steps == 3000 and training == ''")
    return table[table["case"].isin(table.query("method == 'distil'")["case"])]


def scores(table, solver="chosen"):
    return table[(table["metric"] == "score") & (table["solver"] == solver)]


def calls(n):
    return f"{n} call" + "s" * (n > 1)


def score_axis(axis):
    """Even up to the verdict's least margin, and logarithmic beyond."""
    getattr(axis.axes, f"set_{axis.axis_name}scale")("symlog", linthresh=0.02, linscale=0.4)
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
    axis.set_label_text("score")


def log_x(ax, ticks, label):
    ax.set(xscale="log", xlabel=label)
    ax.set_xticks(ticks, ticks)
    ax.xaxis.set_minor_locator(NullLocator())


def line(ax, values, name, **style):
    ax.plot(values, color=COLOURS[name], marker=MARKERS[name], ms=4, label=name, **style)


def legend(figure, ax, columns):
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=columns)


def calls_by_case(table):
    figure = Figure((7.6, 4), layout="constrained")
    axes, rows = figure.subplots(1, 4, sharex=True, sharey=True), scores(usual(table))
    for ax, nfe in zip(axes, (1, 2, 4, 32), strict=True):
        means = rows[rows["nfe"] == nfe].pivot_table("value", "case", "name", sort=False)
        for i, name in enumerate(MAIN):
            places = [row + 0.14 * (i - 1.5) for row in range(len(means))]
            ax.plot(means[name], places, MARKERS[name], color=COLOURS[name], ms=4, label=name)
        ax.set_yticks(range(len(means)), means.index)
        ax.set(title=calls(nfe), ylim=(len(means) - 0.5, -0.5))
        ax.grid(axis="y", color="0.92")
        score_axis(ax.xaxis)
        ax.set_xticks([0, 0.1, 1])
    legend(figure, axes[0], 4)
    return figure


def gain_left(table):
    figure = Figure((7.2, 2.9), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    titles = {"euler": "With even Euler steps", "chosen": "With each flow's chosen sampler"}
    for ax, (solver, title) in zip(axes, titles.items(), strict=True):
        rows = scores(usual(table), solver).query("nfe <= 8")
        means = rows.pivot_table("value", ["nfe", "case"], "name")
        for name in MAIN[:3]:
            line(ax, means[name].groupby("nfe").median(), name)
        ax.set(title=title, yscale="log")
        ax.yaxis.set_major_formatter("{x:g}")
        log_x(ax, [1, 2, 4, 8], "network calls")
    axes[0].set_ylabel("median score")
    legend(figure, axes[0], 3)
    return figure


def rank_correlations(table):
    """Of C, S and V with the score, among the couplings and reflows of each well-filled case."""
    table = usual(table).query("family not in ['distil', 'mean_flow', 'shortcut', 'w_flow']")
    run = ["case", "method"]
    numbers = table[table["metric"].isin(GEOMETRY)].pivot_table("value", run, "metric")
    quality = scores(table).query("nfe <= 8").pivot_table("value", run, "nfe")
    both = numbers.join(quality).groupby("case").filter(lambda runs: len(runs) >= 6)
    return both.groupby("case").corr("spearman").groupby(level=1).median()[quality.columns]


def geometry(table):
    figure = Figure((7.6, 5), layout="constrained")
    *axes, last = figure.subplots(2, 2).flat
    rows = usual(table).query("dataset == 'mixture' and dim != 16")
    titles = ("Transport cost C", "Straightness S", "Target variance V")
    for ax, metric, title in zip(axes, GEOMETRY, titles, strict=True):
        means = rows[rows["metric"] == metric].pivot_table("value", "dim", "name")
        for name in ("OT 16", "OT 256", "OT 4096", "reflow", "reflow twice"):
            line(ax, means[name] / means["plain"], name)
        ax.axhline(1, color=INK, linewidth=0.8, linestyle=":")
        ax.set(title=title, ylabel="share of the plain flow's")
        ax.set_ylim(0, 1.1)
        log_x(ax, means.index, "dimension")
    correlations = rank_correlations(table)
    for (metric, letter), dashes in zip(GEOMETRY.items(), (":", "-", "--"), strict=True):
        last.plot(correlations.loc[metric], dashes, color=INK, label=letter)
    last.axhline(0, color="0.8", linewidth=0.8)
    last.set(title="Does a lower value mean a better score?", ylim=(-1, 1))
    last.set_ylabel("rank correlation")
    last.legend(ncols=3)
    log_x(last, [1, 2, 4, 8], "network calls")
    legend(figure, axes[0], 5)
    return figure


def compute(table):
    figure = Figure((7.6, 4.4), layout="constrained")
    rows = scores(table[table["case"].isin(table.query("steps != 3000")["case"])])
    grid = figure.subplots(2, rows["case"].nunique(), sharex=True, sharey=True)
    for axes, nfe in zip(grid, (1, 4), strict=True):
        for ax, (case, own) in zip(axes, rows[rows["nfe"] == nfe].groupby("case"), strict=True):
            means = own.pivot_table("value", ["training", "steps"], "name")
            for name in RIVALS.values():
                line(ax, means.loc["", name], name)
                wide = means.loc["width=128", name]
                ax.plot(1.25 * wide.index, wide, MARKERS[name], color=COLOURS[name], mfc="w", ms=4)
            ax.set_title(f"{case}\n{calls(nfe)}")
            score_axis(ax.yaxis)
            log_x(ax, means.loc[""].index, "budget in steps")
            ax.set_yticks([0, 0.02, 0.1, 1])
            ax.label_outer()
    legend(figure, grid[0, 0], 5)
    return figure


def main(folder):
    table = read()
    for draw in (calls_by_case, gain_left, geometry, compute):
        with rc_context(STYLE):
            draw(table).savefig(folder / f"{draw.__name__}.png", dpi=130)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
