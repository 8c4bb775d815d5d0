"""The laws of three-point estimates: the PERT and the triangle. A model can have thousands of them.

Each is valid and well behaved, so it needs none of the checks that take most of a `ScipyLaw`'s time.
"""

import math

import numpy as np
from scipy import special

from quincunx.distributions.scipy.laws import ScipyLaw
from quincunx.graph.arithmetic import triangle
from quincunx.numerics.arrays import Floats


class _ThreePointLaw(ScipyLaw):
    support = (0.0, 1.0)
    finite_moments = 4
    discrete = False

    def __post_init__(self) -> None:
        pass


class PertLaw(_ThreePointLaw):
    """An untruncated beta whose shapes are 1 + 4 * mode and 5 - 4 * mode."""

    @property
    def mode(self) -> float:
        return (self.shapes[0] - 1) / 4

    @property
    def moments(self) -> tuple[float, float]:
        a, b = self.shapes
        return a / (a + b), math.sqrt(a * b / (a + b + 1)) / (a + b)

    def ppf(self, u: Floats) -> Floats:
        return special.betaincinv(*self.shapes, u)


class TriangleLaw(_ThreePointLaw):
    """An untruncated triangle, whose one shape is its mode."""

    @property
    def moments(self) -> tuple[float, float]:
        (mode,) = self.shapes
        return (1 + mode) / 3, math.sqrt((1 - mode + mode * mode) / 18)

    def ppf(self, u: Floats) -> Floats:
        return triangle(np.asarray(u, float), *self.shapes)


def scipy_law(family: str, shapes: tuple[float, ...], lower: float, upper: float) -> ScipyLaw:
    """The law with these parameters: one of the two above, if it is."""
    if (lower, upper) == (-math.inf, math.inf):
        if family == "beta" and 1 <= shapes[0] <= 5 and abs(sum(shapes) - 6) < 1e-14:
            return PertLaw(family, shapes)
        if family == "triang" and 0 <= shapes[0] <= 1:
            return TriangleLaw(family, shapes)
    return ScipyLaw(family, shapes, lower, upper)
