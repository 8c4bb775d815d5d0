"""The sections for the further analyses of a simulation. Each is None if its analysis was not asked for."""

from itertools import islice

from quincunx.presentation.figures import answers_without_axes
from quincunx.presentation.notation import expression
from quincunx.presentation.rounding import Shown, shown
from quincunx.presentation.tables import analyses as tables
from quincunx.presentation.tables.table import Column, Table
from quincunx.report.charts import influences, outputs
from quincunx.report.run import FinishedSimulation
from quincunx.report.sections.blocks import Block, Card, Cards, Grid, Section, estimate_card, figure

_MOST_CHARTED, _MOST_TABLES = 2, 6


def decision(run: FinishedSimulation) -> Section | None:
    if not (found := run.result.decision):
        return None
    unit, best = run.label(found.best, "unit"), "highest" if found.goal == "maximize" else "lowest"
    cards = [
        Card("Best option", found.best, notes=[f"It has the {best} mean."]),
        estimate_card("Value of perfect information", shown(found.evpi), unit, ["No study is worth more than this."]),
    ]
    information = Grid([figure(influences.information, run), tables.information_table(found)])
    return Section("Decision", [Cards(cards), tables.options_table(found), information])


def optimum(run: FinishedSimulation) -> Section | None:
    if not (found := run.result.optimum):
        return None
    query = run.request.queries.get(found.query, found.query)
    unit = run.query_unit(query)
    word = "Nearest" if found.feasible is False else "Best"
    chosen = [Card(f"{word} {name}", x, run.label(name, "unit")) for name, x in tables.optimum_values(found).items()]
    rows = tables.optimum_table(found, run.request.queries).rows
    cards = [estimate_card(title, Shown(value, interval), unit) for title, value, interval in rows]
    lead = f"To {found.goal} {query}, {found.evaluations:,} points were tried. The estimates come from fresh draws."
    note = "The rest of this report is of the model as written, not at the optimum."
    constraints = [tables.constraints_table(found)] if found.constraints else []
    title, lead = (
        ("No feasible optimum", f"{tables.NOT_FEASIBLE} {lead}") if found.feasible is False else ("Optimum", lead)
    )
    return Section(title, [Cards(chosen), Cards(cards), *constraints, note], lead)


def scenarios(run: FinishedSimulation) -> Section | None:
    if not run.result.scenarios:
        return None

    def write_changes(name: str) -> list[str]:
        return [name, "; ".join(f"{key} = {expression(node)}" for key, node in run.request.scenarios[name].items())]

    changes = Table([Column("Scenario"), Column("What changes", "code")], list(run.request.scenarios), write_changes)
    singles = [name for name in run.scalars if name in run.result.outputs]
    charted = (singles or list(run.scalars))[:_MOST_CHARTED]
    compared = list(answers_without_axes(run.result.queries))[:_MOST_CHARTED] or charted
    overlays = Grid([figure(outputs.scenarios, run, name) for name in charted])
    differences = Grid([figure(influences.differences, run, name) for name in compared])
    charts = Grid([overlays, differences]) if charted else differences
    comparisons = tables.scenario_tables(run.result, run.request.queries)
    lead = "All ran on the same random numbers, so a change is often known more closely than either of its sides."
    return Section("Scenarios", [changes, charts, *comparisons], lead)


def sensitivity(run: FinishedSimulation) -> Section | None:
    if not (found := run.result.sensitivity):
        return None
    blocks: list[Block] = []
    for name, indices in islice(found.items(), _MOST_TABLES):
        shares = tables.sensitivity_table(name, indices)
        blocks.append(Grid([figure(influences.sensitivity, run, name), shares]) if shares.items else shares)
    lead = "The share of an output's variance that is due to each input."
    if len(found) > _MOST_TABLES:
        lead += f" The first {_MOST_TABLES} of {len(found):,} outputs."
    return Section("Sensitivity", blocks, lead)
