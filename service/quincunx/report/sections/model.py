"""The section that lists a simulation's model, so that a reader can check it."""

import re
from itertools import groupby, islice

from quincunx.presentation.figures import headline_percentiles
from quincunx.presentation.notation import expression
from quincunx.presentation.tables.declarations import axis_text, cells_table, table_text
from quincunx.presentation.tables.simulation import input_figures
from quincunx.presentation.tables.table import Column, Table, numbers
from quincunx.report.charts import graph
from quincunx.report.run import FinishedSimulation
from quincunx.report.sections.blocks import Section, figure
from quincunx.schemas.results import Input

_MOST_TABLES = 6
_MOST_INPUTS_OF_VARIABLE = 12
"""How many are listed of a variable that has more than twice as many, in a model whose tables show the rest."""


def section(run: FinishedSimulation) -> Section:
    model = run.document["model"]
    axes = [[name, axis_text(axis)] for name, axis in model.get("axes", {}).items()]
    axes += [[name, f"A table of {table_text(table)}"] for name, table in model.get("tables", {}).items()]
    functions = [[head, expression(body)] for head, body in model.get("functions", {}).items()]
    changes = [[key, expression(node)] for layer in model.get("changes", ()) for key, node in layer.items()]
    blocks = [
        Table([Column("Axis"), Column("Labels")], axes),
        Table([Column("Function"), Column("Definition", "code")], functions),
        _definitions(run),
        Table([Column("Then changed"), Column("To", "code")], changes),
        _distributions(run),
        *(cells_table(name, table) for name, table in islice(model.get("tables", {}).items(), _MOST_TABLES)),
    ]
    return Section("The model", [figure(graph.graph, run), *blocks])


def _definitions(run: FinishedSimulation) -> Table:
    variables = run.request.model.variables
    return Table(
        [Column("Variable"), Column("Definition", "code"), Column("Description")],
        list(variables),
        lambda name: [run.titled(name), expression(variables[name]), run.label(name, "description")],
    )


def _distributions(run: FinishedSimulation) -> Table:
    inputs = run.result.inputs
    keys = headline_percentiles(next(iter(run.scalars.values()))) if run.scalars else []

    def write_input(names: list[str]) -> list[str]:
        title = ", ".join(names[:2]) + ", …" * (len(names) > 2) if len(names) > 1 else run.titled(names[0])
        return [title, _distribution(inputs[names[0]]), *input_figures(inputs[names[0]], keys).values()]

    rows, notes = [], []
    for variable, names in groupby(inputs, lambda name: re.split("[#[]", name)[0]):
        # One row stands for all the consecutive draws of a variable that have the same distribution.
        alike = [list(same) for _, same in groupby(names, lambda name: inputs[name])]
        if run.document["model"].get("tables") and len(alike) > 2 * _MOST_INPUTS_OF_VARIABLE:
            notes.append(f"Of the {len(alike):,} in {variable}, the first {_MOST_INPUTS_OF_VARIABLE} are listed.")
            alike = alike[:_MOST_INPUTS_OF_VARIABLE]
        rows += alike
    columns = [Column("Input"), Column("Distribution", "code"), *numbers("Mean", "Std", *(f"P{key}" for key in keys))]
    note = "Each distribution as it was understood, with the exact figures that it implies"
    note += " before any condition." if run.request.model.given else "."
    return Table(columns, rows, write_input, notes=[note, *notes] if rows else [])


def _distribution(found: Input) -> str:
    """The family and its resolved parameters. A random one is written as an ellipsis."""
    params = ", ".join(
        f"{key}={'…' if value is None else f'{value:.6g}' if isinstance(value, float) else expression(value)}"
        for key, value in found.params.items()
    )
    return f"{found.dist}({params})"
