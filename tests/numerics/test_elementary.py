"""The exponential and the logarithm of draws, against mpmath's over the whole range of floats."""

import math

import mpmath
import numpy as np
import pytest

from quincunx.distributions.recipes import IN_A_DRAW
from quincunx.engine.machine.program import Program
from quincunx.graph.nodes import Node, apply
from quincunx.schemas.limits import Limits

RNG = np.random.default_rng(1)
ANY_SIZE, NEAR_ZERO = 2.0 ** RNG.uniform(-1074, 1024, 2000), RNG.uniform(-1, 1, 2000) * 10 ** RNG.uniform(-20, 0, 2000)
ARGUMENTS = {
    "exp": np.r_[RNG.uniform(-750, 709.78, 2000), NEAR_ZERO, RNG.uniform(-5, 5, 2000)],
    "log1p": np.r_[ANY_SIZE, NEAR_ZERO, RNG.uniform(-1, 2, 2000)],
}


def in_machine(op, values):
    x = Node("uniform")
    return Program([apply(op, x, data=IN_A_DRAW)], Limits(), [x]).at(np.array([values], float))[0]


@pytest.mark.parametrize("op", ARGUMENTS)
def test_it_is_within_two_units_in_the_last_place(op):
    with mpmath.workprec(100):
        exact = np.array([float(getattr(mpmath, op)(x)) for x in ARGUMENTS[op].tolist()])
    assert (np.abs(in_machine(op, ARGUMENTS[op]) - exact) <= 2 * np.spacing(np.abs(exact))).all()


@pytest.mark.parametrize("op", ARGUMENTS)
def test_the_ends_of_the_domain_give_what_numpy_gives(op):
    ends = [math.nan, -math.inf, -1e308, -746, -2, -1, -5e-324, -0.0, 0, 5e-324, 1, 709.79, 1.7e308, math.inf]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(in_machine(op, ends), getattr(np, op)(ends), rtol=5e-16)
