"""Models that arrive as workbooks. The import is not timed."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xlsxwriter
from benchmarks.models.array_libraries import Library
from benchmarks.models.case import RNG, Case, lognormal_from_moments, three_points
from numba import njit


def _workbook(**sheets: Iterable[Sequence[Any]]) -> bytes:
    """An XLSX file with these rows in each sheet. Its formulas have no saved values."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "use_future_functions": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    if str(cell).startswith("="):
                        sheet.write_formula(row, column, cell, value="")
                    else:
                        sheet.write(row, column, cell)
    return content.getvalue()


def _plan_arrays(lib: Library, price: float) -> Any:
    xp, churn, growth = lib.xp, lib.beta(6.0, 194.0), lib.normal(0.01, 0.004)

    def step(state: Any, month: Any) -> Any:
        leads, customers, losses, value = state
        leads = leads * (1 + growth)
        customers = customers * (1 - churn) + xp.maximum(leads * lib.normal(1, 0.2), 0)
        profit = customers * price * (1 - lib.uniform(0.25, 0.35)) - 40_000 * 1.003**month - 150 * leads
        tax = 0.25 * xp.maximum(profit - losses, 0)
        return leads, customers, xp.maximum(losses - profit, 0), value + (profit - tax) / 1.01**month

    return lib.fold(step, (lib.full(100), lib.full(500), lib.full(0), lib.full(-500_000)), np.arange(1, 121))[3]


@njit
def _plan_trial(rng, price):
    churn, growth = rng.beta(6.0, 194.0), rng.normal(0.01, 0.004)
    leads, customers, losses, value, overheads, discount = 100.0, 500.0, 0.0, -500_000.0, 40_000.0, 1.0
    for _ in range(120):
        leads, overheads, discount = leads * (1 + growth), overheads * 1.003, discount / 1.01
        customers = customers * (1 - churn) + max(leads * rng.normal(1, 0.2), 0)
        profit = customers * price * (1 - rng.uniform(0.25, 0.35)) - overheads - 150 * leads
        value += (profit - 0.25 * max(profit - losses, 0)) * discount
        losses = max(losses - profit, 0)
    return value


_PLAN_COLUMNS = {
    "Month": "=A{up}+1",
    "Leads": "=B{up}*(1+Inputs!$B$3)",
    "Won": "=MAX(B{r}*NORM.INV(RAND(),1,0.2),0)",
    "Customers": "=D{up}*(1-Inputs!$B$2)+C{r}",
    "Revenue": "=D{r}*Inputs!$B$1",
    "Cost of sales": "=E{r}*(0.25+0.1*RAND())",
    "Overheads": "=40000*1.003^A{r}+150*B{r}",
    "Profit": "=E{r}-F{r}-G{r}",
    "Losses carried": "=MAX(I{up}-H{r},0)",
    "Tax": "=IF(H{r}>I{up},0.25*(H{r}-I{up}),0)",
    "Cash flow": "=H{r}-J{r}",
}


def business_plan(k: float) -> Case:
    """Ten years of a subscription business by month, written with `RAND()`. Losses are carried forward for tax."""
    inputs = [
        ["Price", 50 * k],
        ["Churn", "=BETA.INV(RAND(),6,194)"],
        ["Growth", "=NORM.INV(RAND(),0.01,0.004)"],
        ["Value", "=NPV(0.01,Plan!K3:K122)-500000"],
    ]
    months = [[text.format(r=r, up=r - 1) for text in _PLAN_COLUMNS.values()] for r in range(3, 123)]
    plan = [list(_PLAN_COLUMNS), [0, 100, 0, 500, 0, 0, 0, 0, 0], *months]
    return Case(
        {"outputs": ["value"]}, _plan_arrays, _plan_trial, (50 * k,), workbook=_workbook(Inputs=inputs, Plan=plan)
    )


def _tender_arrays(lib: Library, lines: Any, risks: Any) -> Any:
    def risk(chance: Any, mu: Any, sigma: Any) -> Any:
        return lib.only_where(lib.random() < chance, lambda size: lib.lognormal(mu, sigma, size=size))

    base = lib.total(lambda low, likely, high, markup: markup * lib.triangular(low, likely, high), *lines)
    return base * lib.normal(1.04, 0.02) + lib.total(risk, *risks)


@njit
def _tender_trial(rng, lines, risks):
    (low, likely, high, markup), (chance, mu, sigma), total = lines, risks, 0.0
    for row in range(low.size):
        total += markup[row] * rng.triangular(low[row], likely[row], high[row])
    total *= rng.normal(1.04, 0.02)
    for row in range(chance.size):
        if rng.random() < chance[row]:
            total += rng.lognormal(mu[row], sigma[row])
    return total


def tender(k: float) -> Case:
    """An @RISK estimate of 400 lines and 100 risks, with `VLOOKUP` for markups and `SUMIF` for subtotals."""
    (low, likely, high), trade, markup = three_points(400), RNG.integers(10, size=400), RNG.uniform(1.05, 1.2, 10)
    chance, impact = RNG.uniform(0.02, 0.4, 100).round(2), (RNG.lognormal(5, 0.8, 100) * k).round()
    lines = [
        [f"Trade {j}", *points, f"=RiskTriang(B{r},C{r},D{r})", f"=E{r}*VLOOKUP(A{r},Trades!$A$1:$B$10,2,FALSE)"]
        for r, (j, *points) in enumerate(zip(trade, low, likely, high, strict=True), 1)
    ]
    risks = [
        [f"Risk {r}", *figures, f"=RiskBernoulli(B{r})*RiskLognorm(C{r},C{r}/2)"]
        for r, figures in enumerate(zip(chance, impact, strict=True), 1)
    ]
    trades = [[f"Trade {j}", markup[j], f"=SUMIF(Lines!$A$1:$A$400,A{j + 1},Lines!$F$1:$F$400)"] for j in range(10)]
    summary = [
        ["Escalation", "=RiskNormal(1.04,0.02)"],
        ["Total", '=RiskOutput("Total")+SUM(Trades!C1:C10)*B1+SUM(Risks!D1:D100)'],
    ]
    data = (low, likely, high, markup[trade]), (chance, *lognormal_from_moments(impact, impact / 2))
    content = _workbook(Summary=summary, Trades=trades, Lines=lines, Risks=risks)
    return Case({}, _tender_arrays, _tender_trial, data, workbook=content)
