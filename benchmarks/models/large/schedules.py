"""Projects whose tasks wait for each other."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import RNG, Case, ask, columns, pert_shape, three_points
from numba import njit


def _network(tasks: int) -> tuple[np.ndarray, list[str]]:
    """Two predecessors for each task, as row indexes and as a request's text.

    The first task has none. Its indexes point to itself, whose end is still 0 when it starts.
    """
    after = np.array([RNG.integers(max(task - 20, 0), max(task, 1), 2) for task in range(tasks)])
    return after, ["", *(f"{a + 1}; {b + 1}" for a, b in after[1:])]


def _ends(lib: Library, after: Any, duration: Any, *estimates: Any) -> Any:
    """When each task ends. `duration` takes a task's row of the estimates."""

    def finish(ends: Any, task: Any, before: Any, *row: Any) -> Any:
        return lib.put(ends, task, lib.xp.maximum(ends[before[0]], ends[before[1]]) + duration(*row))

    return lib.fold(finish, lib.xp.zeros((len(after), lib.n)), np.arange(len(after)), after, *estimates)


def _plain_arrays(lib: Library, after: Any, *points: Any) -> Any:
    return _ends(lib, after, lib.triangular, *points).max(axis=0)


@njit
def _plain_trial(rng, after, low, mode, high):
    ends = np.zeros(low.size)
    for task in range(low.size):
        ends[task] = max(ends[after[task, 0]], ends[after[task, 1]]) + rng.triangular(low[task], mode[task], high[task])
    return ends.max()


def schedule(_: float) -> Case:
    (low, mode, high), (after, links) = three_points(300), _network(300)
    variables = {"y": "max(earliest_finish(triangular(t.low, t.mode, t.high), t.after))"}
    request = ask(variables, ["y"], tables={"t": columns(low=low, mode=mode, high=high, after=links)})
    return Case(request, _plain_arrays, _plain_trial, (after, low, mode, high), width=300)


def _costed_arrays(lib: Library, after: Any, *estimates: Any) -> Any:
    pace = lib.triangular(0.9, 1, 1.3)

    def step(state: Any, task: Any, before: Any, low: Any, mode: Any, high: Any, risk: Any, rate: Any) -> Any:
        ends, cost = state
        rework = lib.only_where(lib.random() < risk, lambda size: lib.uniform(5, 30, size=size))
        days = pace * lib.triangular(low, mode, high) + rework
        return lib.put(ends, task, lib.xp.maximum(ends[before[0]], ends[before[1]]) + days), cost + rate * days

    start = lib.xp.zeros((len(after), lib.n)), lib.full(0)
    ends, cost = lib.fold(step, start, np.arange(len(after)), after, *estimates)
    finish = ends.max(axis=0)
    return finish, cost + 12 * finish


@njit
def _costed_trial(rng, after, low, mode, high, risk, rate):
    pace, ends, cost = rng.triangular(0.9, 1, 1.3), np.zeros(low.size), 0.0
    for task in range(low.size):
        days = pace * rng.triangular(low[task], mode[task], high[task])
        if rng.random() < risk[task]:
            days += rng.uniform(5, 30)
        ends[task] = max(ends[after[task, 0]], ends[after[task, 1]]) + days
        cost += rate[task] * days
    finish = ends.max()
    return finish, cost + 12 * finish


def costed_schedule(k: float) -> Case:
    """Time and cost together, with rework, and the chance of meeting both of their 70th percentiles."""
    (low, mode, high), (after, links) = three_points(1000), _network(1000)
    risk, rate = RNG.choice([0, 0.05, 0.2], 1000), (RNG.uniform(0.5, 4, 1000) * k).round(2)
    variables = {
        "pace": "triangular(0.9, 1, 1.3)",
        "rework": "bernoulli(tasks.risk) * uniform(5, 30, over=tasks)",
        "days": "pace * triangular(tasks.low, tasks.likely, tasks.high) + rework",
        "finish": "max(earliest_finish(days, tasks.after))",
        "cost": "sum(tasks.rate * days) + 12 * finish",
    }
    queries = {"both": "P(finish <= quantile(finish, 0.7) and cost <= quantile(cost, 0.7))"}
    tables = {"tasks": columns(low=low, likely=mode, high=high, risk=risk, rate=rate, after=links)}
    return Case(
        ask(variables, ["finish", "cost"], queries, tables=tables),
        _costed_arrays,
        _costed_trial,
        (after, low, mode, high, risk, rate),
        lambda finish, cost: [np.mean((finish <= np.quantile(finish, 0.7)) & (cost <= np.quantile(cost, 0.7)))],
        width=1000,
    )


def _critical_arrays(lib: Library, after: Any, *estimates: Any) -> Any:
    xp = lib.xp
    ends = _ends(lib, after, lambda low, width, a: low + width * lib.beta(a, 6 - a), *estimates)

    def mark(critical: Any, task: Any, before: Any) -> Any:
        first_is_later = ends[before[0]] >= ends[before[1]]
        critical = lib.put(critical, before[0], critical[before[0]] | (critical[task] & first_is_later))
        return lib.put(critical, before[1], critical[before[1]] | (critical[task] & ~first_is_later))

    finish = ends.max(axis=0)
    return xp.vstack([finish, lib.fold(mark, ends == finish, np.arange(len(after))[::-1], after[::-1])])


@njit
def _critical_trial(rng, after, low, width, a):
    ends, values = np.zeros(low.size), np.zeros(1 + low.size)
    for task in range(low.size):
        days = low[task] + width[task] * rng.beta(a[task], 6 - a[task])
        ends[task] = max(ends[after[task, 0]], ends[after[task, 1]]) + days
    task = ends.argmax()
    values[0] = ends[task]
    while not values[1 + task]:
        values[1 + task] = 1
        task = after[task, 0] if ends[after[task, 0]] >= ends[after[task, 1]] else after[task, 1]
    return values


def critical_path(_: float) -> Case:
    """Each task's chance of lying on the critical path."""
    (low, mode, high), (after, links) = three_points(120), _network(120)
    variables = {
        "days": "pert(tasks.low, tasks.likely, tasks.high)",
        "finish": "max(earliest_finish(days, tasks.after))",
    }
    tables = {"tasks": columns(low=low, likely=mode, high=high, after=links)}
    return Case(
        ask(variables, ["finish"], {"critical": "P(slack(days, tasks.after) == 0)"}, tables=tables),
        _critical_arrays,
        _critical_trial,
        (after, low, high - low, pert_shape(low, mode, high)),
        lambda _, *critical: [task.mean() for task in critical],
        outputs=1,
        width=120,
    )
