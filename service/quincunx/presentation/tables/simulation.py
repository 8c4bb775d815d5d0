"""The tables and sentences for a simulation's outputs, queries and inputs."""

from collections.abc import Mapping, Sequence

from quincunx.presentation.figures import (
    answer_texts,
    answers_without_axes,
    headline_percentiles,
    shown_answer,
    shown_percentile,
)
from quincunx.presentation.rounding import percent, plain, shown
from quincunx.presentation.tables.table import INTERVAL, Column, Table, numbers
from quincunx.schemas.base import Estimate
from quincunx.schemas.results import Answer, Input, SimulationResult, Summary

MOST_FREQUENCIES = 12
"""A discrete output's values are listed if it has no more than this."""
_LONGEST_FORMULA = 80
_RARE = 0.01
"""A smaller probability is also given as "1 in n"."""


def trials_text(result: SimulationResult) -> str:
    text = f"{result.samples:,} trial{'s' * (result.samples != 1)} ({result.sampler})"
    if result.effective_samples:
        text += f", worth {plain(result.effective_samples, 3)} once conditioned"
    return text + "."


def statistics_table(mean: Estimate, std: Estimate, percentiles: Mapping[str, Estimate], is_discrete: bool) -> Table:
    """The statistics of one output, or of a fit's data."""
    rows = [["Mean", *shown(mean)], ["Standard deviation", *shown(std)]]
    rows += [[f"P{key}", *shown(found, is_attained=is_discrete)] for key, found in percentiles.items()]
    return Table([Column("Statistic"), *numbers("Estimate"), INTERVAL], rows)


def summary_table(summary: Summary) -> Table:
    return statistics_table(summary.mean, summary.std, summary.percentiles, summary.frequencies is not None)


def constant_text(summary: Summary) -> str:
    """The value of an output that is the same in every trial."""
    return plain(summary.min, 9)


def range_text(summary: Summary) -> str:
    low, high = summary.shortest_interval
    # An end far from 0 needs the digits that show the spread, unless a long tail dwarfs that spread.
    spread = high - low if high - low > summary.max / 100 - summary.min / 100 else 0
    start, end, least, most = (
        plain(x, 9) if summary.frequencies is not None else plain(x, 3, spread if abs(x) > spread else None)
        for x in (low, high, summary.min, summary.max)
    )
    return f"The shortest range that holds 95% of trials is {start} to {end}. All lay from {least} to {most}."


def frequencies_table(summary: Summary) -> Table | None:
    if not summary.frequencies or len(summary.frequencies) > MOST_FREQUENCIES:
        return None
    rows = [[plain(float(value), 9), percent(share)] for value, share in summary.frequencies.items()]
    return Table(numbers("Value", "Share of trials"), rows)


def outputs_table(outputs: Sequence[tuple[str, Summary]]) -> Table:
    """A row for each of several outputs, or for each element of a vector."""
    keys = headline_percentiles(outputs[0][1]) if outputs else []

    def write_row(output: tuple[str, Summary]) -> list[str]:
        name, summary = output
        percentiles = [shown_percentile(summary, key).value for key in keys]
        return [name, *shown(summary.mean), shown(summary.std).value, *percentiles]

    columns = [Column("Output"), *numbers("Mean"), INTERVAL, *numbers("Std", *(f"P{key}" for key in keys))]
    return Table(columns, outputs, write_row)


def queries_table(result: SimulationResult, texts: Mapping[str, str]) -> Table:
    """The queries that are not over arrays. `texts` has each query as it was written."""
    answers, texts = answers_without_axes(result.queries), answer_texts(result.queries, texts)

    def write_row(name: str) -> list[str]:
        answer = answers[name]
        return [name, texts[name], *shown_answer(answer, texts[name]), exact_value(answer, texts[name])]

    columns = [Column("Name"), Column("Query", "code"), *numbers("Answer"), INTERVAL, *numbers("Exact")]
    return Table(columns, list(answers), write_row)


def answer_notes(result: SimulationResult, name: str, answer: Answer, text: str) -> list[str]:
    """Sentences on how a query, written as `text`, was answered."""
    notes = []
    if answer.hits is not None and answer.value and answer.value < _RARE:
        notes.append(f"About 1 in {plain(1 / max(answer.value, 1e-300), 2)}.")
    if answer.hits == 0 and not answer.value:
        notes.append("It happened in no trial.")
    if exact := answer.exact:
        has_formula = exact.method != "quadrature" and not exact.rounded and len(exact.expression) <= _LONGEST_FORMULA
        source = f"from {exact.expression}" if has_formula else f"by the method {exact.method}"
        notes.append(f"Exact: {exact_value(answer, text)}, {source}.")
    elif answer.exact_reason:
        notes.append(f"No exact answer. {answer.exact_reason}")
    if (rare := (result.rare_events or {}).get(name)) and rare.method != "plain":
        notes.append(f"By {rare.method.replace('_', ' ')}, from {rare.evaluations:,} further evaluations.")
    if (precision := result.precision) and precision.query == name:
        notes.append(f"The precision asked for was {'met' if precision.met else 'not met'}.")
    return notes


def exact_value(answer: Answer, text: str) -> str:
    if not answer.exact:
        return ""
    value, error = answer.exact.value, answer.exact.error or 0
    return shown_answer(Estimate(value=value, ci=(value - error, value + error)), text).value


def input_figures(found: Input, percentiles: Sequence[str]) -> dict[str, str]:
    """The mean, std and percentiles that a distribution's parameters imply, by name."""
    figures = {"mean": found.mean, "std": found.std} | {f"P{key}": found.percentiles.get(key) for key in percentiles}
    # A figure gets the digits that show the spread around it. One far smaller than the spread keeps its own four.
    return {name: plain(x, 4, found.std if x and abs(x) > (found.std or 0) else None) for name, x in figures.items()}
