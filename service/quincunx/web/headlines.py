"""The few things about a finished job that its page and the list of jobs need. They are found in a child process."""

import json
from typing import NamedTuple

from quincunx.presentation.figures import answer_texts, scalar_answers, scalars, shown_answer
from quincunx.presentation.notation import expression
from quincunx.presentation.rounding import shown
from quincunx.presentation.tables.analyses import optimum_headline
from quincunx.schemas.results import SimulationResult

_MOST_CHOICES = 500
_LONGEST_TEXT = 200


class Headline(NamedTuple):
    """A job's first answer."""

    question: str = ""
    answer: str = ""


def headline(kind: str, request: str, result: str) -> Headline:
    """The headline of a job that has succeeded. Its request and result are JSON text."""
    if kind == "fit" and (ranking := json.loads(result)["ranking"]):
        return Headline("Best fit", ranking[0])
    if kind != "simulation":
        return Headline()
    question, answer = _first_answer(SimulationResult.model_validate_json(result), json.loads(request)["queries"])
    return Headline(question[:_LONGEST_TEXT], answer[:_LONGEST_TEXT])


def _first_answer(result: SimulationResult, queries: dict[str, str]) -> Headline:
    if result.decision:
        return Headline("Best option", result.decision.best)
    if result.optimum:
        return Headline(*optimum_headline(result.optimum))
    texts = answer_texts(result.queries, queries)
    for name, answer in scalar_answers(result.queries).items():
        return Headline(texts[name] if name in queries else name, shown_answer(answer, texts[name]).value)
    for name, output in sorted(scalars(result.outputs).items(), key=lambda item: item[1].min == item[1].max):
        return Headline(f"Mean of {name}", f"{shown(output.mean).value} {output.unit or ''}".strip())
    return Headline()


def variables(request: str) -> dict[str, str]:
    """A simulation's variables, each with its formula, or with "" if that is too long to edit on one line."""
    written = list(json.loads(request)["model"].get("variables", {}).items())[:_MOST_CHOICES]
    texts = {name: " ".join(expression(node).split()) for name, node in written}
    is_one_line = {name for name, node in written if not (isinstance(node, dict) and "over" in node)}
    return {
        name: text if name in is_one_line and len(text) <= _LONGEST_TEXT and "…" not in text else ""
        for name, text in texts.items()
    }


def fitted(result: str) -> dict[str, str]:
    """A fit's families, best first, each with its expression."""
    fit = json.loads(result)
    return {family: fit["families"][family]["variable"] for family in fit["ranking"]}


def with_question(request: str, name: str, query: str) -> dict[str, str]:
    """A request's queries, with a new one put first. If `name` is empty, it gets one such as `question_1`."""
    queries = json.loads(request)["queries"]
    name = name or next(f"question_{k}" for k in range(1, len(queries) + 2) if f"question_{k}" not in queries)
    return {name: query} | {key: text for key, text in queries.items() if key != name}
