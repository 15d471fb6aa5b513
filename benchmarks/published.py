"""The measures that papers use: detection on the standard tables, and C2ST on the posteriors.

    python -m benchmarks.published shoppers --steps 6000
    python -m benchmarks.published slcp --reference sbibm.npz

The reference holds TASK_observations, (10, c), and TASK_posteriors, (10, 10000, d), from sbibm.
"""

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
    """The accuracy of sbibm's classifier between the two. 0.5 is best."""
    x = (np.vstack([reference, samples]) - reference.mean(axis=0)) / reference.std(axis=0)
    y = np.repeat([0, 1], [len(reference), len(samples)])
    classifier = MLPClassifier((10 * x.shape[1],) * 2, max_iter=10_000, random_state=1)
    return cross_val_score(classifier, x, y, cv=KFold(folds, shuffle=True, random_state=1)).mean()


def cpu_seconds():
    """Of this process and its workers, ended or not."""
    own = psutil.Process()
    return sum(sum(one.cpu_times()[:4]) for one in (own, *own.children(recursive=True)))


def main(
    name: Annotated[str, typer.Argument(help=", ".join([*TABLES, *POSTERIORS]))],
    steps: int = 6000,
    method: Annotated[list[str] | None, typer.Option("-m", help="[default: independent]")] = None,
    nfe: Annotated[list[int] | None, typer.Option(help="[default: 4 and 32]")] = None,
    refit: Annotated[bool, typer.Option(help="Train again on all rows.")] = False,
    folder: Annotated[Path | None, typer.Option(help="Of a table's files.")] = None,
    reference: Annotated[Path | None, typer.Option(help="For a posterior.")] = None,
    observations: int = 10,
    samples: int = 10_000,
    folds: int = 5,
    out: Path = Path("results/published"),
):
    if name not in TABLES and not (name in POSTERIORS and reference):
        raise typer.BadParameter("Name a table, or a posterior and its --reference.")
    torch.set_num_threads(1)
    data = TABLES[name](folder=folder) if name in TABLES else POSTERIORS[name]()
    for spec in method or ["independent"]:
        start, results = cpu_seconds(), out / f"{name}-{steps}-{spec}"
        rb.run(
            datasets=data, methods=spec, seeds=1, steps=steps, evaluation=LEAN, cpus=1, out=results
        )
        results = rb.refit(results) if refit else results
        print(f"{name}, {spec}, {steps:,} steps: {cpu_seconds() - start:.0f} s of CPU")
        for calls in nfe or [4, 32]:
            if name in TABLES:
                train, test = data.rows("train"), data.rows("test")
                made = rb.sample(results, len(train), nfe=calls)
                found = f"detection {detection(train, made):.3f}"
                found += f", distance ratio {distance_ratio(train, test, made):.2f}"
            else:
                known = (np.load(reference)[f"{name}_{x}"] for x in ("observations", "posteriors"))
                each = [
                    c2st(
                        truth[:samples], rb.sample(results, samples, nfe=calls, condition=x), folds
                    )
                    for x, truth in list(zip(*known, strict=True))[:observations]
                ]
                found = f"C2ST {np.mean(each):.3f}"
            print(f"  {calls} call(s): {found}", flush=True)


if __name__ == "__main__":
    typer.run(main)
