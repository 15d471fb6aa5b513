"""A study resolved to plugins, and expanded to the stages that train them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from reflowbench.core.randomness import stream
from reflowbench.errors import InputError, blamed_on, unknown
from reflowbench.evaluation.settings import PLUGIN_SETTINGS, Evaluation
from reflowbench.plugins.course import WithoutTime, left_out_in_turn
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import draw_target
from reflowbench.plugins.features import default_features
from reflowbench.plugins.method import Method, ancestry, coupling_batch
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import MAX_CELLS, parse, resolve, spec_of
from reflowbench.results.format import CELL
from reflowbench.study.keys import Fingerprints, data_digest, digest
from reflowbench.study.labels import dataset_names, method_labels
from reflowbench.study.protocols import Protocol, protocols
from reflowbench.study.study import Block, Study
from reflowbench.training.sampling import Candidates
from reflowbench.training.stage import Stage


@dataclass(eq=False)
class PlannedRun:
    """A stage for all seeds, with its keys and labels. One that is not `reported` only teaches."""

    stage: Stage
    teacher: "PlannedRun | None"
    dataset_key: str
    method_key: str
    training_key: str
    evaluation_key: str
    labels: dict[str, Any]
    reported: bool = False
    seeds: list[int] = field(default_factory=list)
    """Those at which it is measured."""
    folds: list["PlannedRun"] = field(default_factory=list)
    """On a time course, the same run without each inner time. They belong to its cells."""
    is_fold: bool = False

    def weights_key(self, seed: int) -> str:
        return weights_key(self.training_key, seed)

    def record_key(self, seed: int) -> str:
        return digest(self.evaluation_key, seed)


def weights_key(training_key: str, seed: int) -> str:
    return digest(training_key, seed)


@dataclass
class Plan:
    """Every name and field is checked here, before any training."""

    study: Study
    folder: Path = Path()
    """Where the study's relative data paths start."""
    about: dict[str, Any] = field(default_factory=lambda: {"command": "run"})
    """What the manifest says of the command."""
    earlier: "Plan | None" = None
    """A plan on the same data sets, whose reading of them and of the code this one takes over."""
    runs: dict[str, PlannedRun] = field(default_factory=dict, init=False)
    """Teachers come before their students."""
    datasets: dict[str, Dataset] = field(default_factory=dict, init=False)
    contents: dict[str, str | None] = field(default_factory=dict, init=False)
    """The hash of each real data set's numbers."""
    skipped: list[dict[str, Any]] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        study = self.study
        self.registry = Registry(study.plugins)
        self.warnings += [f"Ignored {path}: {why}" for path, why in self.registry.broken.items()]
        self._prints: Fingerprints = self.earlier._prints if self.earlier else Fingerprints()
        prints = self._prints
        self.metrics = self._resolve(study.evaluation.metrics, "metric")
        self.features = None
        if study.evaluation.features is not None:
            self.features, *others = self._resolve([study.evaluation.features], "cost")
            if others:
                raise InputError("evaluation.features takes one cost, not a list.")
        self.samplers = self._candidates(study.evaluation.samplers)
        _require_skippable(study.evaluation.skip)

        keys = [self._add_datasets(block) for block in (study, *study.extra)]
        self.code = {
            "training": prints.of_module("reflowbench.training.loop"),
            "evaluation": prints.of_module("reflowbench.evaluation.record"),
        }
        # Snapshots are chosen by the score, so training depends on its features and samplers.
        samplers = prints.of_value([self.samplers.named, self.samplers.searched])
        features = prints.of_value(self.features), prints.of_module(default_features.__module__)
        self.training_key = digest(self.code["training"], features, samplers)
        added = [prints.of_value(metric) for metric in self.metrics]
        self.evaluation_key = digest(self.code["evaluation"], added)

        blocks = [study, *study.extra]
        self.dataset_labels = dataset_names(self.datasets)
        self._count = 0
        self.blocks = [self._add_block(*block) for block in zip(blocks, keys, strict=True)]
        if not self.reported:
            reasons = "".join(
                f" {s['method']} on {s['dataset']}: {s['reason']}." for s in self.skipped
            )
            raise InputError(f"Nothing to run: name a study, or data sets and methods.{reasons}")
        self._require_distinct_labels()

    @property
    def reported(self) -> list[PlannedRun]:
        return [run for run in self.runs.values() if run.reported]

    @property
    def cell_count(self) -> int:
        return sum(len(run.seeds) for run in self.reported)

    def evaluation_of(self, dataset_key: str) -> Evaluation:
        return self.study.evaluation.suited_to(self.datasets[dataset_key])

    def yardstick_key(self, dataset_key: str) -> str:
        """Of all that a data set's cells are measured by."""
        apart = {"sweep_batch", *PLUGIN_SETTINGS}
        settings = self.evaluation_of(dataset_key).model_dump(exclude=apart)
        return digest(dataset_key, self.training_key, self.evaluation_key, settings)

    def sweep_key(self, dataset_key: str) -> str:
        return digest(dataset_key, self._sweep_code, self.evaluation_of(dataset_key).sweep_batch)

    @cached_property
    def _sweep_code(self) -> str:
        return self._prints.of_module("reflowbench.evaluation.coupling")

    def _add_datasets(self, block: Block) -> list[str]:
        if self.earlier:
            self.datasets, self.contents = self.earlier.datasets, self.earlier.contents
            return list(self.datasets)
        keys = []
        for dataset in self._resolve(block.datasets or self.study.datasets, "data set"):
            with blamed_on(dataset.name):
                content = data_digest(dataset)
                draw_target(dataset, "train", 2, stream("shape"))
            keys.append(digest(self._prints.of_value(dataset), content))
            self.contents[keys[-1]] = content
            self.datasets.setdefault(keys[-1], dataset)
        return keys

    def _add_block(self, block: Block, dataset_keys: list[str]) -> dict[str, Any]:
        """Add the block's runs, and return it with every spec complete."""
        methods = self._resolve(block.methods or self.study.methods, "method")
        own = {} if block is self.study else block.training
        steps, seeds = block.steps or self.study.steps, set(block.seeds or self.study.seeds)
        suited = cache(partial(protocols, self.study.training, own, self.registry))
        axes = {
            key: (suited(self.datasets[key].default_network()), methods, steps)
            for key in dataset_keys
        }
        self._count += len(seeds) * sum(math.prod(map(len, own)) for own in axes.values())
        self._require_within_limit(self._count)
        for key, own_axes in axes.items():
            for cell in product(*own_axes):
                self._add(key, seeds, *cell)
        return {
            "datasets": [
                spec_of(self.datasets[key], complete=True, lists=True) for key in dataset_keys
            ],
            "methods": [spec_of(method, complete=True, lists=True) for method in methods],
            "steps": steps,
            "seeds": block.seeds,
            "training": block.training,
        }

    def _resolve(self, specs: Sequence[Any], kind: str) -> list[Any]:
        named = [spec for spec in specs if not (isinstance(spec, str) and spec == "*")]
        self._require_within_limit(sum(parse(s).count() for s in named if isinstance(s, str)))
        plugins = [plugin for spec in named for plugin in self._checked(spec, kind)]
        if len(named) < len(specs):
            taken = {plugin.name for plugin in plugins} | set(self.study.skip)
            for name in sorted(set(self.registry.names(kind)) - taken):
                try:
                    plugins += self._checked(name, kind)
                except InputError as error:
                    self.warnings.append(f"Left out {name}: {error}")
        return plugins

    def _candidates(self, specs: Sequence[Any]) -> Candidates:
        named = self._resolve([spec for spec in specs if spec != "*"], "sampler")
        return Candidates(tuple(named), tuple(self._resolve(specs, "sampler")[len(named) :]))

    def _checked(self, spec: Any, kind: str) -> list[Any]:
        with blamed_on(str(spec)):
            plugins = resolve(spec, kind, self.registry, self.folder)
            for method in (one for p in plugins if isinstance(p, Method) for one in ancestry(p)):
                batch = coupling_batch(method)
                if batch is not None and not (type(batch) is int and batch > 0):
                    given = f"{method.batch_field}={batch}"
                    raise InputError(f"{method.name}: {given} is not a positive integer.")
        return plugins

    def _add(
        self, dataset_key: str, seeds: set[int], protocol: Protocol, method: Method, steps: int
    ) -> None:
        dataset = self.datasets[dataset_key]
        features = self.features or default_features(dataset)
        stage = Stage(
            method, dataset, protocol.network, protocol.training, steps, 1, features, self.samplers
        )
        where = self.dataset_labels[dataset_key] | {"training": protocol.label}
        if reason := stage.unsuited():
            skip = where | {"method": spec_of(method), "reason": reason}
            self.skipped += [skip] * (skip not in self.skipped)
            return
        run = self._run(stage, dataset_key, where)
        if not run.reported:
            run.reported, run.labels = True, where | method_labels(method) | {"steps": steps}
            for data in left_out_in_turn(dataset):
                run.folds.append(
                    fold := self._run(replace(stage, dataset=data), dataset_key, where)
                )
                fold.is_fold = True
        for measured in (run, *run.folds):
            measured.seeds = sorted(seeds.union(measured.seeds))

    def _run(self, stage: Stage, dataset_key: str, where: dict[str, Any]) -> PlannedRun:
        taught_by, prints = stage.teacher(), self._prints
        teacher = self._run(taught_by, dataset_key, where) if taught_by else None
        method_key = prints.of_value(stage.method)
        settings = stage.training.model_dump(exclude={"network", "width", "depth"})
        protocol = (settings, prints.of_value(stage.network), stage.study_steps, float(stage.share))
        inputs = (dataset_key, method_key, protocol, teacher and teacher.training_key)
        lacks = [stage.dataset.index] if isinstance(stage.dataset, WithoutTime) else []
        key = digest(self.training_key, *inputs, *lacks)
        labels = where | method_labels(stage.method) | {"steps": stage.study_steps}
        keys = (dataset_key, method_key, key, digest(key, self.yardstick_key(dataset_key)))
        return self.runs.setdefault(key, PlannedRun(stage, teacher, *keys, labels))

    def _require_within_limit(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise InputError(f"The grid has {cells:,} cells or more; the limit is {MAX_CELLS:,}.")

    def _require_distinct_labels(self) -> None:
        seen = set()
        for labels in (run.labels for run in self.reported):
            if (cell := tuple(labels[name] for name in CELL[:-1])) in seen:
                raise InputError(
                    f"Two different cells would both be labelled {labels['method']} on "
                    f"{labels['dataset']}. Give the plugins different names, or run them as "
                    "separate studies."
                )
            seen.add(cell)


def _require_skippable(names: Sequence[str]) -> None:
    if names:
        # Imported here: a study with nothing to do need not wait for SciPy and torchdiffeq.
        from reflowbench.evaluation.evaluate import OPTIONAL

        optional = {metric.name for metric in OPTIONAL}
        for name in sorted(set(names) - optional):
            raise unknown("metric in evaluation.skip:", name, optional)
