"""The closed forms of the PERT and the triangle agree with scipy."""

import math

import numpy as np
import pytest
from scipy import stats

from quincunx.distributions.scipy.three_point import PertLaw, TriangleLaw, scipy_law
from quincunx.schemas.errors import InvalidValue

LEVELS = np.array([0, 1e-9, 0.01, 0.3, 0.5, 0.95, 1 - 1e-9, 1])


@pytest.mark.parametrize("mode", [0, 1e-6, 0.3, 0.5, 0.999, 1])
@pytest.mark.parametrize(
    ("family", "kind", "shapes"),
    [("triang", TriangleLaw, lambda mode: (mode,)), ("beta", PertLaw, lambda mode: (1 + 4 * mode, 5 - 4 * mode))],
)
def test_moments_and_quantiles_are_those_of_scipy(family, kind, shapes, mode):
    law, exact = scipy_law(family, shapes(mode), -math.inf, math.inf), getattr(stats, family)(*shapes(mode))
    assert type(law) is kind
    assert law.moments == pytest.approx((exact.mean(), exact.std()), rel=1e-14)
    np.testing.assert_allclose(law.ppf(LEVELS), exact.ppf(LEVELS), rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(law.cdf(LEVELS), exact.cdf(LEVELS), rtol=1e-12, atol=1e-15)


def test_a_truncated_triangle_keeps_its_bounds():
    assert scipy_law("triang", (0.3,), 0.2, 0.6).support == (0.2, 0.6)


def test_a_mode_outside_the_triangle_is_refused():
    with pytest.raises(InvalidValue):
        scipy_law("triang", (1.5,), -math.inf, math.inf)
