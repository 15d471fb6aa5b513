"""One look for each approach in every figure: a colour and a marker, so that either tells it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from reflowbench.core.terms import INDEPENDENT
from reflowbench.verdicts.runs import Case

# From the palettes of Okabe and Ito and of Paul Tol, which colour-blind readers can tell apart.
HUES = ("#009e73", "#0072b2", "#d55e00", "#cc79a7", "#332288", "#e69f00", "#56b4e9", "#882255")
INK, GREY = "#262626", "#8f8f8f"
MARKERS = "osD^vPX<>pd"
USUAL = (INDEPENDENT, "coupling", "reflow", "coupling + reflow")
FLOOR, GAUSSIAN = "floor", "fitted Gaussian"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str = ""
    dashes: tuple[float, ...] = ()


Looks = Mapping[str, Look]
GUIDES = {FLOOR: Look(INK, dashes=(1, 1.5)), GAUSSIAN: Look(GREY, dashes=(4, 2))}


def approach_looks(cases: Sequence[Case]) -> Looks:
    names = dict.fromkeys([*USUAL, *(run.approach for case in cases for run in case.contenders)])
    return dict(zip(names, map(Look, cycle(HUES), cycle(MARKERS)), strict=False)) | GUIDES


def looks_for(labels: Iterable[str], known: Looks) -> dict[str, Look]:
    """The known looks, and for other labels colours that those do not use."""
    wanted = dict.fromkeys(labels)
    found = {label: look for label, look in known.items() if label in wanted}
    # With more approaches than hues, two of one figure may share one, and the later gives way.
    first = {look.colour: label for label, look in reversed(found.items())}
    found = {label: look for label, look in found.items() if first[look.colour] == label}
    taken = set(first)
    spare = map(Look, cycle(sorted(HUES, key=taken.__contains__)), cycle(MARKERS[::-1]))
    others = {label: next(spare) for label in wanted if label not in found}
    return {k: look for k, look in found.items() if k not in GUIDES} | others | found
