"""The stream of pairs of one seed: sampled, coupled and shuffled ahead, a block at a time."""

import math
from functools import partial

import torch
from torch import Tensor

from reflowbench.errors import InputError
from reflowbench.plugins.dataset import Dataset, Field, FiniteDataset
from reflowbench.plugins.method import Context, Method, coupling_batch, lineage
from reflowbench.randomness import Sampler, draw_rows, stream
from reflowbench.training.protocol import Training
from reflowbench.training.snapshot import Snapshot

# What `prepare` is given where a data set has no finite training set.
PREPARED_POINTS = 4096
# The harness's own entry among a method's records.
COST_RECORD = "<cost>"


class PairStream:
    """Pairs of `method` on `dataset`. It keeps its state and its charges in `snapshot`."""

    def __init__(
        self,
        method: Method,
        dataset: Dataset,
        training: Training,
        seed: int,
        snapshot: Snapshot,
        teacher: Field | None,
        device: torch.device,
    ) -> None:
        self.method, self.snapshot, self.seed = method, snapshot, seed
        self.stage = len(lineage(method)) - 1
        self.device = device
        self.batch = coupling_batch(method) or training.batch
        snapshot.state = {name: value.to(self.device) for name, value in snapshot.state.items()}
        self.ctx = Context(self.rng("unused"), dataset, teacher, snapshot.state)
        self.ctx.records.update(snapshot.records)
        snapshot.records = self.ctx.records

        self.source: Sampler = partial(checked_draw, dataset, "source")
        self.target: Sampler = partial(checked_draw, dataset, "target")
        self._training_set = dataset.splits[1].train if isinstance(dataset, FiniteDataset) else None
        if training.points:
            sources = self.source(training.points, stream(seed, "source set"))
            self._training_set = self.target(training.points, stream(seed, "target set"))
            self.source = partial(draw_rows, sources)
            self.target = partial(draw_rows, self._training_set)

        # Data come in chunks whose size no method affects, so that all methods see the same points.
        self._chunk = min(max(2 ** (19 - math.ceil(math.log2(dataset.dimension))), 1024), 16384)
        self._block = self.whole_batches(max(self._chunk, training.batch))
        self.block_steps = self._block // training.batch

    @property
    def training_set(self) -> Tensor:
        if self._training_set is None:
            return self.target(PREPARED_POINTS, stream(self.seed, "target set"))
        return self._training_set

    def rng(self, purpose: str, index: int = 0, on_device: bool = False) -> torch.Generator:
        device = self.device if on_device else "cpu"
        return stream(self.seed, purpose, self.stage, index, device=device)

    def whole_batches(self, count: int) -> int:
        return math.ceil(count / self.batch) * self.batch

    def prepare(self) -> None:
        """The method's work on the whole training set, and its reusable pairs."""
        with self.snapshot.ledger.charge("seconds_pair"):
            self.ctx.rng = self.rng("prepare", on_device=True)
            self.method.prepare(self.training_set.to(self.device), self.ctx)
        if count := self.method.schedule().pairs:
            starts = range(0, count, self._block)
            blocks = [self._fresh(i, min(self._block, count - at)) for i, at in enumerate(starts)]
            self.snapshot.pool = {"pairs": torch.cat(blocks)[:count]}

    def block(self, index: int, count: int) -> tuple[Tensor, Tensor]:
        """`count` pairs in random order, as two (count, d) tensors."""
        pairs = self.snapshot.pool["pairs"] if self.snapshot.pool else self._fresh(index, count)
        with self.snapshot.ledger.charge("seconds_sample"):
            x0, x1 = draw_rows(pairs, count, self.rng("shuffle", index)).chunk(2, dim=1)
        return x0, x1

    def couple(self, x0: Tensor, x1: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Whole batches of points, (n, d), as pairs (batches, batch, d)."""
        x0, x1 = (x.to(self.device).unflatten(0, (-1, self.batch)) for x in (x0, x1))
        self.ctx.rng = rng
        with torch.no_grad():
            y0, y1 = self.method.pair_many(x0, x1, self.ctx)
        if not (y0.shape == y1.shape == x0.shape and y0.dtype == y1.dtype == x0.dtype):
            raise InputError(
                f"{self.method.name}.pair must return two {x0.dtype} tensors of shape "
                f"{tuple(x0.shape[1:])}, not {y0.dtype} {tuple(y0.shape[1:])} "
                f"and {y1.dtype} {tuple(y1.shape[1:])}."
            )
        return y0, y1

    def _fresh(self, index: int, count: int) -> Tensor:
        """At least `count` new pairs, as rows (x0, x1)."""
        ledger, count = self.snapshot.ledger, self.whole_batches(count)
        with ledger.charge("seconds_sample"):
            x0 = self._points(self.source, "source", index * self._block, count)
            x1 = self._points(self.target, "target", index * self._block, count)
        with ledger.charge("seconds_pair"):
            x0, x1 = self.couple(x0, x1, self.rng("pair", index, on_device=True))
        self.ctx.record(COST_RECORD, (x1 - x0).square_().sum((1, 2)) / self.batch)
        ledger.solves += len(x0) if coupling_batch(self.method) else 0
        ledger.teacher_calls += self.ctx.teacher_calls
        self.ctx.teacher_calls = 0
        return torch.cat([x0, x1], 2).flatten(0, 1)

    def _points(self, draw: Sampler, purpose: str, start: int, count: int) -> Tensor:
        """Points start to start + count of an endless sequence."""
        first, offset = divmod(start, self._chunk)
        chunks = range(first, math.ceil((start + count) / self._chunk))
        points = torch.cat([draw(self._chunk, self.rng(purpose, i)) for i in chunks])
        return points[offset : offset + count]


def checked_draw(dataset: Dataset, sampler: str, n: int, rng: torch.Generator) -> Tensor:
    points = getattr(dataset, sampler)(n, rng)
    if not isinstance(points, Tensor) or points.shape != (n, dataset.dimension):
        raise InputError(
            f"{dataset.name}.{sampler}({n}, rng) must return a tensor of shape "
            f"({n}, {dataset.dimension}), not {getattr(points, 'shape', type(points).__name__)}."
        )
    if not points.sum().isfinite():
        row = int(points.isfinite().all(1).logical_not().int().argmax())
        raise InputError(f"{dataset.name}.{sampler} gave a NaN or infinite value in row {row}.")
    return points.float()
