"""Chooses and orders the tables that a terminal or a notebook shows for a result."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from quincunx.presentation.display import Block, SmallHistogram
from quincunx.presentation.elements import Elements, is_array
from quincunx.presentation.figures import answer_texts, answers_without_axes, array_answers, scalars, titled
from quincunx.presentation.tables import analyses, arrays, batch, fit, simulation
from quincunx.presentation.tables.correlations import alike_groups, correlation_table
from quincunx.presentation.tables.table import Table
from quincunx.schemas.base import Result
from quincunx.schemas.batch import BatchResult
from quincunx.schemas.fit import FitResult
from quincunx.schemas.results import SimulationResult, Summary, VectorSummary

_OUTPUTS_IN_FULL = 4
"""More outputs than this share one table."""
_MOST_NOTES = 40
_MOST_DRIVERS, _LEAST_IMPORTANCE = 5, 0.005
_MOST_VARIABLES_TO_PASTE = 3


def simulation_blocks(result: SimulationResult, request: Mapping[str, Any]) -> list[Block]:
    texts = request["queries"]
    blocks = list(_outputs(result.outputs))
    blocks += [replace(correlation_table(*alike), title="Correlations") for alike in alike_groups(result.correlations)]
    for output, indices in islice((result.sensitivity or {}).items(), _OUTPUTS_IN_FULL):
        blocks.append(replace(analyses.sensitivity_table(output, indices), title=f"Shares of the variance of {output}"))
    if answers := answers_without_axes(result.queries):
        written = answer_texts(result.queries, texts)
        notes = (
            f"{name}: {' '.join(found)}"
            for name, answer in answers.items()
            if (found := simulation.answer_notes(result, name, answer, written[name]))
        )
        queries = simulation.queries_table(result, texts)
        blocks.append(replace(queries, title="Queries", notes=list(islice(notes, _MOST_NOTES))))
    for array in array_answers(result.queries):
        query = texts[array.name]
        blocks.append(replace(arrays.answers_table(array, query), title=f"{array.name}: {query}"))
    if result.scenarios:
        comparisons = analyses.scenario_tables(result, texts)
        blocks += [replace(table, title="" if k else "Scenarios") for k, table in enumerate(comparisons)]
    if optimum := result.optimum:
        title = ": ".join(analyses.optimum_headline(optimum))
        blocks.append(replace(analyses.optimum_table(optimum, texts), title=title))
        if optimum.constraints:
            blocks.append(analyses.constraints_table(optimum))
    if decision := result.decision:
        title = f"To {decision.goal} the mean, choose {decision.best}"
        blocks += [replace(analyses.options_table(decision), title=title), analyses.information_table(decision)]
    return [*blocks, _footer(result, f"{simulation.trials_text(result)} Seed {result.seed}.")]


def fit_blocks(result: FitResult) -> list[Block]:
    blocks: list[Block] = [
        SmallHistogram.of(result.data.histogram, replace(fit.data_table(result), title=fit.count_text(result)))
    ]
    if result.ranking:
        variables = [result.families[name].variable for name in result.ranking[:_MOST_VARIABLES_TO_PASTE]]
        blocks.append(replace(fit.ranking_table(result, with_variables=False), title="Families, best first"))
        blocks.append(Table(title="To paste into a model", notes=variables))
    if result.skipped:
        blocks.append(replace(fit.skipped_table(result), title="Not fitted"))
    return [*blocks, _footer(result, f"Seed {result.seed}.")]


def batch_blocks(result: BatchResult) -> list[Block]:
    return [*batch.batch_tables(result), _footer(result, f"{batch.size_text(result)} Seed {result.seed}.")]


def _footer(result: Result, text: str) -> Table:
    return Table(notes=[*(f"Warning: {notice.message}" for notice in result.warnings), text])


def _title(name: str, output: Summary | VectorSummary) -> str:
    return titled(name, output.unit) + (f": {output.description}" if output.description else "")


def _outputs(outputs: Mapping[str, Summary | VectorSummary]) -> Iterator[Block]:
    singles = {name: output for name, output in outputs.items() if isinstance(output, Summary)}
    vectors = {name: output for name, output in outputs.items() if name not in singles}
    if len(vectors) > _OUTPUTS_IN_FULL:
        yield replace(simulation.outputs_table(list(scalars(vectors).items())), title="Vectors")
    else:
        yield from (_vector(name, vector) for name, vector in vectors.items())
    if len(singles) > _OUTPUTS_IN_FULL:
        named = [(titled(name, summary.unit), summary) for name, summary in singles.items()]
        yield replace(simulation.outputs_table(named), title="Outputs")
    else:
        yield from (_summary(name, summary) for name, summary in singles.items())


def _vector(name: str, output: Summary | VectorSummary) -> Table:
    array = Elements.of(name, output)
    table = arrays.summaries_table(array) if is_array(output) else simulation.outputs_table([*array.named().items()])
    return replace(table, title=_title(name, output))


def _summary(name: str, output: Summary) -> Block:
    if output.min == output.max:
        return Table(title=_title(name, output), notes=[f"{simulation.constant_text(output)} in every trial."])
    if frequencies := simulation.frequencies_table(output):
        notes = ["Values: " + ", ".join(f"{value} in {share}" for value, share in frequencies.rows) + "."]
    else:
        notes = [simulation.range_text(output)]
    drivers = [driver for driver in output.drivers if driver.importance > _LEAST_IMPORTANCE]
    if any(driver.input != name for driver in drivers):
        listed = ", ".join(
            f"{'its own draws' if driver.input == name else driver.input} {driver.importance:.0%}"
            for driver in drivers[:_MOST_DRIVERS]
        )
        share = "has a part in" if drivers[0].ordered_by else "explains alone"
        notes.append(f"Variance that an input {share}: {listed}.")
    is_whole = bool(output.frequencies) and all(float(value).is_integer() for value in output.frequencies or ())
    table = replace(simulation.summary_table(output), title=_title(name, output), notes=notes)
    return SmallHistogram.of(output.histogram, table, is_whole)
