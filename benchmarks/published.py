"""The measures that papers use: detection on the standard tables, and C2ST on the posteriors.

    python -m benchmarks.published shoppers --steps 6000 --refit
    python -m benchmarks.published slcp -m independent -m reflow --nfe 4 --reference sbibm.npz

The reference holds TASK_observations, (10, c), and TASK_posteriors, (10, 10000, d), from sbibm.
"""

from functools import cache, partial
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import psutil
import torch
import typer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier

import reflowbench as rb
from reflowbench.datasets.posteriors import GaussianMixture, Slcp, TwoMoons
from reflowbench.datasets.standard_tables import Adult, Magic, Shoppers

TABLES = {data.name: data for data in (Shoppers, Magic, Adult)}
POSTERIORS = {data.name: data for data in (TwoMoons, GaussianMixture, Slcp)}
# Only what the choice of a run and its sampler needs.
LEAN = {"points": 64, "probes": 16, "solvers": [], "nfe": [], "sweep_batch": 0}


def one_hot(real, *others):
    """The tables as arrays with the same columns, and which of those are numbers."""
    numeric = list(real.select_dtypes("number"))
    joined = pd.concat([real, *others]).astype({c: str for c in real if c not in numeric})
    encoded = pd.get_dummies(joined)
    cuts = np.cumsum([len(real), *map(len, others[:-1])])
    return np.split(encoded.to_numpy(np.float32), cuts), encoded.columns.isin(numeric)


def detection(real, samples):
    """2 (1 - AUC) of a default XGBoost classifier over 3 folds. 1 is best."""
    from xgboost import XGBClassifier

    x, y = np.vstack(one_hot(real, samples)[0]), np.repeat([0, 1], [len(real), len(samples)])
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    aucs = cross_val_score(XGBClassifier(n_jobs=1), x, y, cv=folds, scoring="roc_auc")
    return 2 * (1 - np.maximum(aucs, 0.5).mean())


def distance_ratio(train, test, samples):
    """The median distance to the nearest training row: the samples' over the test rows'."""
    (rows, *queries), numeric = one_hot(train, test[:4000], samples[:4000])
    scale = np.where(numeric, rows.std(axis=0), 1)
    nearest = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(rows / scale)
    theirs, ours = (np.median(nearest.kneighbors(x / scale)[0]) for x in queries)
    return ours / theirs


def c2st(reference, samples, folds):
    """The accuracy of sbibm's classifier between the two, on so many of 5 folds. 0.5 is best."""
    x = (np.vstack([reference, samples]) - reference.mean(axis=0)) / reference.std(axis=0)
    x, y = x.astype(np.float32), np.repeat([0, 1], [len(reference), len(samples)])
    classifier = MLPClassifier((10 * x.shape[1],) * 2, max_iter=10_000, random_state=1)
    splits = list(KFold(5, shuffle=True, random_state=1).split(x))[:folds]
    return cross_val_score(classifier, x, y, cv=splits).mean()


def cpu_seconds():
    """Of this process and its workers, ended or not."""
    own = psutil.Process()
    return sum(sum(one.cpu_times()[:4]) for one in (own, *own.children(recursive=True)))


def judge_table(data, results, **flow):
    train, test = data.rows("train"), data.rows("test")
    made = rb.sample(results, len(train), **flow)
    ratio = distance_ratio(train, test, made)
    return f"detection {detection(train, made):.3f}, distance ratio {ratio:.2f}"


def judge_posterior(known, folds, results, **flow):
    each = [
        c2st(truth, rb.sample(results, len(truth), condition=x, **flow), folds)
        for x, truth in known
    ]
    return f"C2ST {np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})"


def main(
    name: Annotated[str, typer.Argument(help=", ".join([*TABLES, *POSTERIORS]))],
    steps: int = 6000,
    method: Annotated[list[str] | None, typer.Option("-m", help="[default: independent]")] = None,
    nfe: Annotated[list[int] | None, typer.Option(help="[default: 4 and 32]")] = None,
    every: Annotated[bool, typer.Option(help="Judge all runs, not only the verdict's.")] = False,
    refit: Annotated[bool, typer.Option(help="Train again on all rows.")] = False,
    folder: Annotated[Path | None, typer.Option(help="Of a table's files.")] = None,
    reference: Annotated[Path | None, typer.Option(help="For a posterior.")] = None,
    observations: int = 10,
    folds: Annotated[int, typer.Option(min=1, max=5, help="Fewer are noisier, and faster.")] = 5,
    out: Path = Path("results/published"),
):
    torch.set_num_threads(1)
    if name in TABLES:
        data = TABLES[name](folder=folder)
        judge = partial(judge_table, data)
    elif name in POSTERIORS and reference:
        data, arrays = POSTERIORS[name](), np.load(reference)
        known = zip(arrays[f"{name}_observations"], arrays[f"{name}_posteriors"], strict=True)
        judge = partial(judge_posterior, list(known)[:observations], folds)
    else:
        raise typer.BadParameter("Name a table, or a posterior and its --reference.")

    start, results = cpu_seconds(), out / f"{name}-{steps}"
    study = {"methods": method or "independent", "seeds": 1, "steps": steps}
    runs = rb.run(datasets=data, **study, evaluation=LEAN, cpus=1, out=results)["method"].unique()
    print(f"{name}, {steps:,} steps: {cpu_seconds() - start:.0f} s of CPU for what was not stored")

    @cache
    def flows(run):
        if not refit:
            return results
        start, again = cpu_seconds(), Path(f"{results}-all-rows", run)
        if not again.exists():
            rb.refit(results, run, out=again)
            print(f"  refit of {run}: {cpu_seconds() - start:.0f} s of CPU")
        return again

    verdicts = rb.verdict(results).set_index("nfe")["use"] if len(runs) > 1 else None
    for calls in nfe or [4, 32]:
        chosen = runs[0] if verdicts is None else verdicts.loc[:calls].iloc[-1]
        for run in runs if every else [chosen]:
            found = judge(flows(run), method=run, nfe=calls)
            said = " (the verdict's choice)" * (verdicts is not None and run == chosen)
            print(f"  {calls} call(s), {run}{said}: {found}", flush=True)


if __name__ == "__main__":
    typer.run(main)
