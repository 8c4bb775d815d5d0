"""Second-order models: each trial draws uncertain parameters, and then a population that varies around them."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import Case, ask, span
from numba import njit


def _doses_arrays(lib: Library, sigma: float) -> Any:
    return lib.xp.percentile(lib.lognormal(lib.normal(1, 0.3)[:, None], sigma, size=(lib.n, 400)), 95, axis=1)


@njit
def _doses_trial(rng, sigma):
    return np.percentile(rng.lognormal(rng.normal(1, 0.3), sigma, 400), 95)


def doses(k: float) -> Case:
    variables = {"mu": "normal(1, 0.3)", "y": f"percentile(lognormal(mu=mu, sigma={0.5 * k}, over=person), 95)"}
    return Case(ask(variables, ["y"], axes={"person": span(400)}), _doses_arrays, _doses_trial, (0.5 * k,), width=400)


def _servings_arrays(lib: Library, usual_level: float) -> Any:
    level, spread, potency = lib.normal(usual_level, 0.3), lib.uniform(0.6, 1), lib.lognormal(-9, 0.5)

    def serving(state: Any, _: Any) -> Any:
        log_count = lib.normal(level, spread) - lib.triangular(0, 1.5, 3)
        chance = -lib.xp.expm1(-potency * lib.xp.exp(np.log(10) * log_count) * lib.gamma(6.0, 20))
        return state[0] + chance / 500, state[1] + (chance > 0.01) / 500

    return lib.fold(serving, (lib.full(0), lib.full(0)), np.arange(500))


@njit
def _servings_trial(rng, usual_level):
    level, spread, potency = rng.normal(usual_level, 0.3), rng.uniform(0.6, 1), rng.lognormal(-9, 0.5)
    risk, unsafe = 0.0, 0.0
    for _ in range(500):
        log_count = rng.normal(level, spread) - rng.triangular(0, 1.5, 3)
        chance = -np.expm1(-potency * np.exp(np.log(10) * log_count) * rng.gamma(6.0, 20))
        risk += chance
        unsafe += chance > 0.01
    return risk / 500, unsafe / 500


def food_safety(k: float) -> Case:
    """The chance of illness from a serving, after cooking, under an exponential dose-response curve."""
    variables = {
        "level": f"normal({k}, 0.3)",
        "spread": "uniform(0.6, 1)",
        "potency": "lognormal(mu=-9, sigma=0.5)",
        "log_count": "normal(level, spread, over=serving) - triangular(0, 1.5, 3, over=serving)",
        "dose": "10^log_count * gamma(a=6, scale=20, over=serving)",
        "illness": "1 - exp(-potency * dose)",
        "risk": "avg(illness)",
        "unsafe_share": "avg(illness > 0.01)",
    }
    return Case(
        ask(
            variables,
            ["risk", "unsafe_share"],
            {"margin": "quantile(risk, 0.95) / E(risk)"},
            axes={"serving": span(500)},
        ),
        _servings_arrays,
        _servings_trial,
        (k,),
        lambda risk, _: [np.quantile(risk, 0.95) / risk.mean()],
    )
