"""A benchmark model: its request, and the code that an analyst would write instead.

A model is a function of `k`, a number near 1, that returns a `Case`. It moves its parameters by `k` or makes up new
data, so that no cache helps.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

RNG = np.random.default_rng()
"""Makes up the models' data."""
Z90 = 1.2815515655446004
"""The standard normal's 90th percentile."""


class Case(NamedTuple):
    """`arrays` and `trial` return the same values in the same order: the outputs, then any that only queries need."""

    request: dict[str, Any]
    arrays: Callable[..., Any]
    """`arrays(lib, *data)` computes many trials at once, in NumPy or JAX. `lib` is an `array_libraries.Library`."""
    trial: Callable[..., Any]
    """`trial(rng, *data)` computes one trial. It is compiled by numba."""
    data: tuple[Any, ...]
    """All that varies with `k`. It is passed as arguments, so that numba and JAX compile a model only once."""
    queries: Callable[..., list[Any]] = lambda *values: []
    """Answers the request's queries, in order, from each value's trials."""
    outputs: int | None = None
    """How many of the values are outputs, if not all."""
    width: int = 1
    """The elements that one trial has in the widest array of `arrays`. Wide models run in smaller chunks."""
    workbook: bytes | None = None
    """A file whose import supplies the request's model."""
    given: Literal["condition", "weight"] | None = None
    """For a request with `given`, the twins return one more value: whether the trial counts, or how much."""
    objects: Callable[[Callable[..., Any]], Any] | None = None
    """The model for a library whose distributions are objects. Takes a maker of scipy families."""


Model = Callable[[float], Case]


@cache
def shared(function: Callable[..., Any]) -> tuple[Any, Any]:
    """A function of draws and operators alone reads the same for arrays and for one trial, so it serves as both."""
    return function, njit(function)


def ask(variables: Any, outputs: Any = None, queries: Any = None, sampler: str = "sobol", **model: Any) -> Any:
    """A request."""
    request = {"model": {"variables": variables, **model}, "queries": queries or {}, "settings": {"sampler": sampler}}
    return request | ({"outputs": outputs} if outputs else {})


def columns(key: str | None = None, **values: Any) -> dict[str, Any]:
    """A table for a request."""
    table = {"columns": {name: np.asarray(column).tolist() for name, column in values.items()}}
    return table | ({"key": key} if key else {})


def span(last: int) -> dict[str, int]:
    """An axis for a request."""
    return {"from": 1, "to": last}


def three_points(rows: int) -> list[np.ndarray]:
    """Made-up low, likely and high estimates."""
    low = RNG.uniform(10, 100, rows)
    return [(low * factor).round(2) for factor in (1, RNG.uniform(1.05, 1.5, rows), RNG.uniform(1.6, 3, rows))]


@register_jitable
def pert_shape(low: Any, mode: Any, high: Any) -> Any:
    """A PERT is a stretched beta distribution. This is its first shape, and the second is 6 less this."""
    return 1 + 4 * (mode - low) / (high - low)


def lognormal_from_deciles(p10: Any, p90: Any) -> tuple[Any, Any]:
    """The mean and standard deviation of the logarithm."""
    return np.log(p10 * p90) / 2, np.log(p90 / p10) / (2 * Z90)


def lognormal_from_moments(mean: Any, std: Any) -> tuple[Any, Any]:
    """The mean and standard deviation of the logarithm."""
    variance = np.log1p((std / mean) ** 2)
    return np.log(mean) - variance / 2, np.sqrt(variance)


def upper_tail_mean(values: np.ndarray, share: float) -> float:
    count = round(share * values.size)
    return np.partition(values, -count)[-count:].mean()
