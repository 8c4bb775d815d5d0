"""Time lines of hundreds of steps, in which each step depends on the one before."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import Case, ask, span
from numba import njit


def _hourly_arrays(lib: Library, pull: float) -> Any:
    def hour(state: Any, _: Any) -> Any:
        price, total = state
        price += pull * (50 - price) + lib.normal(0, 2)
        total += lib.xp.maximum(price - 55, 0)
        return price, total

    return lib.fold(hour, (lib.full(50), lib.full(0)), np.arange(8760))[1]


@njit
def _hourly_trial(rng, pull):
    price, total = 50.0, 0.0
    for _ in range(8760):
        price += pull * (50 - price) + 2 * rng.standard_normal()
        total += max(price - 55, 0)
    return total


def path(steps: int, k: float) -> dict[str, Any]:
    """The request for a price that reverts to its mean."""
    price = f"iterate({steps}, 50, prev + {0.05 * k} * (50 - prev) + normal(0, 2))"
    return ask({"price": price, "y": "sum(max(price - 55, 0))"}, ["y"])


def hourly_path(k: float) -> Case:
    return Case(path(8760, k), _hourly_arrays, _hourly_trial, (0.05 * k,))


def _reservoir_arrays(lib: Library, demand: float) -> Any:
    xp = lib.xp

    def month(state: Any, _: Any) -> Any:
        wet, level, short = state
        wet = 0.6 * wet + lib.normal(0, 0.3)
        water = level + 100 * xp.exp(wet)
        released = xp.minimum(water, xp.where(level > 200, demand, 0.8 * demand))
        return wet, xp.minimum(water - released, 1000), short + (demand - released)

    return lib.fold(month, (lib.full(0), lib.full(500), lib.full(0)), np.arange(360))[2]


@njit
def _reservoir_trial(rng, demand):
    wet, level, short = 0.0, 500.0, 0.0
    for _ in range(360):
        wet = 0.6 * wet + 0.3 * rng.standard_normal()
        water = level + 100 * np.exp(wet)
        released = min(water, demand if level > 200 else 0.8 * demand)
        level = min(water - released, 1000)
        short += demand - released
    return short


def reservoir(k: float) -> Case:
    variables = {
        "demand": 105 * k,
        "wet": "0.6 * previous(wet, 0) + normal(0, 0.3, over=month)",
        "opening": "previous(level, 500)",
        "water": "opening + 100 * exp(wet)",
        "released": "min(water, if(opening > 200, demand, 0.8 * demand))",
        "level": "min(water - released, 1000)",
        "y": "sum(demand - released)",
    }
    return Case(ask(variables, ["y"], axes={"month": span(360)}), _reservoir_arrays, _reservoir_trial, (105 * k,))


def _pension_arrays(lib: Library, spending: float) -> Any:
    def step(state: Any, month: Any) -> Any:
        inflation, prices, wealth = state
        inflation = 0.002 + 0.9 * (inflation - 0.002) + lib.normal(0, 0.0005)
        prices = prices * (1 + inflation)
        share = 0.8 - 0.5 * month / 480
        growth = share * (0.006 + 0.035 * lib.standard_t(5.0)) + (1 - share) * lib.normal(0.003, 0.012)
        flow = lib.xp.where(month <= 180, 1.5, -spending) * prices
        return inflation, prices, lib.xp.maximum(wealth * (1 + growth) + flow, 0)

    _, prices, wealth = lib.fold(step, (lib.full(0.002), lib.full(1), lib.full(200)), np.arange(1, 481))
    return wealth / prices


@njit
def _pension_trial(rng, spending):
    inflation, prices, wealth = 0.002, 1.0, 200.0
    for month in range(1, 481):
        inflation = 0.002 + 0.9 * (inflation - 0.002) + rng.normal(0, 0.0005)
        prices *= 1 + inflation
        share = 0.8 - 0.5 * month / 480
        growth = share * (0.006 + 0.035 * rng.standard_t(5.0)) + (1 - share) * rng.normal(0.003, 0.012)
        wealth = max(wealth * (1 + growth) + (1.5 if month <= 180 else -spending) * prices, 0)
    return wealth / prices


def pension(k: float) -> Case:
    """Fifteen years of saving and 25 of spending, with fat-tailed shares, bonds and persistent inflation."""
    variables = {
        "spending": 3 * k,
        "inflation": "0.002 + 0.9 * (previous(inflation, 0.002) - 0.002) + normal(0, 0.0005, over=month)",
        "prices": "cumprod(1 + inflation)",
        "share": "0.8 - 0.5 * month / 480",
        "stocks": "t(df=5, loc=0.006, scale=0.035, over=month)",
        "bonds": "normal(0.003, 0.012, over=month)",
        "flow": "if(month <= 180, 1.5, -spending) * prices",
        "wealth": "max(previous(wealth, 200) * (1 + share * stocks + (1 - share) * bonds) + flow, 0)",
        "estate": "last(wealth / prices)",
    }
    request = ask(variables, ["estate"], {"ruin": "P(estate == 0)"}, axes={"month": span(480)})
    return Case(request, _pension_arrays, _pension_trial, (3 * k,), lambda estate: [np.mean(estate == 0)])


def _epidemic_arrays(lib: Library, most_contacts: float) -> Any:
    xp, contacts = lib.xp, lib.uniform(0.25, most_contacts)

    def day(state: Any, _: Any) -> Any:
        susceptible, exposed, infectious, peak = state
        infected = lib.binomial(susceptible, -xp.expm1(-contacts * infectious / 50_000)).astype(int)
        onset, recovered = lib.binomial(exposed, 0.25).astype(int), lib.binomial(infectious, 0.2).astype(int)
        infectious = infectious + onset - recovered
        return susceptible - infected, exposed + infected - onset, infectious, xp.maximum(peak, infectious)

    start = tuple(lib.full(people).astype(int) for people in (49_980, 0, 20, 0))
    susceptible, _, _, peak = lib.fold(day, start, np.arange(180))
    return 50_000 - susceptible, peak


@njit
def _epidemic_trial(rng, most_contacts):
    contacts, susceptible, exposed, infectious, peak = rng.uniform(0.25, most_contacts), 49_980, 0, 20, 0
    for _ in range(180):
        infected = rng.binomial(susceptible, -np.expm1(-contacts * infectious / 50_000))
        onset, recovered = rng.binomial(exposed, 0.25), rng.binomial(infectious, 0.2)
        susceptible -= infected
        exposed += infected - onset
        infectious += onset - recovered
        peak = max(peak, infectious)
    return 50_000 - susceptible, peak


def epidemic(k: float) -> Case:
    """A chain-binomial SEIR model of a town."""
    variables = {
        "contacts": f"uniform(0.25, {0.5 * k})",
        "infected": "binom(previous(susceptible, 49980), 1 - exp(-contacts * previous(infectious, 20) / 50000))",
        "onset": "binom(previous(exposed, 0), 0.25)",
        "recovered": "binom(previous(infectious, 20), 0.2)",
        "susceptible": "previous(susceptible, 49980) - infected",
        "exposed": "previous(exposed, 0) + infected - onset",
        "infectious": "previous(infectious, 20) + onset - recovered",
        "cases": "50000 - last(susceptible)",
        "peak": "max(infectious)",
    }
    request = ask(variables, ["cases", "peak"], {"overrun": "P(peak > 4000)"}, axes={"day": span(180)})
    return Case(request, _epidemic_arrays, _epidemic_trial, (0.5 * k,), lambda _, peak: [np.mean(peak > 4000)])


def _barrier_arrays(lib: Library, vol_of_vol: float) -> Any:
    xp = lib.xp

    def day(state: Any, _: Any) -> Any:
        variance, log_price, highest = state
        shock, root = lib.standard_normal(), xp.sqrt(variance / 252)
        log_price = log_price + (0.03 - variance / 2) / 252 + root * shock
        move = vol_of_vol * root * (-0.7 * shock + lib.normal(0, 0.51**0.5))
        return xp.maximum(variance + 2 * (0.04 - variance) / 252 + move, 0), log_price, xp.maximum(highest, log_price)

    _, log_price, highest = lib.fold(day, (lib.full(0.04), lib.full(0), lib.full(0)), np.arange(252))
    return xp.where(highest < np.log(1.4), np.exp(-0.03) * xp.maximum(100 * xp.exp(log_price) - 100, 0), 0)


@njit
def _barrier_trial(rng, vol_of_vol):
    variance, log_price = 0.04, 0.0
    for _ in range(252):
        shock, root = rng.standard_normal(), np.sqrt(variance / 252)
        log_price += (0.03 - variance / 2) / 252 + root * shock
        if log_price >= np.log(1.4):
            return 0.0
        move = vol_of_vol * root * (-0.7 * shock + 0.51**0.5 * rng.standard_normal())
        variance = max(variance + 2 * (0.04 - variance) / 252 + move, 0)
    return np.exp(-0.03) * max(100 * np.exp(log_price) - 100, 0)


def barrier_option(k: float) -> Case:
    """An up-and-out call under Heston's stochastic volatility."""
    variables = {
        "dt": "1 / 252",
        "vol_of_vol": 0.3 * k,
        "shock": "normal(0, 1, over=day)",
        "vol_shock": "-0.7 * shock + sqrt(1 - 0.7^2) * normal(0, 1, over=day)",
        "v": "previous(next_v, 0.04)",
        "next_v": "max(v + 2 * (0.04 - v) * dt + vol_of_vol * sqrt(v * dt) * vol_shock, 0)",
        "price": "previous(price, 100) * exp((0.03 - v / 2) * dt + sqrt(v * dt) * shock)",
        "payoff": "if(max(price) < 140, exp(-0.03) * max(last(price) - 100, 0), 0)",
    }
    return Case(ask(variables, ["payoff"], axes={"day": span(252)}), _barrier_arrays, _barrier_trial, (0.3 * k,))
