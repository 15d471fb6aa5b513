"""One method on one data set under one protocol: what a seed trains on."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from reflowbench.core.randomness import seeded, stream
from reflowbench.estimators.draw import Draw
from reflowbench.plugins.cost import Cost, SquaredEuclidean
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import splits_of, training_rows
from reflowbench.plugins.method import (
    Context,
    Method,
    Model,
    Pairs,
    ancestry,
    coupling_of,
    ignores_conditions,
    lineage,
)
from reflowbench.plugins.network import Inputs, Network
from reflowbench.training.cell import Cell
from reflowbench.training.flow import Flow, NetworkModel
from reflowbench.training.protocol import Training
from reflowbench.training.sampling import Candidates, Teacher
from reflowbench.training.validation import few_points, validated_points

# Rows that have been seen fewer times than this have not been memorised.
SAFE_EPOCHS = 8


@dataclass(frozen=True)
class Stage:
    method: Method
    dataset: Dataset
    network: Network
    training: Training
    study_steps: int
    share: float = 1.0
    """The share of the study's budget that this stage and its teachers get."""
    features: Cost = field(default_factory=SquaredEuclidean)
    """The space that samples are scored in."""
    samplers: Candidates = field(default_factory=Candidates)
    refit_steps: int | None = None
    """Train for exactly this many steps, and keep the last snapshot unscored."""

    @cached_property
    def inputs(self) -> Inputs:
        dataset = self.dataset
        source, target = (len(split.train) if split else None for split in splits_of(dataset))
        # A student sees its teacher's targets, which run out only if its sources do.
        limits = (source, None if self.method.teacher() else target, self.training.points)
        rows = min(filter(None, limits), default=None)
        widths = dataset.dimension, dataset.condition_width
        layout = dataset.categories(), dataset.spikes()
        return Inputs(*widths, self.method.takes_step, rows, dataset.image_shape(), *layout)

    @property
    def fixed_steps(self) -> int | None:
        """The stage's length, unless the budget decides it."""
        by_study = self.study_steps if self.training.equal == "steps" else None
        return self.refit_steps or self.method.schedule().steps or by_study

    @property
    def epochs(self) -> float:
        """About how often the whole budget passes over the training rows; 0 on fresh draws."""
        rows = training_rows(self.dataset)
        return (self.fixed_steps or self.study_steps) * self.training.batch / rows if rows else 0

    @property
    def may_overfit(self) -> bool:
        return self.epochs > SAFE_EPOCHS

    @property
    def is_validated(self) -> bool:
        """A mere teacher needs no curve and no samplers, unless it may overfit."""
        return not self.refit_steps and (self.share == 1 or self.may_overfit)

    @property
    def validated(self) -> int:
        return self.training.validated or validated_points(self.dataset)

    @property
    def learning_rate(self) -> float:
        return self.training.learning_rate or self.network.learning_rate(self.inputs)

    def teacher(self) -> "Stage | None":
        method = self.method.teacher()
        part = self.method.schedule().teacher_share if self.training.equal == "compute" else 1
        return replace(self, method=method, share=round(self.share * part, 9)) if method else None

    def unsuited(self) -> str | None:
        """Why the stage or one of its teachers cannot be trained."""
        dataset = self.dataset
        reasons = [method.unsuited(dataset) for method in ancestry(self.method)]
        if self.network.takes_images and not self.inputs.image:
            reasons.append(f"{self.network.name} takes pictures, and these data are not")
        for method in lineage(self.method):
            reasons.append(self.network.unsuited(replace(self.inputs, step=method.takes_step)))
            coupling = coupling_of(method)
            if ignores_conditions(coupling) and dataset.time_course:
                reasons.append(f"{coupling.name} ignores conditions, so it would mix up the times")
            elif ignores_conditions(coupling) and coupling.coupled_by != "match":
                reasons.append(f"{coupling.name} must define match to ignore conditions")
            elif dataset.condition_width and not dataset.classes():
                able = coupling.vector_conditions or ignores_conditions(coupling)
                if coupling.coupled_by and not able:
                    reasons.append(f"{coupling.name} respects classes, but no continuous condition")
        return next(filter(None, reasons), None)

    def model(self, seed: int = 0) -> NetworkModel:
        """With the initial weights that every method of this seed starts from."""
        with seeded(stream(seed, "weights")):
            return NetworkModel(
                self.network.build(self.inputs), self.inputs, self.network.takes_images
            )

    def loss(self, ctx: Context, model: Model, pairs: Pairs) -> Tensor:
        ctx.condition = pairs.condition
        return self.method.loss(model, pairs, ctx)

    def flow(self, cell: Cell, device: torch.device) -> Flow:
        """Exact where the method knows it, and otherwise as trained."""
        samplers = cell.chosen(self.samplers.find)
        if exact := self.method.exact_field(self.dataset):
            return replace(Flow.of_field(exact), samplers=samplers)
        # The seed matters to what a module draws when it is built and keeps outside its state.
        model = self.model(cell.seed)
        model.module.load_state_dict(cell.weights)
        return Flow(model.to(device).eval().requires_grad_(False), self.method, samplers)

    def teaching(self, cell: Cell, student: Cell, device: torch.device) -> Teacher:
        """The flow as the teacher of a student, which keeps the choice of its sampler."""

        def start() -> Draw:
            return few_points(self.dataset, student.seed, self.validated).to(device)

        return Teacher(self.flow(cell, device), self.samplers, start, student.teaching)
