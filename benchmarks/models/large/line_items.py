"""Cost estimates and registers: tables with a continuous draw or two in each row."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import RNG, Case, ask, columns, lognormal_from_deciles, pert_shape, three_points
from numba import njit


def perts_arrays(lib: Library, *data: Any) -> Any:
    return lib.total(lambda low, width, a: low + width * lib.beta(a, 6 - a), *data)


@njit
def perts_trial(rng, low, width, a):
    total = 0.0
    for row in range(low.size):
        total += low[row] + width[row] * rng.beta(a[row], 6 - a[row])
    return total


def perts(rows: int, as_table: bool = True) -> Case:
    low, mode, high = three_points(rows)
    if as_table:
        tables = {"t": columns(low=low, mode=mode, high=high)}
        request = ask({"y": "sum(pert(t.low, t.mode, t.high))"}, ["y"], tables=tables)
    else:
        lines = {f"x{j}": "pert({}, {}, {})".format(*row) for j, row in enumerate(zip(low, mode, high, strict=True))}
        request = ask(lines | {"y": " + ".join(lines)}, ["y"])
    return Case(request, perts_arrays, perts_trial, (low, high - low, pert_shape(low, mode, high)))


def _register_arrays(lib: Library, *data: Any) -> Any:
    def risk(chance: Any, mu: Any) -> Any:
        return lib.only_where(lib.random() < chance, lambda size: lib.lognormal(mu, 0.8, size=size))

    return lib.total(risk, *data)


@njit
def _register_trial(rng, chance, mu):
    total = 0.0
    for row in range(chance.size):
        if rng.random() < chance[row]:
            total += rng.lognormal(mu[row], 0.8)
    return total


def risk_register(k: float) -> Case:
    chance, mu = RNG.uniform(0.01, 0.4, 1000), RNG.uniform(1, 5, 1000) * k
    variables = {"y": "sum(bernoulli(t.chance) * lognormal(mu=t.mu, sigma=0.8))"}
    request = ask(variables, ["y"], tables={"t": columns(chance=chance, mu=mu)})
    return Case(request, _register_arrays, _register_trial, (chance, mu))


TRADES = 12


def _quantities_arrays(lib: Library, volatility: Any, *items: Any) -> Any:
    def add(direct: Any, trade: Any, low: Any, likely: Any, high: Any, mu: Any, sigma: Any) -> Any:
        return lib.put(direct, trade, direct[trade] + lib.triangular(low, likely, high) * lib.lognormal(mu, sigma))

    by_trade = lib.fold(add, lib.xp.zeros((TRADES, lib.n)), *items)
    by_trade *= lib.normal(1, volatility[:, None], size=(TRADES, lib.n))
    return lib.xp.vstack([by_trade.sum(axis=0), by_trade])


@njit
def _quantities_trial(rng, volatility, trade, low, likely, high, mu, sigma):
    costs = np.zeros(1 + TRADES)
    for row in range(trade.size):
        costs[1 + trade[row]] += rng.triangular(low[row], likely[row], high[row]) * rng.lognormal(mu[row], sigma[row])
    for j in range(TRADES):
        costs[1 + j] *= rng.normal(1, volatility[j])
    costs[0] = costs.sum()
    return costs


def bill_of_quantities(k: float) -> Case:
    """Each line's quantity times its rate, moved by its trade's market. With subtotals and a contingency."""
    rows, names = 1500, np.array([f"trade {j}" for j in range(TRADES)])
    trade, volatility = np.sort(RNG.integers(TRADES, size=rows)), RNG.uniform(0.03, 0.12, TRADES)
    low, likely, high = three_points(rows)
    cheap = (RNG.lognormal(4, 1, rows) * k).round(2)
    dear = (cheap * RNG.uniform(1.2, 2, rows)).round(2)
    tables = {
        "items": columns(trade=names[trade], low=low, likely=likely, high=high, cheap=cheap, dear=dear),
        "trades": columns("name", name=names, volatility=volatility),
    }
    variables = {
        "market": "normal(1, trades.volatility)",
        "quantity": "triangular(items.low, items.likely, items.high)",
        "rate": "lognormal(p10=items.cheap, p90=items.dear)",
        "cost": "quantity * rate * market[trades=items.trade]",
        "by_trade": "sum(cost, by=items.trade)",
        "total": "sum(cost)",
    }
    return Case(
        ask(variables, ["total", "by_trade"], {"contingency": "quantile(total, 0.8) - E(total)"}, tables=tables),
        _quantities_arrays,
        _quantities_trial,
        (volatility, trade, low, likely, high, *lognormal_from_deciles(cheap, dear)),
        lambda total, *_: [np.quantile(total, 0.8) - total.mean()],
        width=TRADES,
    )


def _assets_arrays(lib: Library, *data: Any) -> Any:
    def asset(shape: Any, life: Any, cost_shape: Any, cost_scale: Any) -> Any:
        fails = life * lib.weibull(shape) < 5
        return lib.only_where(fails, lambda size: lib.gamma(cost_shape, cost_scale, size=size))

    return lib.total(asset, *data)


@njit
def _assets_trial(rng, shape, life, cost_shape, cost_scale):
    total = 0.0
    for row in range(shape.size):
        if life[row] * rng.weibull(shape[row]) < 5:
            total += rng.gamma(cost_shape[row], cost_scale[row])
    return total


def asset_renewals(k: float) -> Case:
    """A five-year budget. Each asset has a Weibull life and a gamma cost, with shapes of its own."""
    shape, life = RNG.uniform(1.2, 3.5, 1000).round(2), (RNG.uniform(6, 30, 1000) * k).round(1)
    cost = RNG.lognormal(3, 0.7, 1000).round(1)
    spread = (cost * RNG.uniform(0.2, 0.6, 1000)).round(1)
    variables = {
        "fails_at": "weibull_min(c=assets.shape, scale=assets.life)",
        "renewal": "gamma(mean=assets.cost, std=assets.spread)",
        "budget": "sum(if(fails_at < 5, renewal, 0))",
    }
    request = ask(variables, ["budget"], tables={"assets": columns(shape=shape, life=life, cost=cost, spread=spread)})
    return Case(request, _assets_arrays, _assets_trial, (shape, life, (cost / spread) ** 2, spread**2 / cost))
