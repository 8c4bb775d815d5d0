"""The tables for the further analyses of a simulation: sensitivity, scenarios, the optimum and the decision."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice

from quincunx.presentation.figures import (
    answer_texts,
    ranked,
    scalar_answers,
    scalars,
    shown_answer,
    titled,
    variance_shares,
)
from quincunx.presentation.rounding import Shown, plain, shown
from quincunx.presentation.tables.table import INTERVAL, Column, Table, numbers
from quincunx.schemas.analyses import DecisionReport, Indices, Optimum
from quincunx.schemas.base import Estimate
from quincunx.schemas.results import Answer, Scenario, SimulationResult, Summary, VectorAnswer, VectorSummary

_MOST_COMPARISONS = 6
_NO_ESTIMATE = Estimate(value=None)


def sensitivity_table(output: str, indices: Indices) -> Table:
    """Each input's shares of the variance. The interval is that of the last kind of share, which ranks them."""
    kinds = variance_shares(indices)
    if indices.reason or not kinds:
        return Table(notes=[f"{output} has no indices. {indices.reason or ''}".strip()])
    ranking = list(kinds.values())[-1]

    def write_row(name: str) -> list[str]:
        shares = [shown(estimates[name], is_share=True) for estimates in kinds.values()]
        return [name, *(share.value for share in shares), shares[-1].interval]

    return Table([Column(f"Input to {output}"), *numbers(*kinds), INTERVAL], ranked(ranking), write_row)


def scenario_tables(result: SimulationResult, texts: Mapping[str, str]) -> list[Table]:
    """The comparisons of the first few queries and outputs."""
    tables = list(islice(_comparisons(result, texts), _MOST_COMPARISONS))
    if (count := len(scalar_answers(result.queries)) + len(result.outputs)) > _MOST_COMPARISONS:
        note = f"The first {_MOST_COMPARISONS} of {count:,} queries and outputs. The JSON result has them all."
        tables.append(Table(notes=[note]))
    return tables


def _comparisons(result: SimulationResult, texts: Mapping[str, str]) -> Iterator[Table]:
    """A table that compares the scenarios for each query, and then for each output's mean.

    Vectors come last. An output that is one is represented by its final element, which is where a path ends.
    """
    for is_vector in (False, True):
        queries = {name: x for name, x in result.queries.items() if isinstance(x, VectorAnswer) == is_vector}
        outputs = {name: x for name, x in result.outputs.items() if isinstance(x, VectorSummary) == is_vector}
        yield from _query_comparisons(queries, result.scenarios or {}, texts)
        yield from _mean_comparisons(outputs, result.scenarios or {})


def _query_comparisons(
    queries: Mapping[str, Answer | VectorAnswer], scenarios: Mapping[str, Scenario], texts: Mapping[str, str]
) -> Iterator[Table]:
    own = {title: scalar_answers(each.queries) for title, each in scenarios.items()}
    texts = answer_texts(queries, texts)
    for name, answer in scalar_answers(queries).items():
        answers = [
            (title, own[title].get(name, _NO_ESTIMATE), each.differences.get(name, _NO_ESTIMATE))
            for title, each in scenarios.items()
        ]
        yield _comparison(name, answer, answers, partial(shown_answer, query=texts[name]))


def _mean_comparisons(
    outputs: Mapping[str, Summary | VectorSummary], scenarios: Mapping[str, Scenario]
) -> Iterator[Table]:
    for output, found in outputs.items():
        for name, summary in [*scalars({output: found}).items()][-1:]:
            means = [
                (title, other.mean, each.mean_differences.get(name, _NO_ESTIMATE))
                for title, each in scenarios.items()
                if output in each.outputs and (other := scalars({output: each.outputs[output]}).get(name))
            ]
            yield _comparison(f"Mean of {titled(name, found.unit)}", summary.mean, means, shown)


def _comparison(
    figure: str, base: Estimate, scenarios: list[tuple[str, Estimate, Estimate]], show: Callable[[Estimate], Shown]
) -> Table:
    """`scenarios` has each one's name, its estimate, and its change from the base."""

    def write_row(item: tuple[str, Estimate, Estimate | None]) -> list[str]:
        title, estimate, change = item
        return [title, *show(estimate), *(show(change) if change else ("", ""))]

    columns = [Column(figure), *numbers("Estimate"), INTERVAL, *numbers("Change"), INTERVAL]
    return Table(columns, [("Base", base, None), *scenarios], write_row)


def optimum_values(optimum: Optimum) -> dict[str, str]:
    """The best value of each variable that was searched."""
    return {name: plain(value, 4) for name, value in optimum.variables.items()}


def optimum_headline(optimum: Optimum) -> tuple[str, str]:
    """What was sought, and the values that were found."""
    values = ", ".join(f"{name} = {value}" for name, value in optimum_values(optimum).items())
    if optimum.feasible is False:
        return f"No feasible way to {optimum.goal} {optimum.query} was found. The nearest point", values
    return f"To {optimum.goal} {optimum.query}", values


def optimum_table(optimum: Optimum, texts: Mapping[str, str]) -> Table:
    query = texts.get(optimum.query, optimum.query)
    place = "At the nearest point" if optimum.feasible is False else "At the optimum"
    estimates = {place: optimum.objective, "As written": optimum.baseline, "Difference": optimum.improvement}
    rows = [[title, *shown_answer(estimate, query)] for title, estimate in estimates.items()]
    return Table([Column(""), *numbers("Estimate"), INTERVAL], rows)


NOT_FEASIBLE = "No point was found that meets the constraints. These values come nearest, and are not a solution."


def constraints_table(optimum: Optimum) -> Table:
    found = optimum.constraints or []
    rows = [[each.constraint, *shown_answer(each, each.query), each.status] for each in found]
    notes = ["Borderline: sampling error leaves it in doubt."] * any(each.status == "borderline" for each in found)
    return Table([Column("Constraint", "code"), *numbers("Estimate"), INTERVAL, Column("Status")], rows, notes=notes)


def options_table(decision: DecisionReport) -> Table:
    def write_row(name: str) -> list[str]:
        option = decision.options[name]
        return [name, *shown(option.mean), *shown(option.regret), shown(option.probability_best, is_share=True).value]

    columns = [Column("Option"), *numbers("Mean"), INTERVAL, *numbers("Regret"), INTERVAL, *numbers("Chance best")]
    return Table(columns, list(decision.options), write_row, notes=["Regret is how far a mean is behind the best one."])


def information_table(decision: DecisionReport) -> Table:
    """What it is worth to learn every input before choosing, or just one."""
    gains = [("Everything", decision.evpi), *((name, decision.evppi[name]) for name in ranked(decision.evppi))]
    columns = [Column("Learnt first"), *numbers("Gain"), INTERVAL]
    return Table(columns, gains, lambda item: [item[0], *shown(item[1])])
