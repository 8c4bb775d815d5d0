"""Global and local minimisation over the unit cube, of functions that may have steps, plateaus and holes."""

from collections.abc import Callable

import numpy as np

from quincunx.numerics.arrays import Floats

_DIRECT_DIMENSIONS = 2
_TOLERANCE = 1e-4
_EDGE, _SHORTEST_EDGE = 0.02, 4
"""The first simplex's edges: at most this share of the cube's side, and at least so many tolerances."""


class Tracked:
    """A function that remembers its best point. It is infinite where it is undefined."""

    def __init__(self, function: Callable[[Floats], float], budget: int, start: Floats) -> None:
        self._function, self.budget, self.calls = function, budget, 0
        self.point, self.least = start, np.inf

    def __call__(self, point: Floats) -> float:
        self.calls += 1
        value = self._function(point := point.clip(0, 1))
        if value < self.least:
            self.point, self.least = point, value
        return value


def budgets(dimensions: int) -> tuple[int, int]:
    """About the most calls that `explore` and `polish` make."""
    return min(120 * dimensions**2, 600 * dimensions), 120 * dimensions


def explore(function: Tracked, seed: int) -> None:
    """DIRECT (Jones and others, 1993) covers a few dimensions evenly. Differential evolution copes with more."""
    from scipy import optimize

    start, cube = function.point, [(0.0, 1.0)] * len(function.point)
    for point in (start, np.zeros_like(start), np.ones_like(start)):
        function(point)
    if len(start) <= _DIRECT_DIMENSIONS:
        optimize.direct(function, cube, eps=0, maxfun=function.budget, locally_biased=False, len_tol=1e-5)
        return
    generations = function.budget // (8 * len(start))
    with np.errstate(all="ignore"):
        optimize.differential_evolution(
            function, cube, maxiter=generations, popsize=8, tol=0, atol=-1, polish=False, x0=start, rng=seed
        )


def polish(function: Tracked, steps: Floats, zero: Floats, error: float = _EDGE) -> None:
    """Nelder-Mead, and then moves along one axis at a time. `steps` is one unit of each whole number, or else 0.

    The point is found to a share of its distance from `zero`, or of the cube's side if that is less. `error` is about
    how far from it the start may be.
    """
    edge = min(max(error, _SHORTEST_EDGE * _tolerance(function.point, zero)), _EDGE)
    _descend(function, np.maximum(steps, edge), zero, function.budget * 3 // 4)
    # A simplex collapses on a face of the cube, although a better point may lie just inside.
    landed = function.point
    for inward in np.diag((landed == 0) * 1.0 - (landed == 1))[landed % 1 == 0]:
        start = function.point
        for distance in np.logspace(-2, -8, 7):
            function(start + inward * distance)
    if (moved := np.abs(function.point - landed)).any():
        _descend(function, np.maximum(steps, np.where(moved, moved / 2, _EDGE)), zero, function.budget)
    moves, before = np.diag(np.where(steps > 0, steps, 1e-3)), np.inf
    while function.least < before and function.calls < function.budget:
        before = function.least
        for move in (*moves, *-moves):
            function(function.point + move)


def _tolerance(point: Floats, zero: Floats) -> float:
    return float(_TOLERANCE * np.abs(point - zero).clip(1e-6, 1).min())


def _descend(function: Tracked, edges: Floats, zero: Floats, last_call: int) -> None:
    """Nelder-Mead from the best point. The tolerance follows that point as it moves."""
    from scipy import optimize

    start, cube = function.point, [(0.0, 1.0)] * len(edges)
    simplex = (start + np.vstack([np.zeros_like(start), np.diag(np.where(start > 0.5, -edges, edges))])).clip(0, 1)
    while (left := last_call - function.calls) > 0:
        tolerance = _tolerance(function.point, zero)
        if np.ptp(simplex, axis=0).max() <= 2 * tolerance:
            return
        options = {"initial_simplex": simplex, "maxfev": left, "xatol": tolerance, "fatol": np.inf}
        with np.errstate(all="ignore"):
            found = optimize.minimize(function, start, method="Nelder-Mead", bounds=cube, options=options)
        simplex = found.final_simplex[0]
