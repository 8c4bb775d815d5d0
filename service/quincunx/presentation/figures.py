"""Finds the figures in a result, and says how each kind is written. Tables, cards and charts all go through here."""

from collections.abc import Iterable, Mapping

from quincunx.presentation.elements import Elements, is_array
from quincunx.presentation.rounding import Shown, shown
from quincunx.schemas.analyses import Indices
from quincunx.schemas.base import Estimate
from quincunx.schemas.results import Answer, Summary, VectorAnswer, VectorSummary


def scalars(outputs: Mapping[str, Summary | VectorSummary]) -> dict[str, Summary]:
    """The scalar outputs, then the elements of vectors and arrays, named as `v[2]` and `x[2030, trade]`."""
    ordered = sorted(outputs.items(), key=lambda item: isinstance(item[1], VectorSummary))
    return {name: summary for item in ordered for name, summary in Elements.of(*item).named().items()}


def scalar_answers(queries: Mapping[str, Answer | VectorAnswer]) -> dict[str, Answer]:
    """The answer to each query, with a vector's elements named as `q[2]` and an array's as `q[2030, trade]`."""
    answers: dict[str, Answer] = {}
    for name, found in queries.items():
        answers |= {name: found} if isinstance(found, Answer) else Elements.of(name, found).named()
    return answers


def answers_without_axes(queries: Mapping[str, Answer | VectorAnswer]) -> dict[str, Answer]:
    """The answers that are listed together. A query over an array gets a table of its own."""
    return scalar_answers({name: found for name, found in queries.items() if not is_array(found)})


def array_answers(queries: Mapping[str, Answer | VectorAnswer]) -> list[Elements[Answer]]:
    return [Elements.of(name, found) for name, found in queries.items() if is_array(found)]


def answer_texts(queries: Mapping[str, Answer | VectorAnswer], texts: Mapping[str, str]) -> dict[str, str]:
    """For each name from `scalar_answers`, its query as it was written. `texts` is the request's `queries`."""
    return {key: texts[name] for name, answer in queries.items() for key in scalar_answers({name: answer})}


def is_probability(query: str) -> bool:
    from quincunx.language.queries.facts import query_facts  # It loads the parser, which most commands do not need.

    return query_facts(query).is_probability


def shown_answer(estimate: Estimate, query: str) -> Shown:
    """The answer to a query, or a difference of two. A probability is shown as a percentage."""
    return shown(estimate, is_share=is_probability(query))


def shown_percentile(summary: Summary, key: str) -> Shown:
    return shown(summary.percentiles[key], is_attained=summary.frequencies is not None)


def headline_percentiles(summary: Summary) -> list[str]:
    """Up to three percentiles to point out, rising: P10, P50 and P90 if they were asked for."""
    return nearest_percentiles(summary.percentiles, (10, 50, 90))


def nearest_percentiles(available: Iterable[str], levels: Iterable[float]) -> list[str]:
    """The available percentile that is nearest to each level, rising and without repeats."""
    keys = sorted(available, key=float)
    nearest = {min(keys, key=lambda key: abs(float(key) - level)) for level in levels} if keys else set()
    return sorted(nearest, key=float)


def titled(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def variance_shares(indices: Indices) -> dict[str, dict[str, Estimate]]:
    """The kinds of index that were asked for, by heading. Inputs are ranked by the last."""
    kinds = {"Alone": indices.first_order, "With interactions": indices.total, "Shapley effect": indices.shapley}
    return {kind: estimates for kind, estimates in kinds.items() if estimates}


def ranked(estimates: Mapping[str, Estimate]) -> list[str]:
    """The names of those that have a value, largest first."""
    values = {name: found.value for name, found in estimates.items() if found.value is not None}
    return sorted(values, key=lambda name: -values[name])
