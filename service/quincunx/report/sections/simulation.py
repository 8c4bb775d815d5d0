"""The report of a simulation: answers first, then each output, then the model behind them."""

from collections.abc import Iterator
from dataclasses import replace

from quincunx.presentation.elements import Elements, is_array
from quincunx.presentation.figures import (
    answer_texts,
    answers_without_axes,
    array_answers,
    headline_percentiles,
    scalars,
    shown_answer,
    shown_percentile,
)
from quincunx.presentation.rounding import shown
from quincunx.presentation.tables import simulation as tables
from quincunx.presentation.tables.correlations import alike_groups, correlation_table
from quincunx.presentation.tables.table import Table
from quincunx.report.charts import influences, outputs, pairs, tails
from quincunx.report.run import FinishedSimulation, varies
from quincunx.report.sections import analyses, arrays, model
from quincunx.report.sections.blocks import Block, Card, Cards, Grid, Report, Section, estimate_card, figure
from quincunx.report.thresholds import threshold_note
from quincunx.schemas.results import Answer, Summary, VectorSummary

_MOST_CARDS = 12
"""More answers than this go in a table."""
_MOST_SECTIONS, _IN_DEPTH = 8, 3
"""How many outputs get a section, and how many of those also get a tornado and all their statistics."""
_MOST_GROUPS = 3
_MOST_ARRAY_QUERIES, _MOST_JOINT_CHARTS = 8, 2


def report(run: FinishedSimulation) -> Report:
    result, given = run.result, run.request.model.given
    names = list(run.outputs)
    sections = [
        _answers(run),
        *(arrays.query_section(run, array) for array in array_answers(result.queries)[:_MOST_ARRAY_QUERIES]),
        analyses.decision(run),
        analyses.optimum(run),
        _overview(run),
        *(_output(run, name, k < _IN_DEPTH) for k, name in enumerate(names[:_MOST_SECTIONS])),
        _together(run),
        analyses.scenarios(run),
        analyses.sensitivity(run),
        _correlations(run),
        model.section(run),
    ]
    lead = tables.trials_text(result)
    if given:
        lead += f" Everything here is given that {' and '.join(given)}."
    facts = {"Trials": f"{result.samples:,}", "Sampler": result.sampler, "Seed": str(result.seed)}
    names = [name for name in names if varies(result.outputs[name])] or names
    title = ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)
    return Report(f"Simulation of {title}" if names else "Simulation", lead, [s for s in sections if s], facts)


def _answers(run: FinishedSimulation) -> Section | None:
    if not run.result.queries:
        return None
    queries = answers_without_axes(run.result.queries)
    block: Block | None
    if len(queries) <= _MOST_CARDS:
        texts = answer_texts(run.result.queries, run.request.queries)
        block = Cards([_card(run, name, answer, texts[name]) for name, answer in queries.items()]) if queries else None
    else:
        block = tables.queries_table(run.result, run.request.queries)
    lead = "Each 95% interval covers the error of sampling alone, not any error in the model or its inputs."
    if (count := sum(map(is_array, run.result.queries.values()))) > _MOST_ARRAY_QUERIES:
        lead += f" The first {_MOST_ARRAY_QUERIES} of {count:,} queries over arrays follow."
    return Section("Answers", [block], lead)


def _card(run: FinishedSimulation, name: str, found: Answer, query: str) -> Card:
    answer, notes = shown_answer(found, query), tables.answer_notes(run.result, name, found, query)
    notes = [*filter(None, [threshold_note(run, name)]), *notes]
    return estimate_card(name, answer, run.query_unit(query), notes, query)


def _overview(run: FinishedSimulation) -> Section | None:
    """The outputs in one table. An array that has a section of its own is left to that."""
    found = run.outputs
    listed = {name: x for k, (name, x) in enumerate(found.items()) if k >= _MOST_SECTIONS or not is_array(x)}
    if len(listed) <= _IN_DEPTH and len(found) <= _MOST_SECTIONS:
        return None
    table = tables.outputs_table([(run.titled(name), summary) for name, summary in scalars(listed).items()])
    return Section("Outputs", [table], f"The first {_MOST_SECTIONS} are charted below." * (len(found) > _MOST_SECTIONS))


def _output(run: FinishedSimulation, name: str, in_depth: bool) -> Section:
    output = run.result.outputs[name]
    if isinstance(output, VectorSummary):
        blocks = arrays.output_blocks(run, Elements.of(name, output))
    else:
        blocks = _scalar(run, name, output, in_depth)
    return Section(run.titled(name), list(blocks), run.label(name, "description"))


def _scalar(run: FinishedSimulation, name: str, summary: Summary, in_depth: bool) -> Iterator[Block | None]:
    unit, keys = run.label(name, "unit"), headline_percentiles(summary)
    if summary.min == summary.max:
        yield Cards([Card("In every trial", tables.constant_text(summary), unit)])
        return
    cards = [estimate_card("Mean", shown(summary.mean), unit)]
    for key in keys:
        title = "Median" if key == "50" else f"P{key}"
        cards.append(estimate_card(title, shown_percentile(summary, key), unit))
    yield Cards(cards)
    charts = [figure(outputs.histogram, run, name), figure(outputs.cdf, run, name)]
    if in_depth and any(driver.input != name for driver in summary.drivers):
        charts += [figure(influences.tornado, run, name), figure(pairs.scatter, run, name)]
    yield Grid(charts)
    if summary.density:
        yield f"The exact density at t is {summary.density.expression}"
    if in_depth:
        tail = figure(tails.exceedance, run, name) if tails.has_long_tail(summary) else None
        beside = [tail, figure(outputs.convergence, run, name), tables.frequencies_table(summary)]
        yield Grid([_statistics(summary), Grid(beside)])


def _statistics(summary: Summary) -> Table:
    definitions = [
        f"P{key} is the value that parts the lowest {key}% of trials from the rest."
        for key in headline_percentiles(summary)[:1]
    ]
    return replace(tables.summary_table(summary), notes=[*definitions, tables.range_text(summary)])


def _together(run: FinishedSimulation) -> Section | None:
    """The first output that is a continuous number, against the next ones."""
    first, *others = [
        name for name, x in run.result.outputs.items() if isinstance(x, Summary) and x.min < x.max and not x.frequencies
    ] or [""]
    charts = [figure(pairs.joint_of, run, (other, first)) for other in others[:_MOST_JOINT_CHARTS]]
    return Section("Outputs together", [Grid(charts)]) if any(charts) else None


def _correlations(run: FinishedSimulation) -> Section | None:
    if not (groups := alike_groups(run.result.correlations)):
        return None
    blocks = [
        Grid([figure(pairs.pairs, run, alike[0].variables[0]), correlation_table(*alike)])
        for alike in groups[:_MOST_GROUPS]
    ]
    return Section(
        "Correlations", blocks, f"The first {_MOST_GROUPS} of {len(groups):,} groups." * (len(groups) > _MOST_GROUPS)
    )
