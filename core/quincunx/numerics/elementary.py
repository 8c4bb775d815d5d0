"""The exponential and the logarithm with which draws are made. Each is good to two units in the last place.

They have no branches or calls, so a loop around them compiles to vector instructions on any processor. NumPy's own are
vectorised only with AVX-512, and take several times as long elsewhere.
"""

import math

import numpy as np

from quincunx.numerics.jit import FUSED, kernel

_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""log(2) in two parts. The first has so few bits that its product with any exponent is exact."""
_UNDERFLOWING, _OVERFLOWING = -746.0, 710.0
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(19, 1, -2))
"""Of (2 atanh(s) - 2 s) / s^3, in powers of s^2."""
_SQRT_HALF_BITS = np.float64(math.sqrt(0.5)).view(np.int64)


@kernel(fastmath=FUSED, inlined=True)
def _horner(series: tuple[float, ...], x: float) -> float:
    total = series[0]
    for coefficient in series[1:]:
        total = total * x + coefficient
    return total


@kernel(inlined=True)
def _two_to_the(k: float) -> float:
    """For a whole number from -1022 to 1023. Adding 2^52 puts it in the last bits, from where it is shifted up."""
    return np.uint64(np.float64(k + (1023 + 2.0**52)).view(np.uint64) << np.uint64(52)).view(np.float64)


@kernel(fastmath=FUSED, inlined=True)
def exp(x: float) -> float:
    """A power of two, times Taylor's series for the rest."""
    x = _UNDERFLOWING if x < _UNDERFLOWING else x
    x = _OVERFLOWING if x > _OVERFLOWING else x
    twos = np.rint(x * (1 / math.log(2)))
    half = np.floor(twos * 0.5)  # At the ends of the range, the whole power is no float.
    return _horner(_EXP_SERIES, x - twos * _LOG2_HIGH - twos * _LOG2_LOW) * _two_to_the(half) * _two_to_the(twos - half)


@kernel(fastmath=FUSED, inlined=True)
def unchecked_log(x: float) -> float:
    """The logarithm of a number that is positive, finite and not subnormal. Of any other, it is meaningless."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _SQRT_HALF_BITS) >> 52
    f = np.int64(bits - (twos << 52)).view(np.float64) - 1
    s = f / (2 + f)  # log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    rest = f - s * (f - s * s * _horner(_ATANH_SERIES, s * s))
    return np.int32(twos) * _LOG2_HIGH + (np.int32(twos) * _LOG2_LOW + rest)


@kernel(fastmath=FUSED, inlined=True)
def unchecked_log1p(x: float) -> float:
    """log(1 + x), where that sum is such a number. The second term is what rounding takes from the sum."""
    y = 1 + x
    return unchecked_log(y) + (x - (y - 1)) / y


@kernel(fastmath=FUSED, inlined=True)
def log1p(x: float) -> float:
    """For any x."""
    value = unchecked_log1p(x) if x < math.inf else x
    return value if x > -1 else -math.inf if x == -1 else math.nan
