"""exp and log in plain arithmetic, so that loops over float32 vectorise. float64 uses libm."""

import math

import numpy as np

from reflowbench.transport.jit import inline

_F = np.float32
_MANTISSA_BITS = 23
_EXP_SERIES = tuple(_F(math.log(2) ** k / math.factorial(k)) for k in range(6, -1, -1))
_ATANH_SERIES = tuple(_F(2 / math.log(2) / k) for k in (7, 5, 3, 1))
_HALF_ROOT_TWO_BITS = int(_F(math.sqrt(0.5)).view(np.int32))


@inline
def exp2(x: float) -> float:
    """2 ** x for x <= 0, held at a floor: subnormal numbers would slow every later product."""
    if isinstance(x, np.float32):
        x = max(x, _F(-86))
        whole = np.int32(x - _F(0.5))
        part, power = x - _F(whole), _EXP_SERIES[0]
        for coefficient in _EXP_SERIES[1:]:
            power = power * part + coefficient
        return np.int32(_F(power).view(np.int32) + (whole << _MANTISSA_BITS)).view(np.float32)
    return 2.0 ** max(x, -500.0)


@inline
def log2(x: np.float32) -> np.float32:
    """To 2e-7 for normal numbers, and finite at 0, so that 0 log 0 is 0."""
    bits = _F(x).view(np.int32)
    whole = np.int32(bits - _HALF_ROOT_TWO_BITS) >> _MANTISSA_BITS
    part = np.int32(bits - (whole << _MANTISSA_BITS)).view(np.float32)
    z, series = (part - _F(1)) / (part + _F(1)), _ATANH_SERIES[0]
    for coefficient in _ATANH_SERIES[1:]:
        series = series * (z * z) + coefficient
    return _F(np.int32(whole)) + z * series
