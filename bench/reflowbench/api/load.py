"""A stored flow as a torch module."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reflowbench.api.choosing import Choice, choose
from reflowbench.core.randomness import draw_rows, seeded, stream
from reflowbench.core.terms import SAMPLING
from reflowbench.dataio.codec import Codec
from reflowbench.dataio.sources import encode_rows, read_sources
from reflowbench.datasets.file import File
from reflowbench.errors import InputError, StoreError
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import draw_source
from reflowbench.plugins.network import Inputs
from reflowbench.plugins.specs import resolve
from reflowbench.results.migrations import format1_flow
from reflowbench.results.migrations.format1_units import format1_data
from reflowbench.results.store import Store
from reflowbench.results.units import Units
from reflowbench.study.plan import weights_key
from reflowbench.study.protocols import resolve_networks
from reflowbench.training.flow import Flow, NetworkModel
from reflowbench.training.state import TrainingState


class TrainedFlow(nn.Module):
    """A flow on points (n, d) in training units, and the way to and from the data's own.

    A `condition` is in the data's own terms: one label or vector for all points, or one for each.
    """

    def __init__(self, choice: Choice) -> None:
        super().__init__()
        self._dataset: Callable[[], Dataset] = cache(choice.dataset)
        self.model, self.units = _model(choice), _units(choice, self._dataset)
        self.method: str = choice.flow["method"]
        self.nfe: int = choice.nfe or choice.flow.get("nfe") or SAMPLING["many"]
        own = choice.flow["own_sampler"]
        self._sampler = resolve(choice.flow["spec"], "method", choice.registry)[0] if own else None
        self.eval()

    @property
    def dim(self) -> int:
        return self.model.inputs.dim

    @property
    def flow(self) -> Flow:
        return Flow(self.model, self._sampler)

    def forward(
        self,
        x: Tensor,
        t: float | Tensor,
        condition: Any = None,
        step: float | Tensor | None = None,
    ) -> Tensor:
        """The velocity. A few-step model also gives its mean over a `step`."""
        return self.model(x, t, step, self.encode_condition(condition, len(x)))

    @torch.no_grad()
    def sample(
        self, x0: Tensor, nfe: int | None = None, solver: str = "euler", condition: Any = None
    ) -> Tensor:
        """Where the flow takes x0, by the method's own rule if it has one."""
        given = self.encode_condition(condition, len(x0))
        return self.flow.generate(x0, given, solver, nfe or self.nfe)[0]

    def source(self, n: int, seed: int = 0) -> Tensor:
        """Starting points. Real rows come held-out ones first, and repeat once all are used."""
        rng, rows = stream("sample", seed), self.units.sources
        if rows is not None:
            return rows[:n] if n <= len(rows) and not seed else draw_rows(rows, n, rng)
        if self.units.from_noise:
            return torch.randn(n, self.dim, generator=rng)
        return draw_source(self._dataset(), "heldout", n, rng)

    def encode(self, raw: Any) -> Tensor:
        """Rows in the data's units, shape and column order (or a DataFrame) -> training units."""
        codec = self.codec
        if isinstance(raw, pd.DataFrame):
            return torch.from_numpy(read_sources(raw, codec).points)
        return torch.from_numpy(
            encode_rows(raw.numpy(force=True) if torch.is_tensor(raw) else raw, codec)
        )

    def decode(self, x: Tensor, exact: bool = True) -> NDArray[Any]:
        """Training units -> the data's own. `exact` gives every value its column's kind."""
        if self.units.codec is None:
            return self._dataset().restore(x.detach().cpu()).numpy()
        return self.units.codec.decode(x.numpy(force=True), exact)

    @property
    def codec(self) -> Codec:
        if self.units.codec is None:
            raise InputError(
                "This data set's `restore` is not a scale and a shift: it has no inverse."
            )
        return self.units.codec

    def table_codec(self, shape: Sequence[int]) -> Codec:
        """The columns to write decoded samples of this shape under."""
        if self.units.codec:
            return self.units.codec
        data = self._dataset()
        width = 0 if data.classes() else data.condition_width
        return Codec.affine(0, 1, data.column_names(), shape, data.units(), data.classes(), width)

    def encode_condition(self, condition: Any, n: int) -> Tensor | None:
        if condition is None:
            return None
        values = condition.numpy(force=True) if torch.is_tensor(condition) else condition
        codec = self.units.codec or self.table_codec(
            self.decode(torch.zeros(1, self.dim)).shape[1:]
        )
        encoded, known = torch.from_numpy(codec.encode_condition(values)), self.units.conditions
        if len(encoded) not in (1, n):
            raise InputError(f"There are {len(encoded):,} conditions for {n:,} points.")
        if codec.classes and known is not None and not (seen := torch.isin(encoded, known)).all():
            raise InputError(f"No training row has the class {codec.classes[encoded[~seen][0]]!r}.")
        return encoded.expand(n, *encoded.shape[1:]).to(next(self.parameters()).device)


def load(
    folder: str | Path,
    method: str | None = None,
    *,
    dataset: Any = None,
    training: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    plugins: Sequence[str | Path | type] = (),
) -> TrainedFlow:
    """One of the folder's flows: by default, the one that its verdict recommends."""
    return TrainedFlow(choose(folder, method, dataset, training, steps, seed, None, plugins))


def _model(choice: Choice) -> NetworkModel:
    flow, store = choice.flow, Store(choice.folder)
    key, inputs = weights_key(flow["key"], choice.seed), Inputs(**flow["inputs"])
    if store.metadata("weights", key) is None:
        raise StoreError(
            f"{choice.folder} has no weights for that flow at seed {choice.seed}. Run the study."
        )
    data, old = store.read("weights", key), choice.manifest["format"] == 1
    weights = (
        format1_flow.tensors(data, "weights") if old else TrainingState.from_bytes(data).weights
    )
    if not weights:
        raise InputError(f"{flow['method']} is an exact field with no trained network.")
    if old and flow["network"] in ("preconditioned", "plain"):
        return NetworkModel(format1_flow.BuiltIn(data), inputs)
    network = resolve_networks(flow["network"], choice.registry)[0]
    with seeded(stream(choice.seed, "weights")):
        module = network.build(inputs)
    if old:
        # Format 1 stored every buffer, and a tied weight under one of its names.
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            tensor.detach().copy_(weights[name])
    else:
        module.load_state_dict(weights)
    return NetworkModel(module, inputs, network.takes_images)


def _units(choice: Choice, dataset: Callable[[], Dataset]) -> Units:
    if stored := Units.read(Store(choice.folder), choice.data["fingerprint"]):
        return stored
    data = dataset()
    if choice.manifest["format"] > 1 or data.name != File.name:
        return Units.of(data)
    codec, rows = format1_data(data.values(), choice.data["dim"], choice.data["data"])
    sources = None if rows is None else torch.from_numpy(np.ascontiguousarray(rows))
    reading = {name: data.values()[name] for name in ("by", "source_value")}
    return Units(codec, sources is None, sources, reading=reading)
