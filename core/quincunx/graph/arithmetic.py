"""Comparisons, logic and rounding that do not depend on float64's last digit.

As in a spreadsheet, two values that agree to 15 significant digits are equal, so `0.1 * 3 <= 0.3` holds and
`ceil(0.07 * 100)` is 7. Whole numbers stay exact at any size.

The same functions fold constants, evaluate arrays of constants, and are compiled into the machine. They are written
without branches so that they work on arrays and compile to vector instructions. Adding `x * 0.0` leaves a result as it
is, unless x is undefined or infinite: then the result is undefined too.
"""

import math
from typing import Any

import numpy as np

TOLERANCE = 5e-15
"""Half a unit in the 15th significant digit, relative to the value."""


def negligible(difference: Any, size: Any) -> Any:
    """Whether a difference is only rounding error in a value of this size. Two whole numbers differ by at least 1."""
    return (abs(difference) <= TOLERANCE * abs(size)) & (abs(difference) < 1)


def less(a: Any, b: Any) -> Any:
    return (a < b) * (1.0 - negligible(a - b, a)) + a * 0.0 + b * 0.0


def at_most(a: Any, b: Any) -> Any:
    return ((a <= b) | negligible(a - b, a)) + a * 0.0 + b * 0.0


def equal(a: Any, b: Any) -> Any:
    return negligible(a - b, a) + a * 0.0 + b * 0.0


def defined(x: Any) -> Any:
    return (abs(x) < math.inf) * 1.0


def both(a: float, b: float) -> float:
    """A false side settles it, so `x > 0 and log(x) < 1` is always defined."""
    return 0.0 if (a == 0) | (b == 0) else 1.0 + a * 0.0 + b * 0.0


def choose(condition: float, a: float, b: float) -> float:
    return (a if condition != 0 else b) if abs(condition) < math.inf else math.nan


def add(a: Any, b: Any) -> Any:
    """The sum, which is exactly 0 where the terms cancel to 15 digits, as in `1 - 0.8 - 0.1 - 0.1`."""
    return (a + b) * (1.0 - negligible(a + b, a)) + 0.0


def subtract(a: Any, b: Any) -> Any:
    return (a - b) * (1.0 - negligible(a - b, a)) + 0.0


def floor(x: Any) -> Any:
    return np.floor(x) + negligible(np.floor(x) + 1.0 - x, x) * (np.floor(x) < x)


def ceil(x: Any) -> Any:
    return np.ceil(x) - negligible(np.ceil(x) - 1.0 - x, x) * (np.ceil(x) > x)


def nearest(x: Any) -> Any:
    """Halves, and what agrees with a half, go to the even neighbour."""
    below = np.floor(x)
    tie = negligible(x - below - 0.5, x) & (abs(x - below - 0.5) < 0.25)
    odd, went_up = below > 2 * np.floor(below / 2), np.rint(x) > x
    return np.rint(x) + tie * (odd * 1.0 - went_up)


def remainder(a: Any, b: Any) -> Any:
    rest = np.remainder(a, b)
    return rest * (1.0 - (negligible(rest, a) | negligible(b - rest, a)))


def quotient(a: Any, b: Any) -> Any:
    """The ratio rounded down, unless only rounding error keeps it short of the next whole number."""
    ratio = np.divide(a, b)
    return np.floor(ratio) + ((ratio - np.floor(ratio) > 0.5) & negligible(b - np.remainder(a, b), a))


def triangle(u: Any, mode: Any) -> Any:
    """The quantile at `u` of the triangular distribution on [0, 1] with this mode."""
    rising, falling = (u <= mode) * 1.0, (u > mode) * 1.0
    return falling + (rising - falling) * np.sqrt((mode - falling) * (u - falling))
