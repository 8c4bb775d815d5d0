"""Loans, policies, stock and losses: tables of events and counts, with queries that compose."""

from typing import Any

import numpy as np
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import RNG, Case, ask, columns, lognormal_from_deciles, upper_tail_mean
from numba import njit
from scipy import special


def _loans_arrays(lib: Library, *data: Any) -> Any:
    economy = 0.2**0.5 * lib.standard_normal()

    def loan(threshold: Any, exposure: Any) -> Any:
        defaults = economy + lib.normal(0, 0.8**0.5) < threshold
        return lib.only_where(defaults, lambda size: exposure * lib.beta(2.0, 3.0, size=size))

    return lib.total(loan, *data)


@njit
def _loans_trial(rng, threshold, exposure):
    economy, loss = 0.2**0.5 * rng.standard_normal(), 0.0
    for row in range(threshold.size):
        if economy + 0.8**0.5 * rng.standard_normal() < threshold[row]:
            loss += exposure[row] * rng.beta(2.0, 3.0)
    return loss


def loan_book(k: float) -> Case:
    """Vasicek's one-factor model of defaults, with a random loss given default."""
    chance = RNG.choice([0.001, 0.003, 0.01, 0.03, 0.08], 2000) * k
    exposure = RNG.lognormal(5, 1, 2000).round()
    variables = {
        "economy": "normal(0, 1)",
        "assets": "sqrt(0.2) * economy + sqrt(0.8) * normal(0, 1, over=loans)",
        "defaults": "assets < ppf(normal(0, 1), loans.pd)",
        "loss": "sum(defaults * loans.exposure * beta(a=2, b=3, over=loans))",
    }
    queries = {"capital": "quantile(loss, 0.99) - E(loss)", "shortfall": "cvar(loss, 0.975)"}
    return Case(
        ask(variables, ["loss"], queries, tables={"loans": columns(pd=chance, exposure=exposure)}),
        _loans_arrays,
        _loans_trial,
        (special.ndtri(chance), exposure),
        lambda loss: [np.quantile(loss, 0.99) - loss.mean(), upper_tail_mean(loss, 0.025)],
    )


def _parts_arrays(lib: Library, *data: Any) -> Any:
    def part(rate: Any, stock: Any, penalty: Any) -> Any:
        return penalty * lib.xp.maximum(lib.poisson(rate) - stock, 0)

    return lib.total(part, *data)


@njit
def _parts_trial(rng, rate, stock, penalty):
    total = 0.0
    for row in range(rate.size):
        total += penalty[row] * max(rng.poisson(rate[row]) - stock[row], 0)
    return total


def parts_store(k: float) -> Case:
    """The cost of running out, where each part has a Poisson demand. Most move slowly, and a few fast."""
    rate, penalty = (RNG.lognormal(0.5, 1.2, 3000) * k).round(3), RNG.lognormal(3, 1, 3000).round(2)
    stock = np.ceil(rate + np.sqrt(rate))
    variables = {"demand": "poisson(parts.rate)", "shortage": "sum(parts.penalty * max(demand - parts.stock, 0))"}
    request = ask(variables, ["shortage"], tables={"parts": columns(rate=rate, stock=stock, penalty=penalty)})
    return Case(request, _parts_arrays, _parts_trial, (rate, stock, penalty))


def _lives_arrays(lib: Library, *data: Any) -> Any:
    year = lib.lognormal(0, 0.1)
    return lib.total(lambda lives, mortality, benefit: benefit * lib.binomial(lives, mortality * year), *data)


@njit
def _lives_trial(rng, lives, mortality, benefit):
    year, claims = rng.lognormal(0, 0.1), 0.0
    for row in range(lives.size):
        claims += benefit[row] * rng.binomial(lives[row], mortality[row] * year)
    return claims


def life_cover(k: float) -> Case:
    """Deaths in each group of policies are binomial, and a bad year raises every group's chance."""
    lives, benefit = RNG.integers(20, 800, 1000), RNG.choice([50.0, 100, 250, 500], 1000)
    mortality = (5e-4 * k * np.exp(0.085 * RNG.uniform(0, 45, 1000))).round(6)
    variables = {
        "year": "lognormal(mu=0, sigma=0.1)",
        "deaths": "binom(groups.lives, groups.mortality * year)",
        "claims": "sum(deaths * groups.benefit)",
    }
    tables = {"groups": columns(lives=lives, mortality=mortality, benefit=benefit)}
    return Case(
        ask(variables, ["claims"], {"stop_loss": "E(max(claims - 1.1 * E(claims), 0))"}, tables=tables),
        _lives_arrays,
        _lives_trial,
        (lives, mortality, benefit),
        lambda claims: [np.maximum(claims - 1.1 * claims.mean(), 0).mean()],
    )


UNITS = 8


def _losses_arrays(lib: Library, *data: Any) -> Any:
    def add(losses: Any, unit: Any, rate: Any, mu: Any, sigma: Any) -> Any:
        def kept(size: int) -> Any:
            loss = lib.lognormal(mu, sigma, size=size)
            return loss - lib.xp.clip(loss - 250, 0, 5000)

        return lib.put(losses, unit, losses[unit] + lib.sum_of(lib.poisson(rate), kept))

    by_unit = lib.fold(add, lib.xp.zeros((UNITS, lib.n)), *data)
    return lib.xp.vstack([by_unit.sum(axis=0), by_unit])


@njit
def _losses_trial(rng, unit, rate, mu, sigma):
    losses = np.zeros(1 + UNITS)
    for row in range(unit.size):
        for _ in range(rng.poisson(rate[row])):
            loss = rng.lognormal(mu[row], sigma[row])
            losses[1 + unit[row]] += loss - min(max(loss - 250, 0), 5000)
    losses[0] = losses.sum()
    return losses


def _capital(total: np.ndarray, *by_unit: np.ndarray) -> list[float]:
    bad, worst = np.quantile(total, [0.95, 0.99])
    bad_years = np.flatnonzero(total > bad)
    return [worst - total.mean(), *(unit[bad_years].mean() for unit in by_unit)]


def loss_events(k: float) -> Case:
    """Random numbers of insured losses, and each business unit's part in the bad years."""
    unit, rate = np.sort(RNG.integers(UNITS, size=200)), (RNG.lognormal(-1, 1, 200) * k).round(3)
    p10 = RNG.uniform(5, 40, 200).round()
    p90 = (p10 * RNG.uniform(3, 12, 200)).round()
    variables = {
        "loss": "sum_of(poisson(events.rate), kept(lognormal(p10=events.p10, p90=events.p90)))",
        "by_unit": "sum(loss, by=events.unit)",
        "total": "sum(loss)",
    }
    queries = {
        "capital": "quantile(total, 0.99) - E(total)",
        "in_bad_years": "E(by_unit | total > quantile(total, 0.95))",
    }
    tables = {"events": columns(unit=[f"unit {j}" for j in unit], rate=rate, p10=p10, p90=p90)}
    request = ask(variables, ["total"], queries, tables=tables, functions={"kept(x)": "x - clip(x - 250, 0, 5000)"})
    data = unit, rate, *lognormal_from_deciles(p10, p90)
    return Case(request, _losses_arrays, _losses_trial, data, _capital, outputs=1, width=UNITS)
