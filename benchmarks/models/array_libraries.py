"""NumPy and JAX behind one interface, so that a model's array code is written once.

Each does a thing in the way that its own users would: a time line is a Python loop in NumPy and `lax.scan` in JAX.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

jax.config.update("jax_enable_x64", True)


class Library:
    """Draws and loops over `n` trials at once.

    Draws have the names and parameters of `numpy.random.Generator`. Their `size` is `n` unless it is given.
    """

    xp: Any
    """The array namespace."""
    special: Any
    n: int

    def full(self, value: float) -> Any:
        return self.xp.full(self.n, float(value))

    def fold(self, step: Callable[..., Any], state: Any, *columns: Any) -> Any:
        """The last state, after `state = step(state, *row)` for each row of the columns."""
        raise NotImplementedError

    def total(self, term: Callable[..., Any], *columns: Any) -> Any:
        """The sum of `term(*row)` over the rows of the columns."""

        def add(total: Any, *row: Any) -> Any:
            total += term(*row)
            return total

        return self.fold(add, self.full(0), *columns)

    def put(self, array: Any, row: Any, values: Any) -> Any:
        """The array with one row replaced. The old array must not be used again."""
        raise NotImplementedError

    def only_where(self, happens: Any, draw: Callable[[int], Any]) -> Any:
        """A draw in the trials in which something happens, and 0 in the others. `draw` takes a size."""
        raise NotImplementedError

    def sum_of(self, counts: Any, draw: Callable[[int], Any]) -> Any:
        """In each trial, the sum of its count of draws. `draw` takes a size."""
        raise NotImplementedError


class NumPy(Library):
    xp, special = np, scipy.special

    def __init__(self, rng: np.random.Generator, n: int) -> None:
        self.rng, self.n = rng, n

    def __getattr__(self, family: str) -> Callable[..., np.ndarray]:
        draw = getattr(self.rng, family)
        return lambda *params, size=None: draw(*params, size=self.n if size is None else size)

    def fold(self, step: Callable[..., Any], state: Any, *columns: Any) -> Any:
        for row in zip(*columns, strict=True):
            state = step(state, *row)
        return state

    def put(self, array: Any, row: Any, values: Any) -> Any:
        array[row] = values
        return array

    def only_where(self, happens: Any, draw: Callable[[int], Any]) -> Any:
        values, trials = np.zeros(self.n), np.flatnonzero(happens)
        values[trials] = draw(trials.size)
        return values

    def sum_of(self, counts: Any, draw: Callable[[int], Any]) -> Any:
        totals, trials = np.zeros(self.n), np.flatnonzero(counts)
        if trials.size:
            ends = np.cumsum(counts[trials])
            totals[trials] = np.add.reduceat(draw(ends[-1]), ends - counts[trials])
        return totals


_JAX_DRAWS: dict[str, Callable[..., Any]] = {
    "random": jax.random.uniform,
    "uniform": lambda key, size, low, high: jax.random.uniform(key, size, minval=low, maxval=high),
    "standard_normal": jax.random.normal,
    "normal": lambda key, size, mean, std: mean + std * jax.random.normal(key, size),
    "lognormal": lambda key, size, mu, sigma: jnp.exp(mu + sigma * jax.random.normal(key, size)),
    "triangular": lambda key, size, low, mode, high: jax.random.triangular(key, low, mode, high, size),
    "exponential": lambda key, size, scale: scale * jax.random.exponential(key, size),
    "weibull": lambda key, size, shape: jax.random.weibull_min(key, 1.0, shape, size),
    "gumbel": lambda key, size, loc, scale: loc + scale * jax.random.gumbel(key, size),
    "gamma": lambda key, size, shape, scale: scale * jax.random.gamma(key, shape, size),
    "beta": lambda key, size, a, b: jax.random.beta(key, a, b, size),
    "standard_t": lambda key, size, df: jax.random.t(key, df, size),
    "poisson": lambda key, size, mean: jax.random.poisson(key, mean, size),
    "binomial": lambda key, size, count, chance: jax.random.binomial(key, count, chance, size),
}


class Jax(Library):
    """For use inside `jax.jit`. Every draw splits a new key off `key`."""

    xp, special = jnp, jax.scipy.special

    def __init__(self, key: Any, n: int) -> None:
        self.key, self.n = key, n

    def _new_key(self) -> Any:
        self.key, new = jax.random.split(self.key)
        return new

    def __getattr__(self, family: str) -> Callable[..., Any]:
        draw = _JAX_DRAWS[family]
        return lambda *params, size=None: draw(self._new_key(), np.atleast_1d(size or self.n).tolist(), *params)

    def negative_binomial(self, successes: Any, chance: Any) -> Any:
        return self.poisson(self.gamma(successes, (1 - chance) / chance))

    def fold(self, step: Callable[..., Any], state: Any, *columns: Any) -> Any:
        def body(carried: Any, row: Any) -> Any:
            self.key, state = carried
            state = step(state, *row)
            return (self.key, state), None

        (self.key, state), _ = jax.lax.scan(body, (self.key, state), columns)
        return state

    def put(self, array: Any, row: Any, values: Any) -> Any:
        return array.at[row].set(values)

    def only_where(self, happens: Any, draw: Callable[[int], Any]) -> Any:
        return jnp.where(happens, draw(self.n), 0)

    def sum_of(self, counts: Any, draw: Callable[[int], Any]) -> Any:
        def body(term: Any, carried: Any) -> Any:
            self.key, totals = carried
            totals += self.only_where(term < counts, draw)
            return self.key, totals

        self.key, totals = jax.lax.fori_loop(0, counts.max(), body, (self.key, self.full(0)))
        return totals
