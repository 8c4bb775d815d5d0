"""Checks that a twin computes the same model as the request."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from benchmarks.models.case import RNG, Case
from benchmarks.models.twins import Values, counted

TOLERANCE = 5
"""In standard errors."""
RESAMPLES = 50
ROUNDING = 1e-9


def _flat(named: dict[str, Any]) -> list[tuple[str, Any]]:
    """A result's outputs or queries, with each array's elements in its place."""
    return [(name, element) for name, entry in named.items() for element in entry.get("elements") or [entry]]


def _unweighted(values: Values, weights: np.ndarray | None) -> np.ndarray:
    """Weighted trials are resampled, to few enough that they are nearly independent."""
    if weights is None:
        return np.array(values)
    shares = weights / weights.sum()
    return np.array(values)[:, RNG.choice(shares.size, int(0.5 / np.sum(shares**2)), p=shares)]


def disagreements(case: Case, result: dict[str, Any], twin_values: Values) -> Iterator[str]:
    """Names each mean, percentile and query of a result that a twin's trials contradict."""
    values = _unweighted(*counted(case, twin_values))
    trials = values.shape[1]
    outputs = _flat(result["outputs"])

    for (name, summary), draws in zip(outputs, values[: case.outputs], strict=True):
        error = np.hypot(summary["std"]["value"], draws.std()) / trials**0.5
        if abs(draws.mean() - summary["mean"]["value"]) > TOLERANCE * error:
            yield f"the mean of {name}"
        for level in (10, 50, 90):
            value, share = summary["percentiles"][str(level)]["value"], level / 100
            margin, tie = TOLERANCE * (2 * share * (1 - share) / trials) ** 0.5, ROUNDING * (1 + abs(value))
            if np.mean(draws < value - tie) > share + margin or np.mean(draws <= value + tie) < share - margin:
                yield f"P{level} of {name}"

    errors = np.std([case.queries(*values[:, RNG.integers(trials, size=trials)]) for _ in range(RESAMPLES)], axis=0)
    for (name, ours), theirs, error in zip(_flat(result["queries"]), case.queries(*values), errors, strict=True):
        # A chance of a few trials in all can have an estimated error of 0.
        if abs(theirs - ours["value"]) > TOLERANCE * (np.hypot(error, ours["se"]) + 1 / trials):
            yield f"the query {name}"
