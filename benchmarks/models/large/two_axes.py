"""Models with a draw for each row of a table in each period."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import RNG, Case, ask, columns, span
from numba import njit


def _stores_arrays(lib: Library, usual: Any) -> Any:
    def month(state: Any, _: Any) -> Any:
        climate, total = state
        climate *= lib.lognormal(0, 0.02)
        total += lib.total(lambda sales: lib.xp.minimum(sales * climate * lib.normal(1, 0.2), 1.2 * sales), usual)
        return climate, total

    return lib.fold(month, (lib.full(1), lib.full(0)), np.arange(36))[1]


@njit
def _stores_trial(rng, usual):
    climate, total = 1.0, 0.0
    for _ in range(36):
        climate *= rng.lognormal(0, 0.02)
        for sales in usual:
            total += min(sales * climate * rng.normal(1, 0.2), 1.2 * sales)
    return total


def stores_by_month(k: float) -> Case:
    usual = RNG.uniform(50, 200, 50) * k
    variables = {
        "climate": "cumprod(lognormal(mu=0, sigma=0.02, over=month))",
        "y": "sum(min(t.usual * climate * normal(1, 0.2, over=[t, month]), 1.2 * t.usual), over=[t, month])",
    }
    request = ask(variables, ["y"], axes={"month": span(36)}, tables={"t": columns(usual=usual)})
    return Case(request, _stores_arrays, _stores_trial, (usual,))


def _inventory_arrays(lib: Library, season: Any, *products: Any) -> Any:
    xp = lib.xp

    def product(rate: Any, reorder_at: Any, batch: Any, margin: Any) -> Any:
        def week(state: Any, factor: Any) -> Any:
            stock, order, profit = state
            available = stock + order
            sold = xp.minimum(lib.poisson(rate * factor), available)
            stock = available - sold
            order = xp.where(stock <= reorder_at, batch, 0)
            return stock, order, profit + margin * sold - 0.1 * stock - 20 * (order > 0)

        return lib.fold(week, (lib.full(0) + batch, lib.full(0), lib.full(0)), season)[2]

    return lib.total(product, *products)


@njit
def _inventory_trial(rng, season, rate, reorder_at, batch, margin):
    profit = 0.0
    for row in range(rate.size):
        stock, order = batch[row], 0.0
        for factor in season:
            available = stock + order
            sold = min(rng.poisson(rate[row] * factor), available)
            stock = available - sold
            order = batch[row] if stock <= reorder_at[row] else 0.0
            profit += margin[row] * sold - 0.1 * stock - 20 * (order > 0)
    return profit


def inventory(k: float) -> Case:
    """Each product has a seasonal Poisson demand, and is reordered when its stock runs low."""
    rate, margin = (RNG.lognormal(2, 0.8, 30) * k).round(2), RNG.uniform(2, 15, 30).round(2)
    reorder_at, batch = np.ceil(1.3 * rate), np.ceil(4 * rate)
    variables = {
        "season": "1 + 0.3 * sin(2 * pi * week / 52)",
        "demand": "poisson(products.rate * season)",
        "available": "previous(stock, products.batch) + previous(order, 0)",
        "sold": "min(demand, available)",
        "stock": "available - sold",
        "order": "if(stock <= products.reorder_at, products.batch, 0)",
        "profit": "sum(products.margin * sold - 0.1 * stock - 20 * (order > 0), over=[products, week])",
    }
    tables = {"products": columns(rate=rate, reorder_at=reorder_at, batch=batch, margin=margin)}
    request = ask(variables, ["profit"], axes={"week": span(52)}, tables=tables)
    season = 1 + 0.3 * np.sin(2 * np.pi * np.arange(1, 53) / 52)
    return Case(request, _inventory_arrays, _inventory_trial, (season, rate, reorder_at, batch, margin))


YEARS = 25


def _wind_arrays(lib: Library, usual: Any) -> Any:
    xp = lib.xp

    def step(state: Any, year: Any) -> Any:
        price, debt, values = state
        price = price * lib.lognormal(0, 0.1)
        output = lib.total(lambda farm: farm * lib.normal(1, 0.05) * (1 - lib.triangular(0, 0.02, 0.15)), usual)
        earnings = output * lib.normal(1, 0.07) * 0.995**year * price / 1000 - 120
        owed = debt * 1.06
        paid = xp.minimum(xp.maximum(earnings, 0), owed)
        values = lib.put(values, 0, values[0] + (earnings - paid) / 1.08**year)
        return price, owed - paid, lib.put(values, year, owed - paid)

    return lib.fold(step, (lib.full(70), lib.full(2500), xp.zeros((1 + YEARS, lib.n))), np.arange(1, 1 + YEARS))[2]


@njit
def _wind_trial(rng, usual):
    price, debt, values = 70.0, 2500.0, np.zeros(1 + YEARS)
    for year in range(1, 1 + YEARS):
        price *= rng.lognormal(0, 0.1)
        output = 0.0
        for farm in usual:
            output += farm * rng.normal(1, 0.05) * (1 - rng.triangular(0, 0.02, 0.15))
        earnings = output * rng.normal(1, 0.07) * 0.995**year * price / 1000 - 120
        owed = debt * 1.06
        paid = min(max(earnings, 0), owed)
        debt = values[year] = owed - paid
        values[0] += (earnings - paid) / 1.08**year
    return values


def wind_farms(k: float) -> Case:
    """The farms' earnings pay off one loan. Each year's debt is an output."""
    usual = (RNG.uniform(80, 220, 40) * k).round(1)
    variables = {
        "price": "previous(price, 70) * lognormal(mu=0, sigma=0.1, over=year)",
        "wind": "normal(1, 0.07, over=year) * normal(1, 0.05, over=[farms, year])",
        "downtime": "triangular(0, 0.02, 0.15, over=[farms, year])",
        "output": "farms.usual * wind * (1 - downtime) * 0.995^year",
        "earnings": "sum(output, over=farms) * price / 1000 - 120",
        "owed": "previous(debt, 2500) * 1.06",
        "paid": "min(max(earnings, 0), owed)",
        "debt": "owed - paid",
        "value": "sum((earnings - paid) / 1.08^year)",
    }
    request = ask(variables, ["value", "debt"], axes={"year": span(YEARS)}, tables={"farms": columns(usual=usual)})
    return Case(request, _wind_arrays, _wind_trial, (usual,), width=YEARS)
