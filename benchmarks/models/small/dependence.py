"""Inputs that depend on each other: random parameters, correlations, conditions and evidence."""

import math
from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import Case, ask, pert_shape, shared
from numba import njit
from numba.extending import register_jitable


def _birds(rng, k):
    return rng.binomial(rng.poisson(2 * k), 0.1 + 0.2 * rng.beta(2 * k, 2.0))


def birds(k: float) -> Case:
    variables = {"eggs": f"poisson({2 * k})", "survival": f"beta(a={2 * k}, b=2, loc=0.1, scale=0.2)"}
    queries = {"none": "P(adults == 0)", "var": "variance(adults)"}
    return Case(
        ask({**variables, "adults": "binom(eggs, survival)"}, queries=queries),
        *shared(_birds),
        (k,),
        lambda adults: [np.mean(adults == 0), adults.var()],
        objects=lambda d: d("binom", n=d("poisson", mu=2 * k), p=d("beta", a=2 * k, b=2, loc=0.1, scale=0.2)),
    )


def _hierarchy(rng, k):
    return rng.poisson(rng.gamma(rng.uniform(2, 6 * k), rng.lognormal(0, 0.3)))


def hierarchy(k: float) -> Case:
    request = ask({"cases": f"poisson(gamma(a=uniform(2, {6 * k}), scale=lognorm(s=0.3)))"})
    return Case(request, *shared(_hierarchy), (k,))


def _estimates(rng, k):
    mode = rng.uniform(2, 4 * k)
    a = pert_shape(1, mode, 9)
    return 1 + 8 * rng.beta(a, 6 - a) + rng.triangular(0, mode, 8)


def uncertain_estimates(k: float) -> Case:
    variables = {"mode": f"uniform(2, {4 * k})", "y": "pert(1, mode, 9) + triangular(0, mode, 8)"}
    return Case(ask(variables, sampler="lhs"), *shared(_estimates), (k,))


def _costs_arrays(lib: Library, sigma: float, factor: Any) -> Any:
    scores = factor @ lib.standard_normal(size=(8, lib.n))
    return lib.xp.exp(sigma * scores[:4]).sum(axis=0) + lib.special.ndtr(scores[4:]).sum(axis=0)


@njit
def _costs_trial(rng, sigma, factor):
    normals, total = np.empty(8), 0.0
    for row in range(8):
        normals[row], score = rng.standard_normal(), 0.0
        for column in range(row + 1):
            score += factor[row, column] * normals[column]
        total += np.exp(sigma * score) if row < 4 else math.erfc(-score / 2**0.5) / 2
    return total


def correlated_costs(k: float) -> Case:
    """The twins give the matrix to their copula as it is, and so fall about 0.02 short of the correlations."""
    matrix = np.full((8, 8), 0.5 * k) + np.eye(8) * (1 - 0.5 * k)
    variables = {f"c{j}": f"lognorm(s={0.3 * k})" if j < 4 else "uniform(0, 1)" for j in range(8)}
    group = {"variables": list(variables), "matrix": matrix.round(12).tolist()}
    request = ask({**variables, "total": " + ".join(variables)}, correlations=[group])
    return Case(request, _costs_arrays, _costs_trial, (0.3 * k, np.linalg.cholesky(matrix)))


def _screening_arrays(lib: Library, k: float) -> Any:
    strength = lib.lognormal(2, 0.15 * k)
    return strength - lib.gumbel(4, 0.7), strength + lib.normal(0, 0.3) > 6.5


@njit
def _screening_trial(rng, k):
    strength, load = rng.lognormal(2, 0.15 * k), 4 - 0.7 * np.log(rng.standard_exponential())
    return strength - load, 1.0 * (strength + rng.normal(0, 0.3) > 6.5)


def screening(k: float) -> Case:
    variables = {"strength": f"lognormal(mu=2, sigma={0.15 * k})", "margin": "strength - gumbel_r(loc=4, scale=0.7)"}
    request = ask(variables, given=["strength + normal(0, 0.3) > 6.5"])
    return Case(request, _screening_arrays, _screening_trial, (k,), given="condition")


@register_jitable
def _log_likelihood(rate):
    return -0.5 * (5 - rate) ** 2 - 0.125 * (4 - rate) ** 2


def _measurement_arrays(lib: Library, k: float) -> Any:
    rate = lib.gamma(4 * k, 1)
    return rate, lib.xp.exp(_log_likelihood(rate))


@njit
def _measurement_trial(rng, k):
    rate = rng.gamma(4 * k, 1)
    return rate, np.exp(_log_likelihood(rate))


def measurement(k: float) -> Case:
    request = ask({"rate": f"gamma(a={4 * k})"}, given=["rate + normal(0, 1) == 5", "rate + normal(0, 2) == 4"])
    return Case(request, _measurement_arrays, _measurement_trial, (k,), given="weight")


MODELS = [birds, hierarchy, uncertain_estimates, correlated_costs, screening, measurement]
