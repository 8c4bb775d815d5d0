"""Families that cost more to draw: shaped, discrete, truncated and mixed ones."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import Case, ask, shared, upper_tail_mean
from numba import njit


def _wind_farm(rng, k):
    return rng.gamma(90 * k, 0.0135) * (8 * rng.weibull(2 * k)) ** 3 * rng.beta(40 * k, 2.0)


def wind_farm(k: float) -> Case:
    def objects(d: Any) -> Any:
        speed = d("weibull_min", c=2 * k, scale=8)
        return d("gamma", a=90 * k, scale=0.0135) * speed**3 * d("beta", a=40 * k, b=2)

    variables = {"speed": f"weibull_min(c={2 * k}, scale=8)", "density": f"gamma(a={90 * k}, scale=0.0135)"}
    variables |= {"uptime": f"beta(a={40 * k}, b=2)", "energy": "density * speed^3 * uptime"}
    return Case(ask(variables, sampler="halton"), *shared(_wind_farm), (k,), objects=objects)


def _portfolio(rng, dfs):
    loss = 0.0
    for df in dfs:
        loss += 0.02 * rng.standard_t(df)
    return loss


def fat_tailed_portfolio(k: float) -> Case:
    dfs = tuple((5.0 + j) * k for j in range(5))
    variables = {"loss": " + ".join(f"t(df={df}, scale=0.02)" for df in dfs)}
    return Case(
        ask(variables, queries={"shortfall": "cvar(loss, 0.975)"}, sampler="lhs"),
        *shared(_portfolio),
        (dfs,),
        lambda loss: [upper_tail_mean(loss, 0.025)],
        objects=lambda d: sum(d("t", df=df, scale=0.02) for df in dfs),
    )


def _spare_parts(rng, k):
    return rng.negative_binomial(6 * k, 0.2) + rng.poisson(9 * k) + rng.binomial(40, 0.1 * k)


def spare_parts(k: float) -> Case:
    return Case(
        ask({"demand": f"nbinom(n={6 * k}, p=0.2) + poisson({9 * k}) + binom(40, {0.1 * k})"}, sampler="random"),
        *shared(_spare_parts),
        (k,),
        objects=lambda d: d("nbinom", n=6 * k, p=0.2) + d("poisson", mu=9 * k) + d("binom", n=40, p=0.1 * k),
    )


def _cut_arrays(lib: Library, low: Any, high: Any) -> Any:
    """Standard normals between two bounds, by the inverse CDF."""
    return lib.special.ndtri(lib.uniform(lib.special.ndtr(low), lib.special.ndtr(high)))


@njit
def _cut_trial(rng, low, high):
    """A standard normal between two bounds, by rejection."""
    while True:
        score = rng.standard_normal()
        if low <= score <= high:
            return score


def _truncated_arrays(lib: Library, k: float) -> Any:
    area, depth = 50 + 20 * _cut_arrays(lib, -2 * k, 3.0), lib.xp.exp(2 + 0.5 * _cut_arrays(lib, -np.inf, 2 * k))
    return area * depth * (0.2 + 0.1 * _cut_arrays(lib, -2.0, k))


@njit
def _truncated_trial(rng, k):
    area, depth = 50 + 20 * _cut_trial(rng, -2 * k, 3.0), np.exp(2 + 0.5 * _cut_trial(rng, -np.inf, 2 * k))
    return area * depth * (0.2 + 0.1 * _cut_trial(rng, -2.0, k))


def truncated(k: float) -> Case:
    variables = {
        "area": f"normal(50, 20, lower={50 - 40 * k}, upper=110)",
        "depth": f"lognormal(mu=2, sigma=0.5, upper={np.exp(2 + k)})",
        "porosity": f"normal(0.2, 0.1, lower=0, upper={0.2 + 0.1 * k})",
    }
    return Case(ask({**variables, "volume": "area * depth * porosity"}), _truncated_arrays, _truncated_trial, (k,))


def _bounds_arrays(lib: Library, k: float) -> Any:
    mean = lib.normal(k, 0.5)
    return mean + _cut_arrays(lib, -mean, 3 - mean)


@njit
def _bounds_trial(rng, k):
    mean = rng.normal(k, 0.5)
    return mean + _cut_trial(rng, -mean, 3 - mean)


def random_bounds(k: float) -> Case:
    return Case(ask({"y": f"normal(normal({k}, 0.5), 1, lower=0, upper=3)"}), _bounds_arrays, _bounds_trial, (k,))


def _regimes(rng, means, stds):
    u = rng.random()
    which = 1 * (u > 0.7) + (u > 0.9)
    return rng.normal(means[which], stds[which]) * rng.uniform(0.9, 1.1)


def regimes(k: float) -> Case:
    parts = f"[normal({k}, 1), normal(-2, 3), normal(5, 0.5)]"
    request = ask({"y": f"mixture({parts}, weights=[0.7, 0.2, 0.1]) * uniform(0.9, 1.1)"})
    return Case(request, *shared(_regimes), (np.array([k, -2, 5]), np.array([1, 3, 0.5])))


MODELS = [wind_farm, fat_tailed_portfolio, spare_parts, truncated, random_bounds, regimes]
