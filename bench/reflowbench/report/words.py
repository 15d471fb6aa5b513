"""How the report writes numbers, lists, metrics and the names of its files."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence

from reflowbench.core.terms import CLASSIFIER, LEFT_OUT_SCORE, LEFT_OUT_W1, SCORE
from reflowbench.verdicts.runs import Case

JUDGES = {SCORE: "score", CLASSIFIER: "AUC", LEFT_OUT_W1: "W1", LEFT_OUT_SCORE: "score"}
GEOMETRY = ("transport_cost", "straightness", "target_variance")
GEOMETRY_MEANS = (
    "C is the mean squared distance that the flow moves a point, S is 0 for straight paths at "
    "constant speed, and V is the variance of the training target that no network can remove."
)
OPTIMA = ("w2_squared", "w2_squared_estimate")
IS_BOUND = "target_variance_is_bound"
NAMES = {
    "transport_cost": "transport cost C",
    "straightness": "straightness S",
    "target_variance": "target variance V",
    "heldout_loss": "held-out loss",
    "w2_squared": "true W2²",
    "w2_squared_estimate": "estimated W2²",
    "npe": "NPE",
    "mmd": "MMD²",
    "w2": "W2",
    "sliced_w2": "sliced W2",
    "lipschitz": "Lipschitz integral",
    "euler_bound": "Euler bound",
    "crossings": "spatial crossings",
    "conflicts": "same-time conflicts",
    "seconds_sample": "drawing data",
    "seconds_pair": "pairing",
    "seconds_train": "gradient steps",
    "seconds_teacher": "teachers",
    "seconds_wall": "measured: training",
    "seconds_evaluate": "measured: evaluation",
}


def number(value: float, digits: int = 3) -> str:
    """`digits` significant digits, with an exponent only for very small or large values."""
    if not math.isfinite(value):
        return "not finite"
    if value and not 0.001 <= abs(value) < 1e7:
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        return f"{float(mantissa):g}e{int(exponent)}"
    return f"{value + 0.0:.{digits}g}" if abs(value) < 10**digits - 1 else f"{value:.0f}"


def seconds(amount: float) -> str:
    return f"{number(amount, 2)} s"


def count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"


def calls(numbers: Sequence[int]) -> str:
    return f"{listed(map(str, numbers))} call{'' if [*numbers] == [1] else 's'}"


def listed(names: Iterable[str]) -> str:
    """Each name once, as in a sentence: a, b and c."""
    *first, last = dict.fromkeys(names) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " "))


def file_stem(case: Case) -> str:
    """Safe on any file system. A hash keeps apart the names that had to be changed."""
    label = f"{case.dataset} {case.training}" if case.training else case.dataset
    plain = re.sub(r"[^a-z0-9_]+", "_", label)[:32]
    digest = hashlib.sha256(label.encode()).hexdigest()[:6]
    return f"{plain if plain == label else plain.strip('_') + '_' + digest}_d{case.dim}"


def spelled(character: str) -> str:
    """What stands for a character that a font lacks."""
    return f"[U+{ord(character):04X}]"
