"""Generating with a stored flow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from reflowbench.analysis.adaptive import dopri5
from reflowbench.analysis.settings import Evaluation
from reflowbench.errors import InputError, StoreError, unknown
from reflowbench.files.write import write_samples
from reflowbench.grid.fingerprints import data_digest
from reflowbench.grid.plan import dataset_labels, resolve_network, weights_key
from reflowbench.grid.store import Store
from reflowbench.ode import march, solve, uniform_times
from reflowbench.plugins.dataset import Dataset, Field
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import parse, resolve
from reflowbench.randomness import stream
from reflowbench.results import read_manifest
from reflowbench.training.networks import make_network
from reflowbench.training.pairs import checked_draw
from reflowbench.training.protocol import Training
from reflowbench.training.snapshot import Snapshot

MAX_VALUES = 2**30
POINTS_AT_ONCE = 16384


@torch.no_grad()
def sample(
    folder: str | Path,
    n: int = 1000,
    *,
    method: str | None = None,
    dataset: Any = None,
    steps: int | None = None,
    seed: int | None = None,
    solver: str = "euler",
    nfe: int = 32,
    noise_seed: int = 0,
    trajectories: bool = False,
    plugins: Sequence[str | Path | type] = (),
    out: str | Path | None = None,
) -> NDArray[Any]:
    """n samples in the data's own units, or with `trajectories` their paths, (n, times, ...).

    `method`, `dataset` and `steps` pick one of the folder's flows, where it has several, and `seed`
    its training seed. `out` also writes the result to a new .csv, .tsv, .parquet or .npy file.
    """
    if trajectories and (solver == "dopri5" or (out and Path(out).suffix.lower() != ".npy")):
        raise InputError("Trajectories need a fixed-step solver, and are written as .npy only.")
    data, field = _load(Path(folder), method, dataset, steps, seed, plugins)
    times = uniform_times(solver, nfe) if solver != "dopri5" else []
    if not 0 < n * data.dimension * (len(times) if trajectories else 1) <= MAX_VALUES:
        raise InputError(
            f"n is {n:,}; ask for at least one sample and {MAX_VALUES:,} values at most."
        )

    def generate(z0: torch.Tensor) -> torch.Tensor:
        if trajectories:
            return torch.stack([data.restore(z) for z in march(field, z0, solver, times)], 1)
        if solver == "dopri5":
            return data.restore(dopri5(field, z0, Evaluation().tolerance)[0])
        return data.restore(solve(field, z0, solver, nfe))

    sources = checked_draw(data, "heldout_source", n, stream("sample", noise_seed))
    samples = torch.cat(list(map(generate, sources.split(POINTS_AT_ONCE)))).numpy()
    if not np.isfinite(samples).all():
        raise InputError(f"The flow diverges under {solver} at NFE {nfe}. Take more steps.")
    if out:
        write_samples(out, samples, data.column_names())
    return samples


def _load(
    folder: Path,
    method: str | None,
    dataset: Any,
    steps: int | None,
    seed: int | None,
    plugins: Sequence[str | Path | type],
) -> tuple[Dataset, Field]:
    manifest = read_manifest(folder)
    study = manifest["study"]
    registry = Registry(plugins or [path for path in study["plugins"] if Path(path).is_file()])
    data, about = _dataset(manifest["datasets"], dataset, registry)
    flows = [flow for flow in manifest["flows"] if flow["data"] == about["fingerprint"]]
    if method:
        flows = _matching(flows, method)
    _only({flow["method"] for flow in flows}, "method")
    lengths = {flow["steps"]: flow["key"] for flow in flows}
    if steps is not None and steps not in lengths:
        raise unknown("steps", steps, map(str, lengths))
    key = lengths[steps or max(lengths)]

    store, seed = Store(folder), study["seeds"][0] if seed is None else seed
    if store.metadata("weights", weights_key(key, seed)) is None:
        raise StoreError(f"{folder} has no weights for that flow at seed {seed}. Run the study.")
    snapshot = Snapshot.from_bytes(store.read("weights", weights_key(key, seed)))
    if not snapshot.weights:
        raise InputError(f"{flows[0]['method']} is an exact field with no trained network.")
    network = make_network(data.dimension, resolve_network(Training(**study["training"]), registry))
    return data, snapshot.velocity(network, torch.device("cpu"))


def _dataset(
    stored: list[dict[str, Any]], given: Any, registry: Registry
) -> tuple[Dataset, dict[str, Any]]:
    if given is None:
        given = _only({about["spec"] for about in stored}, "dataset")
    data: Dataset = _only(resolve(given, "data set", registry), "dataset")
    content, labels = data_digest(data), dataset_labels(data)
    named = [about for about in stored if labels.items() <= about.items()]
    for about in (*named, *(stored if content else ())):
        if about["data"] == content:
            return data, about
    if named:
        raise InputError(
            f"The data of {labels['dataset']} have changed since the flow was trained."
        )
    raise unknown("data set", labels["dataset"], (about["spec"] for about in stored))


def _matching(flows: list[dict[str, Any]], method: str) -> list[dict[str, Any]]:
    """The flow with this spec, or else all whose spec has this name and these fields."""
    wanted, calls = parse(method), [parse(flow["method"]) for flow in flows]
    exact = [flow for flow, call in zip(flows, calls, strict=True) if call == wanted]
    similar = [
        flow
        for flow, call in zip(flows, calls, strict=True)
        if call.name == wanted.name and wanted.fields.items() <= call.fields.items()
    ]
    if not similar:
        raise unknown("method", method, {flow["method"] for flow in flows})
    return exact or similar


def _only(choices: Any, option: str) -> Any:
    if len(choices) != 1:
        raise InputError(f"Choose one {option} of: {'; '.join(sorted(map(str, choices)))}.")
    return next(iter(choices))
