"""A stored flow as a torch module."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from reflowbench.api.choosing import Choice, choose, say
from reflowbench.core.randomness import draw_rows, seeded, stream
from reflowbench.core.terms import SAMPLING
from reflowbench.dataio.codec import Codec
from reflowbench.dataio.conditions import encode_condition
from reflowbench.dataio.read import as_array
from reflowbench.dataio.sources import read_sources
from reflowbench.errors import InputError, StoreError
from reflowbench.estimators.draw import Draw, concatenate
from reflowbench.plugins.dataset import Dataset
from reflowbench.plugins.draws import draw_source
from reflowbench.plugins.method import Method
from reflowbench.plugins.network import Inputs
from reflowbench.plugins.sampler import Sampler
from reflowbench.plugins.specs import resolve, spec_of
from reflowbench.results.migrations import flows
from reflowbench.results.store import Store
from reflowbench.results.units import Units
from reflowbench.study.plan import weights_key
from reflowbench.study.protocols import resolve_networks
from reflowbench.training.cell import Cell
from reflowbench.training.flow import Chosen, Flow, NetworkModel
from reflowbench.training.sampling import Fitter
from reflowbench.training.way import Way, classes_of

FITTED_POINTS = 256
ONLY_FORWARD = "{} only moves cells forward from a measured time. Others also go back."


class TrainedFlow(nn.Module):
    """A flow on points (n, d) in training units, and the way to and from the data's own.

    A `condition` is in the data's own terms: one label or vector for all points, or one for each.
    On a time course, times are in the data's own terms too.
    """

    def __init__(self, choice: Choice) -> None:
        super().__init__()
        self._dataset: Callable[[], Dataset] = cache(choice.dataset)
        self._state, self._registry = _stored(choice), choice.registry
        self.model, self.units = _model(choice, self._state), _units(choice, self._dataset)
        self.method: str = choice.flow["method"]
        self.nfe: int = choice.nfe or choice.flow.get("nfe") or SAMPLING["many"]
        self._own = _method(choice) if choice.flow["own_sampler"] else None
        self._curves = choice.flow.get("curves")
        self.eval()

    @property
    def dim(self) -> int:
        return self.model.inputs.dim

    @property
    def flow(self) -> Flow:
        return Flow(self.model, self._own)

    @property
    def way(self) -> Way | None:
        """The flow along its time course, if it has one."""
        timeline, centres = self.units.timeline, self.units.centres if self._curves else None
        return Way(self.flow, timeline, centres) if timeline else None

    @torch.no_grad()
    def sampler(self, nfe: int | None = None, solver: str | None = None) -> Chosen:
        """The one that validation chose within that many calls, or the one that `solver` names."""
        flow, nfe = self.flow, self.nfe if nfe is None else nfe
        if nfe < 1:
            raise InputError(f"The NFE must be positive, not {nfe}.")
        if solver is None:
            stored = self._state.chosen(lambda spec, _: self._sampler_named(spec))
            return replace(flow, samplers=stored).chosen(nfe)
        if spec_of(sampler := self._sampler_named(solver)) == "euler":
            return Chosen(None, nfe)
        if not flow.has_velocity:
            raise InputError(f"{self.method} has its own sampler, and no velocity for {solver}.")
        if nfe < sampler.fewest_calls:
            raise InputError(f"{solver} needs an NFE of {sampler.fewest_calls} or more, not {nfe}.")
        known, x0 = self.units.conditions, self.source(FITTED_POINTS, seed=1)
        given = None if known is None else draw_rows(known, len(x0), stream("conditions"))
        start = Draw(x0, given).to(next(self.parameters()).device)
        if (way := self.way) and sampler.is_fitted:
            start = _starts_of_legs(way, start)
        return Fitter(flow, start).fit(sampler, nfe)

    def _sampler_named(self, spec: str) -> Sampler:
        first, *others = resolve(spec, "sampler", self._registry)
        if others:
            raise InputError(f"{spec} names several samplers. Choose one.")
        return first

    def forward(
        self,
        x: Tensor,
        t: float | Tensor,
        condition: Any = None,
        step: float | Tensor | None = None,
    ) -> Tensor:
        """The velocity. A few-step model also gives its mean over a `step`."""
        if way := self.way:
            return way.velocity(self._cells(x, condition), t, step)
        return self.model(x, t, step, self.encode_condition(condition, len(x)))

    @torch.no_grad()
    def sample(
        self,
        x0: Tensor,
        nfe: int | None = None,
        solver: str | None = None,
        condition: Any = None,
        *,
        start: Any = None,
        time: Any = None,
    ) -> Tensor:
        """Where the flow takes x0, in at most `nfe` calls: by default, with its chosen sampler.

        A time course leads from `start` to `time`, by default its ends, in `nfe` calls a leg.
        """
        cells, chosen = self._cells(x0, condition), self.sampler(nfe, solver)
        if not (way := self.way):
            require_course(False, start, time)
            return self.flow.sample(cells, chosen)[0].points
        timeline = way.timeline
        first = timeline.times[0] if start is None else timeline.time_of(start)
        last = timeline.times[-1] if time is None else timeline.time_of(time)
        if not way.leads(first, last):
            raise InputError(ONLY_FORWARD.format(self.method))
        return way.move(cells, first, last, nfe or self.nfe, chosen)

    def _cells(self, x: Tensor, condition: Any) -> Draw:
        if condition is None and self.units.timeline and self.units.timeline.classes:
            raise InputError(f"This flow needs a condition for each of the {len(x)} points.")
        return Draw(x, self.encode_condition(condition, len(x)))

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
        codec, spread = self.codec, not self.units.from_noise
        if isinstance(raw, pd.DataFrame):
            rows = read_sources(raw, codec, spread=spread)
            say(*rows.notes)
            return torch.from_numpy(rows.points)
        return torch.from_numpy(
            codec.encode(as_array(raw) if torch.is_tensor(raw) else raw, spread)
        )

    def decode(self, x: Tensor, exact: bool = True) -> NDArray[Any] | pd.DataFrame:
        """Training units -> the data's own: an array, or a DataFrame if they hold text or dates.

        `exact` allows only values that their column can take.
        """
        values, codec = self.restore(x, exact), self.units.codec
        return codec.frame(values) if codec and codec.holds_text else values

    def restore(self, x: Tensor, exact: bool = True) -> NDArray[Any]:
        """`decode` as numbers alone, with a category as its index."""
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

    @cached_property
    def table_codec(self) -> Codec:
        """The columns to write decoded samples under."""
        if self.units.codec:
            return self.units.codec
        data, shape = self._dataset(), self.restore(torch.zeros(1, self.dim)).shape[1:]
        width = 0 if data.classes() else data.condition_width
        return Codec.affine(0, 1, data.column_names(), shape, data.units(), data.classes(), width)

    def encode_condition(self, condition: Any, n: int) -> Tensor | None:
        if condition is None:
            return None
        values = as_array(condition) if torch.is_tensor(condition) else condition
        codec, known = self.table_codec, self.units.conditions
        encoded = torch.from_numpy(encode_condition(codec, values))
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
    nfe: int | None = None,
    plugins: Sequence[str | Path | type] = (),
) -> TrainedFlow:
    """One of the folder's flows: by default, the verdict's choice for `nfe` calls."""
    return TrainedFlow(choose(folder, method, dataset, training, steps, seed, nfe, plugins))


def require_course(is_course: bool, *times: Any) -> None:
    if not is_course and any(time is not None for time in times):
        raise InputError(
            "This flow is no time course, so it takes no time. Train one with --by COLUMN, and "
            "with no source or target value."
        )


def _starts_of_legs(way: Way, cells: Draw) -> Draw:
    """From cells of the first time: a share of them at the start of each leg."""
    starts, times = [], way.timeline.times
    for leg, time in enumerate(times[:-1]):
        some = cells[leg :: len(times) - 1]
        x = way.move(some, times[0], time, SAMPLING["many"])
        starts.append(Draw(x, way.timeline.leg_class(leg, classes_of(some))))
    return concatenate(starts)


def _stored(choice: Choice) -> Cell:
    store, key = Store(choice.folder), weights_key(choice.flow["key"], choice.seed)
    if store.metadata("weights", key) is None:
        raise StoreError(
            f"{choice.folder} has no weights for that flow at seed {choice.seed}. Run the study."
        )
    state = flows.state(choice.manifest, store.read("weights", key))
    if not state.weights:
        raise InputError(f"{choice.flow['method']} is an exact field with no trained network.")
    return state


def _model(choice: Choice, state: Cell) -> NetworkModel:
    def build() -> NetworkModel:
        network = resolve_networks(choice.flow["network"], choice.registry)[0]
        inputs = Inputs(**choice.flow["inputs"])
        with seeded(stream(choice.seed, "weights")):
            return NetworkModel(network.build(inputs), inputs, network.takes_images)

    return flows.model(choice.manifest, choice.flow, state, build)


def _method(choice: Choice) -> Method:
    return flows.method(
        choice.manifest,
        choice.flow,
        lambda: resolve(choice.flow["spec"], "method", choice.registry)[0],
    )


def _units(choice: Choice, dataset: Callable[[], Dataset]) -> Units:
    store = Store(choice.folder)
    return flows.units(choice.manifest, choice.data, store, choice.given_dataset, dataset)
