"""Formulas of independent inputs, and their roots."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import Case, ask, pert_shape, shared
from benchmarks.models.large.line_items import perts_arrays, perts_trial
from numba import njit
from numba.extending import register_jitable

Z95 = 1.6448536269514722


@register_jitable
def _distance(velocity, mu):
    return (velocity / 3.6) ** 2 / (2 * 9.81 * mu)


def _braking(rng, k):
    return _distance(rng.triangular(95, 100 * k, 105), rng.normal(0.7 * k, 0.03))


def braking(k: float) -> Case:
    variables = {"v": f"triangular(95, {100 * k}, 105)", "mu": f"normal({0.7 * k}, 0.03)"}
    return Case(
        ask({**variables, "distance": "(v / 3.6)^2 / (2 * mu * 9.81)"}),
        *shared(_braking),
        (k,),
        objects=lambda d: _distance(d("triang", c=10 * k - 9.5, loc=95, scale=10), d("norm", loc=0.7 * k, scale=0.03)),
    )


def _lease(rng, maintenance, labor, materials, units):
    return (rng.normal(*maintenance) + rng.normal(*labor) + rng.normal(*materials)) * rng.normal(*units)


def lease(k: float) -> Case:
    ranges = {"maintenance": (10, 20 * k), "labor": (-2, 8), "materials": (3, 9), "units": (15000, 35000)}
    normals = tuple(((low + high) / 2, (high - low) / 2 / Z95) for low, high in ranges.values())

    def objects(d: Any) -> Any:
        maintenance, labor, materials, units = (d("norm", loc=mean, scale=std) for mean, std in normals)
        return (maintenance + labor + materials) * units

    variables = {name: f"normal(p5={low}, p95={high})" for name, (low, high) in ranges.items()}
    variables["savings"] = "(maintenance + labor + materials) * units"
    request = ask(variables, queries={"loss": "P(savings < 400000)"})
    return Case(request, *shared(_lease), normals, lambda savings: [np.mean(savings < 400_000)], objects=objects)


def ten_tasks(k: float) -> Case:
    tasks = {f"task{t}": (1 + t, (3 + 1.3 * t) * k, 12 + t) for t in range(10)}
    low, mode, high = np.array(list(tasks.values())).T.copy()
    data = low, high - low, pert_shape(low, mode, high)
    return Case(
        ask({**{name: f"pert{points}" for name, points in tasks.items()}, "total": " + ".join(tasks)}),
        perts_arrays,
        perts_trial,
        data,
        objects=lambda d: sum(d("beta", a=a, b=6 - a, loc=at, scale=width) for at, width, a in zip(*data, strict=True)),
    )


def _thousand_arrays(lib: Library, k: float) -> Any:
    return lib.total(lambda j: lib.triangular(j, j + 2 * k, j + 7) + lib.normal(j * k, 2), np.arange(500.0))


@njit
def _thousand_trial(rng, k):
    total = 0.0
    for j in range(500):
        total += rng.triangular(j, j + 2 * k, j + 7) + rng.normal(j * k, 2)
    return total


def thousand_inputs(k: float) -> Case:
    items = {f"a{j}": f"triangular({j}, {j + 2 * k}, {j + 7})" for j in range(500)}
    items |= {f"b{j}": f"normal({j * k}, 2)" for j in range(500)}
    return Case(ask({**items, "total": " + ".join(items)}), _thousand_arrays, _thousand_trial, (k,))


@register_jitable
def _nested(x, y):
    value = x
    for j in range(100):
        value = (value * y + j / 100) / (1 + x * x)
    return value


def _deep(rng, k):
    return _nested(rng.normal(k, 0.2), rng.random())


def deep_expression(k: float) -> Case:
    text = "x"
    for j in range(100):
        text = f"(({text}) * y + {j / 100}) / (1 + x * x)"
    return Case(
        ask({"x": f"normal({k}, 0.2)", "y": "uniform(0, 1)", "value": text}),
        *shared(_deep),
        (k,),
        objects=lambda d: _nested(d("norm", loc=k, scale=0.2), d("uniform")),
    )


def _rate_of_return(rng, k):
    latest_first = [rng.normal(25 * k, 4) for _ in range(6)]
    discount = 1.0
    for _ in range(6):  # Newton's method.
        value, slope = 0.0, 0.0
        for flow in latest_first:
            value, slope = value * discount + flow, slope * discount + value
        discount = discount - (value * discount - 100) / (slope * discount + value)
    return 1 / discount - 1


def rate_of_return(k: float) -> Case:
    flows = ", ".join([f"normal({25 * k}, 4)"] * 6)
    return Case(ask({"rate": f"irr([-100, {flows}])"}), *shared(_rate_of_return), (k,))


def _pipe_arrays(lib: Library, k: float) -> Any:
    rough, slow, x = lib.uniform(1e-4, 1e-3 * k) / 3.7, 2.51 / lib.lognormal(11, 0.4), 7.0
    for _ in range(15):
        x = -2 * lib.xp.log10(rough + slow * x)
    return 1 / x**2


@njit
def _pipe_trial(rng, k):
    rough, slow, x = rng.uniform(1e-4, 1e-3 * k) / 3.7, 2.51 / rng.lognormal(11, 0.4), 7.0
    for _ in range(15):
        x = -2 * np.log10(rough + slow * x)
    return 1 / x**2


def pipe_flow(k: float) -> Case:
    """The Colebrook equation. The twins solve it by fixed-point iteration."""
    variables = {"rough": f"uniform(1e-4, {1e-3 * k})", "reynolds": "lognormal(mu=11, sigma=0.4)"}
    root = "solve(x, x + 2 * log10(rough / 3.7 + 2.51 / reynolds * x), 1, 20)"
    return Case(ask({**variables, "friction": f"1 / {root}^2"}), _pipe_arrays, _pipe_trial, (k,))


MODELS = [braking, lease, ten_tasks, thousand_inputs, deep_expression, rate_of_return, pipe_flow]
