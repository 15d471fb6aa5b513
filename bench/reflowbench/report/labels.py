"""What the report calls the metrics and the three step counts that it judges."""

from typing import NamedTuple

from reflowbench.results import SCORE

CONVERGED = "reference"


class Key(NamedTuple):
    """One measured quantity of a cell."""

    metric: str
    solver: str = ""
    nfe: int | None = None
    t: float | None = None


REGIMES = {
    "1 step": Key(SCORE, "euler", 1),
    "4 steps": Key(SCORE, "euler", 4),
    "many steps": Key(SCORE, CONVERGED),
}
GEOMETRY = ("transport_cost", "straightness", "target_variance")
OPTIMA = ("w2_squared", "w2_squared_estimate")
IS_BOUND = "target_variance_is_bound"
CLOCKS = {"seconds": "training seconds", "total_steps": "total training steps"}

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
    "seconds_teacher": "earlier rounds",
    "seconds_evaluate": "evaluation (not charged)",
}


def name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " "))


def score_at(regime: str) -> str:
    return f"{name(SCORE)}, {regime}"
