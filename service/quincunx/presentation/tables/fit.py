"""The tables and sentences for a fit."""

from dataclasses import replace

from quincunx.presentation.rounding import plain, shown
from quincunx.presentation.tables.simulation import statistics_table
from quincunx.presentation.tables.table import INTERVAL, Column, Table, numbers
from quincunx.schemas.fit import DataSummary, FamilyFit, FitResult

REJECTED_BELOW = 0.05
"""The p-value below which the data speaks against a family."""


def count_text(fit: FitResult) -> str:
    censored = sum(fit.data.censored.model_dump().values()) if fit.data.censored else 0
    text = f"{fit.n:,} values" + (f" ({censored:,} censored)" if censored else "")
    return text + (f", and {fit.missing:,} missing" if fit.missing else "")


def curve_name(data: DataSummary) -> str | None:
    """The name of the estimate of censored data's own distribution."""
    if not (censored := data.censored):
        return None
    return "Turnbull" if censored.interval or (censored.left and censored.right) else "Kaplan-Meier"


def truncation_notes(data: DataSummary) -> list[str]:
    limits = [f"{side} {plain(at, 9)}" for side, at in (("below", data.lower), ("above", data.upper)) if at is not None]
    if not limits:
        return []
    return [
        f"Values {' or '.join(limits)} were never recorded. The fitted variables include such values, while the "
        "charts and statistics of the data do not."
    ]


def data_table(fit: FitResult) -> Table:
    data = fit.data
    notes = [f"The values {'and bounds ' * bool(data.censored)}lie from {plain(data.min)} to {plain(data.max)}."]
    if name := curve_name(data):
        notes.append(f"Percentiles are from the {name} curve. What censoring hides is left blank.")
    table = statistics_table(data.mean, data.std, data.percentiles, is_discrete=False)
    return replace(table, notes=notes + truncation_notes(data))


def ranking_table(fit: FitResult, with_variables: bool) -> Table:
    """The families, best first. `with_variables` adds each one's expression, which needs a wide page."""

    def write_row(name: str) -> list[str]:
        family = fit.families[name]
        excess = family.ranking_aic - fit.families[fit.ranking[0]].ranking_aic
        tests = (plain(test.p_value, 2) for test in (family.ks, family.ad))
        return [name, f"{excess:,.1f}", *tests, family.variable if with_variables else ""]

    columns = [
        Column("Family"),
        *numbers("AIC above best", "KS p-value", "AD p-value"),
        Column("To paste into a model", "code"),
    ]
    note = f"Families within 2 of the best AIC fit about as well. A p-value below {REJECTED_BELOW} speaks against one."
    return Table(columns, fit.ranking, write_row, notes=[note])


def parameters_table(family: FamilyFit) -> Table:
    rows = [[name, *shown(estimate)] for name, estimate in family.intervals.items()]
    columns = [Column("Parameter"), *numbers("Estimate"), INTERVAL]
    notes = ["The intervals assume that the family is right."]
    if family.uncertain_variable:
        notes.append("To carry this uncertainty into a model, use the result's uncertain_variable.")
    return Table(columns, rows, notes=notes)


def skipped_table(fit: FitResult) -> Table:
    return Table([Column("Family"), Column("Reason")], list(fit.skipped.items()))
