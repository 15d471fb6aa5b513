"""Fit checks: signs, needing no ground truth, that a cell measures the network's misfit.

A check fails when its figure passes the limit by more than NOISE standard errors.
"""

import math
from collections.abc import Sequence

from torch import Tensor

from reflowbench.core.terms import CONVERGED, OWN, SCORE
from reflowbench.estimators.measurement import Measurement, average
from reflowbench.evaluation.yardstick import MOMENTS

NOISE = 3
IDENTITY_LIMIT = 0.05
MISFIT_LIMIT = 0.025
LOSS_DROP_LIMIT = 0.05
# The moment gaps are squares: this is a relative difference of 20%.
MOMENT_LIMIT = 0.04
VARIANCE_LIMIT = 0.1
OPTIMUM_LIMIT = 0.05
COPY_LIMIT = 0.5
# A flow may leave this share of the way from the fitted Gaussian to the floor, or this much.
OPEN_SHARE, NEAR_FLOOR = 0.3, 0.1
STRAY_FACTOR = 3
DEPENDENCE_LIMIT = 0.02


def loss_drop(losses: Tensor, coupling_cost: float) -> Measurement:
    """How much the loss fell from the third quarter of training to the last, relative to itself.

    Straight pairs have a loss that falls towards 0 for ever, so the unit adds a tenth of the cost.
    """
    quarter = max(len(losses) // 4, 1)
    last, before = losses[-quarter:], losses[-2 * quarter :][:quarter]
    unit = float(last.mean()) + coupling_cost / 10 + 1e-30
    drop, stderr = average((before - last) / unit)
    return Measurement("loss_drop", drop, stderr if quarter > 1 else None)


def failed_checks(
    measurements: Sequence[Measurement], dim: int, real_data: bool, convergence: float
) -> list[str]:
    """The names, from FLAGS, of the checks that a cell fails."""
    # Of a metric at several NFE, the last row is that of the most network calls.
    by_calls = sorted(measurements, key=lambda row: math.inf if row.nfe is None else row.nfe)
    rows = {row.metric: row for row in by_calls if row.solver in (None, CONVERGED, OWN)}

    def exceeds(metric: str, limit: float, sign: int = 1) -> bool:
        row = rows.get(metric)
        return row is not None and sign * (row.value - limit) > NOISE * (row.stderr or 0)

    def departs(metric: str, centre: float, limit: float) -> bool:
        return exceeds(metric, centre + limit) or exceeds(metric, centre - limit, sign=-1)

    def floor(metric: str) -> float:
        return rows[f"{metric}_floor"].value

    # Real data differ a little between their own parts, and no flow is blamed for that.
    gaps = (exceeds(gap, MOMENT_LIMIT + max(floor(gap), 0)) for gap in MOMENTS)
    variance_limit = VARIANCE_LIMIT + abs(floor("variance_ratio") - 1)
    room = max(OPEN_SHARE * (rows[f"{SCORE}_gaussian"].value - floor(SCORE)), NEAR_FLOOR)
    # Held-out pairs of real data differ from the training pairs, whose field the network learns.
    fresh = not real_data
    failed = {
        "above_floor": exceeds(SCORE, floor(SCORE) + room),
        "strays": rows["stray_share"].value > STRAY_FACTOR * floor("stray_share"),
        "condition": exceeds("condition_dependence", DEPENDENCE_LIMIT),
        "identity": fresh and departs("identity_residual", 0, IDENTITY_LIMIT),
        # A fitted Gaussian's field keeps the identity and the moments, so this one stands apart.
        "misfit": fresh and "fit_error" in rows and exceeds("fit_error", _tolerable_error(rows)),
        "unsettled": fresh and exceeds("loss_drop", LOSS_DROP_LIMIT),
        "unconverged": exceeds("reference_error", convergence),
        "moments": any(gaps) or departs("variance_ratio", 1, variance_limit),
        "below_optimum": exceeds("transport_cost", _lowest_cost(rows, dim), sign=-1),
        "copies": exceeds("copy_ratio", COPY_LIMIT, sign=-1),
    }
    return [name for name, fails in failed.items() if fails]


def _tolerable_error(rows: dict[str, Measurement]) -> float:
    """A share of V, and of a tenth of the path energy because straight pairs have no V."""
    return MISFIT_LIMIT * (rows["target_variance"].value + rows["path_energy"].value / 10)


def _lowest_cost(rows: dict[str, Measurement], dim: int) -> float:
    """The least transport cost that a flow which reaches the target could plausibly show."""
    if "w2_squared" in rows:
        optimum, bias = rows["w2_squared"], 0.0
    elif dim <= 3:
        optimum, bias = rows["w2_squared_estimate"], rows["w2_floor"].value ** 2
    else:
        # From samples, W2² is overestimated too much to serve in more dimensions.
        return 0
    return optimum.value * (1 - OPTIMUM_LIMIT) - bias - NOISE * (optimum.stderr or 0)
