"""The settings of Sinkhorn's iteration that the CPU and the device solver share.

Each ε in the constants is relative to the standard deviation of the costs.
"""

from typing import NamedTuple


class Settings(NamedTuple):
    epsilon: float
    absolute: bool
    tolerance: float
    max_iterations: int


FIRST_EPSILON = 0.1
"""Smaller values are reached in stages, each of which starts from the last one's potential."""
STAGE_RATIO = 5.01
"""A little over 5, so that rounding never leaves a last stage of no length."""
STAGE_TOLERANCE = 0.03
"""The marginal error at which a stage before the last is good enough."""
FAR_STAGE_TOLERANCE = 1e-4
"""The same for stages above FIRST_EPSILON. Those exist to place far points, whose mass is small
and whose potentials could not catch up later."""
CONTRACTION = 0.6
"""A plain iteration removes about this times ε of the error, which sets the over-relaxation."""
MAX_MOMENTUM = 0.95
"""The over-relaxation, less 1, is at most this."""
SCALING_LIMIT = 1e7
"""Scalings stay within this factor of 1, so that the floor under the kernel stays invisible."""
NEGLIGIBLE = 1e-6
"""Mass this far under the tolerance is not chased: zero weights then need no special case."""
EQUAL_COSTS = 1e-14
"""Below this the costs of unit-sized clouds differ by rounding alone, and the plan is a ⊗ b."""
MAX_EPSILON = 1e30
"""As good as infinite, yet within float32."""
UNRESOLVED = -1
"""Stands for the iteration count where costs / ε would be rounded by more than the tolerance."""
