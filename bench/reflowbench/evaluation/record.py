"""An assessment as the plain data that the store keeps and the tables are written from."""

import math
from dataclasses import asdict, astuple
from typing import Any

from torch import Tensor

from reflowbench.evaluation.evaluate import Assessment
from reflowbench.training.cell import Cell


def record_of(assessment: Assessment, cell: Cell, seconds_evaluate: float) -> dict[str, Any]:
    facts = asdict(cell.account) | {
        "budget": cell.budget,
        "seconds": cell.account.seconds,
        "seconds_evaluate": seconds_evaluate,
        "flags": "+".join(assessment.flags),
    }
    return {
        "facts": facts,
        "rows": list(map(astuple, assessment.measurements)),
        "curve": cell.curve,
        "kept_step": cell.kept_step,
        "picture": {name: _rounded(x) for name, x in assessment.picture.items()},
    }


def _rounded(picture: Tensor) -> list[Any]:
    """To a thousandth of its finest spread, in any units: short decimals keep a record small."""
    spreads = picture.flatten(0, -2).std(0)
    decimals = 3 - math.floor(math.log10(spreads[spreads > 0].min())) if spreads.any() else 3
    return picture.double().round(decimals=max(decimals, 3)).tolist()
