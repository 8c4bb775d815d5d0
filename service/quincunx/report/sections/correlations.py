"""The reports of the jobs on correlation alone: `nearest-correlation` and `correlate`."""

from itertools import combinations

from quincunx.presentation.rounding import plain
from quincunx.presentation.tables.correlations import correlation_table
from quincunx.presentation.tables.table import Table, numbers
from quincunx.report.charts.catalogue import CHARTS
from quincunx.report.sections.blocks import Block, Card, Cards, Grid, Report, Section, figure
from quincunx.schemas.correlation import CorrelateResult, NearestResult


def nearest(result: NearestResult) -> Report:
    size = len(result.matrix)
    distance = Card(
        "Distance from the matrix given", plain(result.distance, 4), notes=["The Frobenius norm of the change."]
    )
    entries = Table(
        numbers("Row", "Column", "Correlation"),
        list(combinations(range(size), 2)),
        lambda pair: [*map(str, pair), f"{result.matrix[pair[0]][pair[1]]:z.6f}"],
    )
    blocks: list[Block] = [Cards([distance]), Grid([figure(CHARTS["nearest-correlation"]["matrix"], result), entries])]
    return Report("Nearest correlation matrix", f"{size:,} by {size:,}.", [Section("Result", blocks)])


def correlate(result: CorrelateResult) -> Report:
    charts = Grid([figure(draw, result) for draw in CHARTS["correlate"].values()])
    lead = f"{len(result.columns):,} columns of {len(result.columns[result.variables[0]]):,} values."
    sections = [Section("Result", [charts, correlation_table(result)])]
    return Report("Correlated columns", lead, sections, {"Seed": str(result.seed)})
