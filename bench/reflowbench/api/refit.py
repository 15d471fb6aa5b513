"""Training a chosen method again on all rows: for use, and not for a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from reflowbench.api.choosing import Choice, choose, say
from reflowbench.errors import ConvergenceError, InputError
from reflowbench.plugins.dataset import Dataset, FiniteDataset, Split
from reflowbench.plugins.draws import splits_of
from reflowbench.results.format import MANIFEST
from reflowbench.results.store import Store
from reflowbench.results.units import Units
from reflowbench.study.export import write_results
from reflowbench.study.keys import digest
from reflowbench.study.manifest import flow_entry, manifest
from reflowbench.study.plan import Plan, PlannedRun, weights_key
from reflowbench.study.study import read_study
from reflowbench.training.cell import Cell
from reflowbench.training.loop import train
from reflowbench.training.sampling import Fitter
from reflowbench.training.validation import few_points


class _AllRows(FiniteDataset):
    whole: Dataset

    def load(self) -> tuple[Split | None, Split]:
        source, target = splits_of(self.whole)
        assert target, "only real data have rows to add"
        return source and _merged(source), _merged(target)

    def source(self, n: int, rng: torch.Generator) -> torch.Tensor:
        return super().source(n, rng) if self.splits[0] else self.whole.source(n, rng)

    def image_shape(self) -> tuple[int, ...] | None:
        return self.whole.image_shape()

    def categories(self) -> tuple[tuple[int, int], ...]:
        return self.whole.categories()

    def spikes(self) -> tuple[tuple[int, int], ...]:
        return self.whole.spikes()

    def classes(self) -> tuple[str, ...]:
        return self.whole.classes()


def _merged(split: Split) -> Split:
    rows = split.rows()
    return Split(rows, rows, rows, split.condition and _merged(split.condition))


def refit(
    folder: str | Path,
    method: str | None = None,
    *,
    dataset: Any = None,
    training: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    plugins: Sequence[str | Path | type] = (),
    out: str | Path | None = None,
) -> Path:
    """Train one of the folder's flows on all rows, into a new folder for `sample` and `load`.

    No row is left to choose a snapshot by, so each stage stops where its kept snapshot stood,
    and the flow keeps its samplers.
    """
    choice = choose(folder, method, dataset, training, steps, seed, None, plugins)
    store = Store(out or f"{choice.folder.resolve()}-all-rows")
    plan, chain = _stages(choice, plugins)
    data, chosen = chain[-1].stage.dataset, chain[-1]
    if store.manifest():
        raise InputError(f"{store.folder} holds results already. Choose another folder with --out.")
    key, everything = digest("all rows", chosen.training_key), _AllRows(whole=data)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with store.exclusive():
        say(f"Training {choice.flow['method']} on all {len(everything.splits[1].train):,} rows.")
        states: list[Cell] = []
        for run in chain:
            stored = Store(choice.folder).read("weights", run.weights_key(choice.seed))
            stage = replace(
                run.stage,
                dataset=everything,
                refit_steps=Cell.from_bytes(stored).kept_step,
            )
            states = train(stage, [choice.seed], device, teachers=states)
        if not states[0].losses.isfinite().all():
            raise ConvergenceError("Training on all rows diverged: its loss is not finite.")
        with torch.no_grad():
            start = few_points(everything, 0, stage.validated).to(device)
            fitter = Fitter(stage.flow(states[0], device), start)
            chosen_before = Cell.from_bytes(stored).chosen(stage.samplers.find)
            states[0].keep_samplers(fitter.refit(chosen_before).values())
        store.put("weights", weights_key(key, choice.seed), states[0].to_bytes())
        Units.of(data).write(store, chosen.dataset_key)
        about = manifest(plan, store.folder.name) | {"command": "refit", "cells": 0, "failures": []}
        flow = flow_entry(replace(chosen, stage=stage)) | {"key": key, "nfe": choice.nfe}
        write_results(store, (), (), about | {"flows": [flow], "identity": key})
    return store.folder


def _stages(choice: Choice, plugins: Sequence[str | Path | type]) -> tuple[Plan, list[PlannedRun]]:
    """The flow's own plan, and its stages with the teachers first."""
    if not choice.given_dataset and '="array ' in choice.data["spec"]:
        raise InputError(
            "The flow was trained on data in memory. Pass them as dataset=rb.data(...)."
        )
    data, flow = choice.dataset(), choice.flow
    if not isinstance(data, FiniteDataset):
        raise InputError(f"{data.name} has fresh draws without end, so no rows were held back.")
    study = choice.manifest["study"]
    overrides = {"datasets": [data], "methods": [flow["spec"]], "steps": flow["steps"]}
    overrides |= {"seeds": [choice.seed], "plugins": [*plugins]}
    for block in (study, *study["extra"]):
        own = {"training": block.get("training", {})}
        plan = Plan(*read_study(choice.folder / MANIFEST, overrides | own))
        for run in (run for run in plan.reported if run.training_key == flow["key"]):
            chain = [run]
            while teacher := chain[0].teacher:
                chain.insert(0, teacher)
            return plan, chain
    raise InputError(
        f"The data or the code have changed since {flow['method']} was trained. Run it again."
    )
