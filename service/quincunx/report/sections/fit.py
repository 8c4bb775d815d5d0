"""The report of a fit."""

from collections.abc import Mapping
from dataclasses import replace

from quincunx.presentation.tables import fit as tables
from quincunx.report.charts import fits
from quincunx.report.sections.blocks import Card, Cards, Grid, Report, Section, figure
from quincunx.schemas.fit import FitResult


def report(fit: FitResult) -> Report:
    sections = []
    if fit.ranking:
        sections += [_best(fit), Section("Ranking", [tables.ranking_table(fit, with_variables=True)])]
    sections.append(Section("The data", [Grid([tables.data_table(fit)])]))
    if fit.skipped:
        sections.append(Section("Not fitted", [tables.skipped_table(fit)]))
    facts = {"Resamples": f"{fit.resamples:,}", "Seed": str(fit.seed)}
    return Report("Distributions fitted to data", f"{tables.count_text(fit)}.", sections, facts)


def with_source(report: Report, source: Mapping[str, str]) -> Report:
    """The report with a title that names the column and the file of the data, as far as they are known."""
    where = " in ".join(filter(None, (source.get("column"), source.get("file"))))
    return replace(report, title=f"Distributions fitted to {where}") if where else report


def _best(fit: FitResult) -> Section:
    best = fit.families[fit.ranking[0]]
    p_values = [test.p_value for test in (best.ks, best.ad) if test.p_value is not None]
    is_rejected = min(p_values, default=1) < tables.REJECTED_BELOW
    verdict = "The data reject even this one." if is_rejected else "The data do not reject it."
    card = Card("Best by AIC", fit.ranking[0], notes=[verdict] if p_values else [], code=best.variable)
    charts = [figure(draw, fit) for draw in (fits.density, fits.cdf, fits.qq)]
    return Section("Best fit", [Cards([card]), Grid([*charts, tables.parameters_table(best)])])
