"""Short time lines, and sums of a random number of terms."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import Case, ask, lognormal_from_moments, shared
from numba import njit


def _savings(rng, mu, sigma):
    balance = 0.0
    for _ in range(10):
        balance = balance * rng.lognormal(mu, sigma) + 1200
    return balance


def savings(k: float) -> Case:
    mu, sigma = lognormal_from_moments(1.07 * k, 0.05)

    def objects(d: Any) -> Any:
        balance = 0
        for _ in range(10):
            balance = balance * d("lognorm", s=sigma, scale=np.exp(mu)) + 1200
        return balance

    years = {f"year{t}": f"year{t - 1} * lognormal(mean={1.07 * k}, std=0.05) + 1200" for t in range(1, 11)}
    return Case(ask({"year0": 0, **years}), *shared(_savings), (mu, sigma), objects=objects)


def _asian_arrays(lib: Library, mu: float, sigma: float) -> Any:
    def month(state: Any, _: Any) -> Any:
        price, total = state
        price *= lib.lognormal(mu, sigma)
        total += price
        return price, total

    total = lib.fold(month, (lib.full(100), lib.full(0)), np.arange(12))[1]
    return np.exp(-0.05) * lib.xp.maximum(total / 12 - 100, 0)


@njit
def _asian_trial(rng, mu, sigma):
    price, total = 100.0, 0.0
    for _ in range(12):
        price *= rng.lognormal(mu, sigma)
        total += price
    return np.exp(-0.05) * max(total / 12 - 100, 0)


def asian_option(k: float) -> Case:
    path = f"iterate(12, 100, prev * exp((0.05 - 0.125) / 12 + {0.5 * k} * normal(0, sqrt(1 / 12))))"
    request = ask({"path": path, "payoff": "exp(-0.05) * max(avg(path) - 100, 0)"})
    return Case(request, _asian_arrays, _asian_trial, ((0.05 - 0.125) / 12, 0.5 * k / 12**0.5))


def _queue_arrays(lib: Library, k: float) -> Any:
    def customer(wait: Any, _: Any) -> Any:
        return lib.xp.maximum(wait + lib.gamma(2 * k, 0.4) - lib.exponential(1), 0)

    return lib.fold(customer, lib.full(0), np.arange(50))


@njit
def _queue_trial(rng, k):
    wait = 0.0
    for _ in range(50):
        wait = max(wait + rng.gamma(2 * k, 0.4) - rng.exponential(1), 0)
    return wait


def queue(k: float) -> Case:
    variables = {"wait": f"iterate(50, 0, max(prev + gamma(a={2 * k}, scale=0.4) - expon(), 0))[-1]"}
    return Case(ask(variables, sampler="random"), _queue_arrays, _queue_trial, (k,))


def _forty_arrays(lib: Library, k: float) -> Any:
    return 100 * lib.xp.cumprod(lib.normal(1.01 * k, 0.03, size=(40, lib.n)), axis=0)


@njit
def _forty_trial(rng, k):
    path, value = np.empty(40), 100.0
    for step in range(40):
        value = path[step] = value * rng.normal(1.01 * k, 0.03)
    return path


def forty_outputs(k: float) -> Case:
    request = ask({"path": f"iterate(40, 100, prev * normal({1.01 * k}, 0.03))"}, sampler="halton")
    return Case(request, _forty_arrays, _forty_trial, (k,), width=40)


def _loss_arrays(lib: Library, k: float) -> Any:
    return lib.sum_of(lib.poisson(100 * k), lambda size: lib.lognormal(0, 2 * k, size=size))


@njit
def _loss_trial(rng, k):
    loss = 0.0
    for _ in range(rng.poisson(100 * k)):
        loss += rng.lognormal(0, 2 * k)
    return loss


def operational_loss(k: float) -> Case:
    request = ask({"loss": f"sum_of(poisson({100 * k}), lognorm(s={2 * k}))"})
    return Case(request, _loss_arrays, _loss_trial, (k,), width=100)


def _claims_arrays(lib: Library, k: float) -> Any:
    return lib.sum_of(lib.poisson(3 * k), lambda size: lib.xp.minimum(lib.gamma(1.5 * k, 100, size=size), 500))


@njit
def _claims_trial(rng, k):
    paid = 0.0
    for _ in range(rng.poisson(3 * k)):
        paid += min(rng.gamma(1.5 * k, 100), 500)
    return paid


def small_claims(k: float) -> Case:
    request = ask({"paid": f"sum_of(poisson({3 * k}), min(gamma(a={1.5 * k}, scale=100), 500))"})
    return Case(request, _claims_arrays, _claims_trial, (k,))


MODELS = [savings, asian_option, queue, forty_outputs, operational_loss, small_claims]
