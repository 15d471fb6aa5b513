"""Generating with a stored flow."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from reflowbench.api.choosing import choose, say
from reflowbench.api.load import TrainedFlow, require_course
from reflowbench.api.moving import Journey
from reflowbench.core.randomness import draw_rows, stream
from reflowbench.dataio.sheets import require_pictures
from reflowbench.dataio.sources import read_sources
from reflowbench.dataio.write import PICTURES, SHEET, as_table, check_output, write_samples
from reflowbench.errors import InputError
from reflowbench.estimators.draw import Draw, as_vectors
from reflowbench.evaluation.adaptive import dopri5
from reflowbench.evaluation.checks import DEPENDENCE_LIMIT, NOISE
from reflowbench.evaluation.coupling import condition_dependence
from reflowbench.evaluation.settings import Evaluation
from reflowbench.plugins.sampler import Stepping
from reflowbench.samplers.runge_kutta import Euler
from reflowbench.training.way import classes_of

DEFAULT_COUNT, SHEET_COUNT = 1000, 64
ADAPTIVE = "dopri5"
MAX_VALUES = 2**30
POINTS_AT_ONCE, VALUES_AT_ONCE = 16384, 2**22


@torch.no_grad()
def sample(
    folder: str | Path,
    n: int | None = None,
    *,
    method: str | None = None,
    dataset: Any = None,
    training: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    solver: str | None = None,
    nfe: int | None = None,
    noise_seed: int = 0,
    source: Any = None,
    time: Any = None,
    condition: Any = None,
    repeat: bool = False,
    trajectories: bool = False,
    plugins: Sequence[str | Path | type] = (),
    out: str | Path | None = None,
    **layout: Any,
) -> NDArray[Any] | pd.DataFrame:
    """n samples in the data's own units, or with `trajectories` their paths, (n, times, ...).

    Samples that hold text or dates come as a DataFrame: the table that `out` would get.

    `method`, `dataset`, `training` and `steps` pick one of the folder's flows, and `seed` its
    training seed. `solver` is a sampler's spec, in place of the chosen one.
    With `source`, a file or table that is read with the options `layout`, its rows
    are moved through the flow. `out` also writes a new .csv, .tsv, .parquet or .npy file, or
    for pictures a .png sheet or a folder. A time course moves each row from its own time to
    `time`, by default the last, in `nfe` calls a leg.
    """
    if out:
        check_output(out)
    trained = TrainedFlow(choose(folder, method, dataset, training, steps, seed, nfe, plugins))
    flow, nfe = trained.flow, trained.nfe if nfe is None else nfe
    if out and (ending := Path(out).suffix.lower()) in PICTURES:
        require_pictures(trained.table_codec)
        n = SHEET_COUNT if n is None and source is None and ending == SHEET else n
    require_course(bool(way := trained.way), time)
    if way and solver == ADAPTIVE:
        raise InputError(f"A time course takes a sampler with a number of calls, not {solver}.")
    if flow.has_own_sampler and (trajectories or solver == ADAPTIVE):
        raise InputError(f"{trained.method} has its own sampler, which has no paths to follow.")
    # A fitted sampler's points are no path, so paths take Euler's steps unless told otherwise.
    named = solver or "euler" if trajectories else solver
    chosen = None if solver == ADAPTIVE else trained.sampler(nfe, named)
    stepping = chosen and (chosen.sampler or Euler())
    if trajectories and not isinstance(stepping, Stepping):
        raise InputError("Trajectories need a fixed-step solver.")
    times = stepping.times(nfe) if isinstance(stepping, Stepping) else []
    per_sample = trained.dim * (len(times) if trajectories else 1)
    if n is not None and not 0 < n * per_sample <= MAX_VALUES:
        raise InputError(
            f"n is {n:,}; ask for at least one sample and {MAX_VALUES:,} values at most."
        )
    if source is None:
        start, carried, strange = _fresh(trained, n, noise_seed, repeat, condition), None, None
    elif n is None:
        start, carried, strange = _own_rows(trained, source, layout)
    else:
        raise InputError("Give n or source, not both: every row of the source is moved.")
    if condition is None and start.condition is not None and not way:
        _require_independent(
            start.points, as_vectors(start.condition, trained.model.inputs.conditions)
        )
    start = _with_conditions(trained, start, condition, noise_seed)
    journey = way and Journey.of(way, len(start), carried, time, trajectories)
    if journey:
        times, carried = list(journey.stops), journey.stamped(carried, trajectories)
        strange = journey.stranded(trained.method) | (False if strange is None else strange)

    def decoded(z: torch.Tensor, exact: bool = True) -> NDArray[Any]:
        if not z.isfinite().all():
            rule = flow.name_of(chosen) if chosen else solver
            raise InputError(f"The flow diverges under {rule} at NFE {nfe}. Take more steps.")
        values = trained.restore(z, exact)
        return values.astype(np.uint8) if as_bytes else values

    def generate(rows: slice) -> NDArray[Any]:
        part = start[rows]
        if journey:
            stops = [decoded(z) for z in journey.positions(part, rows, nfe, chosen)]
            return np.stack(stops, 1) if trajectories else stops[0]
        if trajectories and isinstance(stepping, Stepping):
            states = stepping.path(flow.field(part.condition), part.points, times)
            return np.stack(
                [decoded(z, t in (0, 1)) for z, t in zip(states, times, strict=True)], 1
            )
        if chosen is None:
            field = flow.field(part.condition)
            return decoded(dopri5(field, part.points, Evaluation().tolerance)[0])
        return decoded(flow.sample(part, chosen)[0].points)

    codec = trained.units.codec
    as_bytes = codec and codec.holds_bytes and not trajectories and strange is None
    size = min(POINTS_AT_ONCE, max(VALUES_AT_ONCE // trained.dim, 1))
    samples = np.concatenate([generate(slice(at, at + size)) for at in range(0, len(start), size)])
    if strange is not None:
        samples[strange] = np.nan
    beside: dict[str, Any] = {"carried": carried, "times": times if trajectories else None}
    beside["condition"] = None if start.condition is None else start.condition.numpy()
    if out:
        write_samples(out, samples, trained.table_codec, **beside)
    return as_table(samples, codec, **beside) if codec and codec.holds_text else samples


def _fresh(
    trained: TrainedFlow, n: int | None, noise_seed: int, repeat: bool, condition: Any
) -> Draw:
    count, rows = n or DEFAULT_COUNT, trained.units.sources
    if trained.units.timeline:
        return _first_cells(trained, n, noise_seed, repeat, condition)
    if rows is None or repeat:
        return Draw(trained.source(count, noise_seed))
    # A flow is a map, so a source row that is used twice gives the same sample twice.
    rows = trained.source(len(rows), noise_seed)
    rows = rows[np.sort(np.unique(rows.numpy(), axis=0, return_index=True)[1])]
    if count > len(rows):
        say(
            f"The source has {len(rows):,} distinct rows, so there are {len(rows):,} samples and "
            f"not {count:,}. --repeat uses rows again."
        )
    return Draw(rows[:count])


def _first_cells(
    trained: TrainedFlow, n: int | None, noise_seed: int, repeat: bool, condition: Any
) -> Draw:
    """Those of a course's first time: by default all, or all of the class that is asked for."""
    assert trained.units.sources is not None
    cells = Draw(trained.units.sources, trained.units.conditions)
    if (wanted := trained.encode_condition(condition, 1)) is not None:
        cells = cells[wanted == classes_of(cells)]
    if n and n > len(cells) and not repeat:
        say(f"The first time has only {len(cells):,} rows. --repeat uses rows again.")
    count = (n or len(cells)) if repeat else min(n or len(cells), len(cells))
    if noise_seed or count > len(cells):
        return cells.resample(count, stream("sample", noise_seed))
    return cells[:count]


