"""What the report calls metrics, and the files of one case."""

import hashlib
import re

from reflowbench.verdicts.runs import Case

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
