"""A study resolved to plugins, and expanded to the stages that train them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from reflowbench.errors import InputError, blamed_on
from reflowbench.grid.fingerprints import Fingerprints, data_digest, digest
from reflowbench.grid.study import Block, Study
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.method import Method, coupling_batch, lineage
from reflowbench.plugins.registry import Registry
from reflowbench.plugins.specs import MAX_CELLS, parse, resolve, spec_of
from reflowbench.randomness import stream
from reflowbench.training.loop import Stage
from reflowbench.training.pairs import checked_draw
from reflowbench.training.protocol import BUILTIN_NETWORKS, Training


@dataclass(eq=False)
class Node:
    """A stage for all seeds: a row of the study if `reported`, and otherwise only a teacher."""

    stage: Stage
    teacher: "Node | None"
    dataset_key: str
    method_key: str
    training_key: str
    evaluation_key: str
    reported: bool = False

    def weights_key(self, seed: int) -> str:
        return weights_key(self.training_key, seed)

    def record_key(self, seed: int) -> str:
        return digest(self.evaluation_key, seed)

    @cached_property
    def labels(self) -> dict[str, Any]:
        methods = lineage(self.stage.method)
        return dataset_labels(self.stage.dataset) | {
            "method": spec_of(methods[-1]),
            "family": methods[-1].name,
            "batch": next(filter(None, map(coupling_batch, reversed(methods))), None),
            "round": len(methods) - 1,
            "steps": self.stage.study_steps,
        }

    @property
    def total_steps(self) -> int:
        return self.stage.steps + (self.teacher.total_steps if self.teacher else 0)


def weights_key(training_key: str, seed: int) -> str:
    return digest(training_key, seed)


def resolve_network(training: Training, registry: Registry) -> Training:
    """The settings with a user's network as a class in place of its name."""
    if isinstance(training.network, type) or training.network in BUILTIN_NETWORKS:
        return training
    network = registry.find("network", training.network, also_valid=BUILTIN_NETWORKS)
    return training.model_copy(update={"network": network})


def dataset_labels(dataset: Dataset) -> dict[str, Any]:
    return {"dataset": spec_of(dataset, without="dim"), "dim": dataset.dimension}


@dataclass
class Plan:
    """Every name and field is checked here, before any training."""

    study: Study
    folder: Path = Path()
    """Where the study's relative data paths start."""
    nodes: dict[str, Node] = field(default_factory=dict, init=False)
    """Teachers come before their students."""
    datasets: dict[str, Dataset] = field(default_factory=dict, init=False)
    contents: dict[str, str | None] = field(default_factory=dict, init=False)
    """The hash of each real data set's numbers."""
    skipped: list[dict[str, Any]] = field(default_factory=list, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        study = self.study
        self.seeds = sorted(set(study.seeds))
        self.registry = Registry(study.plugins)
        self.warnings += [f"Ignored {path}: {why}" for path, why in self.registry.broken.items()]
        self.training = resolve_network(study.training, self.registry)

        self._prints = prints = Fingerprints()
        settings = {name: prints.of_value(value) for name, value in self.training}
        self.code = {
            "training": prints.of_module("reflowbench.training.loop"),
            "evaluation": prints.of_module("reflowbench.analysis.evaluate"),
        }
        self._training_key = digest(self.code["training"], settings)
        measuring = study.evaluation.model_dump(exclude={"sweep_batch"})
        self._evaluation_key = digest(self.code["evaluation"], measuring)
        self._count = 0
        self.blocks = [self._add_block(block) for block in (study, *study.extra)]
        if not self.reported:
            reasons = "".join(
                f" {s['method']} on {s['dataset']}: {s['reason']}." for s in self.skipped
            )
            raise InputError(f"Nothing to run: name a study, or data sets and methods.{reasons}")
        self._require_distinct_labels()

    @property
    def reported(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.reported]

    @property
    def cell_count(self) -> int:
        return len(self.reported) * len(self.seeds)

    def sweep_key(self, dataset_key: str) -> str:
        return digest(dataset_key, self._sweep_code, self.study.evaluation.sweep_batch)

    @cached_property
    def _sweep_code(self) -> str:
        return self._prints.of_module("reflowbench.analysis.coupling")

    def _add_block(self, block: Block) -> dict[str, Any]:
        """Add the block's nodes, and return it with every spec complete."""
        datasets = self._resolve(block.datasets or self.study.datasets, "data set")
        methods = self._resolve(block.methods or self.study.methods, "method")
        controls = self._resolve(
            block.controls if "controls" in block.model_fields_set else self.study.controls,
            "method",
        )
        step_counts = block.steps or self.study.steps
        self._count += len(datasets) * len(methods) * len(step_counts) * len(self.seeds)
        self._require_within_limit(self._count)
        for dataset in datasets:
            with blamed_on(dataset.name):
                content = data_digest(dataset)
                checked_draw(dataset, "target", 2, stream("shape"))
            key = digest(self._prints.of_value(dataset), content)
            self.contents[key] = content
            self.datasets.setdefault(key, dataset)
            nodes = [self._add(key, method, steps) for method in methods for steps in step_counts]
            for steps in sorted({node.total_steps for node in nodes if node and node.teacher}):
                for method in controls:
                    self._add(key, method, steps)
        self._require_within_limit(self.cell_count)
        plugins = {"datasets": datasets, "methods": methods, "controls": controls}
        specs = {
            name: [spec_of(p, complete=True) for p in items] for name, items in plugins.items()
        }
        return specs | {"steps": step_counts}

    def _resolve(self, specs: Sequence[Any], kind: str) -> list[Any]:
        named = [spec for spec in specs if spec != "*"]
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

    def _checked(self, spec: Any, kind: str) -> list[Any]:
        with blamed_on(str(spec)):
            plugins = resolve(spec, kind, self.registry, self.folder)
            for method in (one for p in plugins if isinstance(p, Method) for one in lineage(p)):
                batch = coupling_batch(method)
                if batch is not None and not (type(batch) is int and batch > 0):
                    raise InputError(f"{method.name}: batch={batch} is not a positive integer.")
        return plugins

    def _add(self, dataset_key: str, method: Method, steps: int) -> Node | None:
        dataset = self.datasets[dataset_key]
        if reason := next(filter(None, (one.unsuited(dataset) for one in lineage(method))), None):
            skip = dataset_labels(dataset) | {"method": spec_of(method), "reason": reason}
            self.skipped += [skip] * (skip not in self.skipped)
            return None
        node = self._node(Stage(method, dataset, self.training, steps), dataset_key)
        node.reported = True
        return node

    def _node(self, stage: Stage, dataset_key: str) -> Node:
        taught_by = stage.teacher()
        teacher = self._node(taught_by, dataset_key) if taught_by else None
        method_key = self._prints.of_value(stage.method)
        inputs = (dataset_key, method_key, stage.steps, teacher and teacher.training_key)
        key = digest(self._training_key, *inputs)
        node = Node(stage, teacher, dataset_key, method_key, key, digest(key, self._evaluation_key))
        return self.nodes.setdefault(key, node)

    def _require_within_limit(self, cells: int) -> None:
        if cells > MAX_CELLS:
            raise InputError(f"The grid has {cells:,} cells or more; the limit is {MAX_CELLS:,}.")

    def _require_distinct_labels(self) -> None:
        seen = set()
        for node in self.reported:
            label = tuple(node.labels[name] for name in ("dataset", "dim", "method", "steps"))
            if label in seen:
                raise InputError(
                    f"Two different cells would both be labelled {label[2]} on {label[0]}. "
                    "Give the plugins different names, or run them as separate studies."
                )
            seen.add(label)