def _own_rows(
    trained: TrainedFlow, source: Any, layout: dict[str, Any]
) -> tuple[Draw, pd.DataFrame, NDArray[np.bool_] | None]:
    """Their points, their other columns, and any rows like none that the flow has seen."""
    if trained.units.from_noise:
        raise InputError(
            "This flow starts from noise, so it cannot move rows of data. Use -n for new samples, "
            "or train a flow from your rows: compare --source FILE."
        )
    given = {name: value for name, value in layout.items() if value is not None}
    rows = read_sources(source, trained.codec, **trained.units.reading | given)
    if 2 * rows.strange.sum() > len(rows.strange):
        raise InputError(f"{rows.notes[-1]} Are they in the units of the training data?")
    strange = rows.strange if rows.strange.any() else None
    say(
        *rows.notes, *["Those rows have no prediction, and are left empty."] * (strange is not None)
    )
    condition = None if rows.condition is None else torch.from_numpy(rows.condition)
    points = torch.from_numpy(np.where(rows.strange[:, None], 0, rows.points))
    return Draw(points, condition), rows.carried, strange


def _require_independent(points: torch.Tensor, condition: torch.Tensor) -> None:
    """A flow takes the whole source to each condition, and so a part of it to only a part."""
    if len(points) < 32:
        return
    rows = draw_rows(torch.arange(len(points)), len(points) // 8 * 8, stream("dependence"))
    share, stderr = condition_dependence(
        *(x[rows].view(8, -1, x.shape[1]) for x in (points, condition))
    )
    if share > DEPENDENCE_LIMIT + NOISE * stderr:
        raise InputError(
            "These rows differ by their condition already, but the flow was trained to take every "
            "source row to every condition, so it would give too narrow a prediction. Train one "
            "flow for each class, or pass --condition to send all rows to one."
        )


def _with_conditions(trained: TrainedFlow, start: Draw, condition: Any, noise_seed: int) -> Draw:
    """The one that was asked for, or the rows' own, or else as they occur in the training data."""
    if condition is not None:
        return Draw(start.points, trained.encode_condition(condition, len(start)))
    known = trained.units.conditions
    if known is None or start.condition is not None:
        return start
    if trained.units.timeline:
        name = trained.codec.condition_names[0]
        raise InputError(f"The rows have no {name}. Add that column, or pass --condition.")
    say("Conditions are drawn as in the training data. --condition sets one.")
    return Draw(start.points, draw_rows(known, len(start), stream("conditions", noise_seed)))
