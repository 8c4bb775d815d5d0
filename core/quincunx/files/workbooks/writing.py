"""Writes translated cells as an ordinary simulation request."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from quincunx.files.workbooks.expressions import Text, distribution, number, written
from quincunx.files.workbooks.functions.risk import present, statistic
from quincunx.files.workbooks.naming import Names, identifier
from quincunx.files.workbooks.source.book import Workbook
from quincunx.files.workbooks.source.cells import Cell, address
from quincunx.files.workbooks.symbolic.distributions import is_uniform
from quincunx.files.workbooks.symbolic.terms import (
    ONE,
    RANDOM,
    STATISTIC,
    UNKNOWN,
    Term,
    behind,
    literal,
    negation,
)
from quincunx.files.workbooks.symbolic.values import Mixed, Scalar, Type
from quincunx.schemas.errors import ErrorDetail, RequestError
from quincunx.schemas.limits import Limits

_PERCENTILES = (5, 50, 95)
"""Those that are asked for of a cell that has no number in some trials."""
_MOST_WITH_PERCENTILES = 20
"""With more such cells none get them, as sorting the trials would take most of the run."""
_COMMON = frozenset({"add", "sub", "mul", "div", "pow"})
"""Most terms are these, and need no more than their arguments' texts."""
_RISK_CALL = re.compile(r"\bRisk\w+\(", re.IGNORECASE)
_INLINE = STATISTIC | UNKNOWN
"""No variable can hold a term with these flags."""


@dataclass
class Written:
    """A request, and what the importer tells the user about it."""

    request: dict[str, Any]
    cells: dict[str, str] = field(default_factory=dict)
    """For each output's address, its path in a simulation's result."""
    fixed: list[Cell] = field(default_factory=list)
    """The input cells that were written as plain numbers."""
    left_out: list[str] = field(default_factory=list)
    """The queries for the share of trials in which a cell has no number."""


@dataclass
class _Question:
    """A query that is asked about a cell. The first for each cell stands for the cell."""

    cell: Cell
    suffix: str
    term: Term


def write_request(
    book: Workbook, outputs: Mapping[Cell, Scalar], fixed: Iterable[Term], simulations: int, limits: Limits
) -> Written:
    """`fixed` are the terms whose values the translation relied on. `simulations` counts the scenarios."""
    summarised: dict[Cell, Term] = {}
    questions: list[_Question] = []
    as_risk = any(_RISK_CALL.search(formula.text) for formula in set(book.formulas.values()))
    for cell, value in outputs.items():
        asked = _questions(cell, value, as_risk)
        if isinstance(asked, Term):
            summarised[cell] = asked
        else:
            questions += asked
    if sum(each.suffix == "p50" for each in questions) > _MOST_WITH_PERCENTILES:
        questions = [each for each in questions if each.term.data != ("quantile", True) or not each.suffix]
    questions += _shares_left_out(questions)
    limits.require("max_outputs", len(summarised) + len(questions), "/outputs", "outputs (name fewer with output=)")
    return _Writer(book, limits, fixed).write(summarised, questions, simulations)


def _questions(cell: Cell, value: Scalar, as_risk: bool) -> Term | list[_Question]:
    """A number that is there in every trial is an output. Anything else is asked about in queries."""
    if isinstance(value, Mixed) and not {Type.NUMBER, Type.LOGICAL} & set(value.cases):
        return [_Question(cell, identifier(str(c)) or "empty", statistic("P", value.holds(c))) for c in value.cases]
    x, given = present(value, as_risk)
    if x.flags & STATISTIC:
        return [_Question(cell, "", x)]
    if given is ONE:
        return x
    levels = [_Question(cell, f"p{p}", statistic("quantile", x, literal(p / 100), given=given)) for p in _PERCENTILES]
    return [_Question(cell, "", statistic("E", x, given=given)), *levels]


def _shares_left_out(questions: Sequence[_Question]) -> list[_Question]:
    """A query for each cell whose statistics leave some trials out."""
    conditions: dict[Cell, Term] = {}
    for term in behind([each.term for each in questions], lambda term: term.args if term.flags & STATISTIC else ()):
        if term.op == "statistic" and term.data[1]:
            subject = next((t for t in behind(term.args[:1], _in_formula)[::-1] if t.op == "cell"), None)
            if subject:
                conditions.setdefault(subject.data.cell, term.args[-1])
    return [_Question(cell, "left_out", statistic("P", negation(given))) for cell, given in conditions.items()]


def _in_formula(term: Term) -> Sequence[Term]:
    return () if term.op == "cell" else term.args


class _Writer:
    """Each cell becomes a variable. So does any part of a formula that is used twice, such as ROUND's argument."""

    def __init__(self, book: Workbook, limits: Limits, fixed: Iterable[Term]) -> None:
        self.book, self.limits, self.names = book, limits, Names(book)
        self.plain = {term for term in behind(fixed) if term.op == "cell" and not term.data.part}
        """The cells that are written as numbers wherever they are used."""
        self.variables: dict[str, Any] = {}
        self.texts: dict[Term, Text] = {}
        self.cell_names: dict[Cell, str] = {}
        self.labels = 0
        self.whole: set[Term] = set()
        """The correlated draws that are all that their cell holds, and so take its name."""
        self.drawn: set[Term] = set()
        """The `ppf` terms that have a RAND() to themselves, and so are simply draws."""

    def write(self, summarised: dict[Cell, Term], questions: list[_Question], simulations: int) -> Written:
        owners = {term: cell for cell, term in summarised.items()} | {each.term: each.cell for each in questions}
        order = behind(owners, self._args) if self.plain else behind(owners)
        uses = Counter([arg for term in order if term not in self.plain for arg in term.args])
        if unneeded := self._find_draws(order, uses, owners):
            order = [term for term in order if term not in unneeded]
        for term in reversed(order):
            if term.op == "cell":
                owners[term] = term.data.cell
            for arg in term.args:
                if arg.op != "cell" and arg.op != "number":
                    owners[arg] = owners[term]
            # This term's text may be repeated, and a draw that is written twice would be two draws.
            if term.flags & _INLINE:
                uses.update(arg for arg in term.args if arg.flags & RANDOM and _has_draw(arg))
        self.cell_names = self.names.of_cells({*owners.values(), *summarised, *(each.cell for each in questions)})
        self.whole = {t.args[0] for t in order if t.op == "cell" and _is_correlated(t.args[0]) and uses[t.args[0]] == 1}
        for term in order:
            if term.op == "number":
                self.texts[term] = number(term.value)
            else:
                self.texts[term] = self._text(term, owners[term], uses[term] > 1)

        result = Written({"model": {"variables": self.variables}, "outputs": []})
        for cell, term in summarised.items():
            name = self.texts[term].text
            if term in self.plain or term.op != "cell" or term.data.cell != cell:
                name = self.cell_names[cell]
                name = self.names.unique(name) if name in self.variables else name
                self._define(name, self.texts[term], cell)
            result.request["outputs"].append(name)
            result.cells[address(cell)] = f"outputs.{name}"
        for question in questions:
            name = self.cell_names[question.cell]
            name = self.names.unique(f"{name}_{question.suffix}") if question.suffix else name
            result.request.setdefault("queries", {})[name] = self.texts[question.term].text
            if question.suffix == "left_out":
                result.left_out.append(name)
            else:
                result.cells.setdefault(address(question.cell), f"queries.{name}")
        if groups := self._correlations(order):
            result.request["model"]["correlations"] = groups
        for term in order:
            if term.op == "simulation" and simulations > 1:
                changes = ((f"simulation {k}", {self.texts[term].text: k}) for k in range(2, simulations + 1))
                result.request["scenarios"] = dict(changes)
        result.fixed = sorted(term.data.cell for term in self.plain if term.args[0].op == "number")
        self.limits.require("max_variables", len(self.variables), "/file", "variables in the translated model")
        self.limits.require("max_nodes", uses.total(), "/file", "operations in the translated model")
        return result

    def _args(self, term: Term) -> Sequence[Term]:
        return () if term in self.plain else term.args[1:] if term in self.drawn else term.args

    def _find_draws(self, order: list[Term], uses: Counter[Term], roots: Container[Term]) -> set[Term]:
        """Fills `drawn`, and gives the terms of the RAND() calls that are then not needed."""
        redrawn = set(behind([term.args[1] for term in order if term.op == "sum_of"], _in_formula))
        unneeded: set[Term] = set()
        for term in order:
            if term.op == "ppf" and is_uniform(term.args[0]):
                chain = behind(term.args[:1], lambda each: each.args if each.op == "cell" else ())
                is_own = all(uses[each] == 1 and each not in roots for each in chain)
                if is_own and (len(chain) == 1 or term not in redrawn):
                    self.drawn.add(term)
                    unneeded.update(chain)
        return unneeded

    def _text(self, term: Term, owner: Cell, shared: bool) -> Text:
        op, texts = term.op, self.texts
        if op in _COMMON and not shared and not term.flags & _INLINE:
            return written(term, [texts[arg] for arg in term.args])
        if term in self.plain:
            return number(term.value)
        if op == "unknown":
            return Text(term.data)
        if op == "simulation":
            return self._define(self.names.unique("simulation"), Text("1"), None, "The number of the simulation")
        if op == "label":
            label = f"the text {term.data[:100]!r}" if isinstance(term.data, str) else f"a {term.data.value}"
            name = identifier(term.data if isinstance(term.data, str) else term.data.value) or "empty"
            self.labels += 1
            return self._define(self.names.unique(f"label_{name}"), number(self.labels), None, f"The code for {label}")
        args = [self.texts[arg] for arg in self._args(term)]
        text = Text(distribution(term, args)) if term in self.drawn else written(term, args)
        if len(text.text) > self.limits.max_expression_length:
            what = f"characters in the translation of {address(owner)}"
            self.limits.require("max_expression_length", len(text.text), "/file", what)
        if term.flags & _INLINE:
            return text
        name = self.cell_names[owner]
        if op == "cell":
            if term.args[0] in self.whole:
                return text
            return self._define(self.names.unique(f"{name}_kind") if term.data.part == "kind" else name, text, owner)
        if term in self.whole:
            return self._define(name, text, owner)
        if _is_correlated(term) or (shared and op != "vector" and not _is_brief(term)):
            return self._define(self.names.unique(f"{name}_part"), text, None, f"Part of {address(owner)}")
        return text

    def _define(self, name: str, text: Text, cell: Cell | None, description: str = "") -> Text:
        if cell:
            description = f"{address(cell)}: {caption}" if (caption := self.names.caption(cell)) else address(cell)
        self.variables[name] = {"expr": _number_or_text(text.text), "description": description}
        return Text(name)

    def _correlations(self, order: list[Term]) -> list[dict[str, Any]]:
        members: dict[object, list[Term]] = defaultdict(list)
        for term in filter(_is_correlated, order):
            members[term.data.correlation[:2]].append(term)
        groups = []
        for terms in members.values():
            terms.sort(key=lambda term: term.data.correlation.position)
            names, places = [self.texts[term].text for term in terms], [term.data.correlation for term in terms]
            for k in range(1, len(terms)):
                if places[k].position == places[k - 1].position:
                    where = " and ".join(self.variables[name]["description"] for name in names[k - 1 : k + 1])
                    detail = f"Two inputs have position {places[k].position + 1} in one RiskCorrmat: {where}."
                    raise RequestError.of(ErrorDetail("/file", detail), code="untranslatable")
            if len(terms) > 1:
                matrix = [[place.row[other.position] for other in places] for place in places]
                groups.append({"variables": names, "matrix": matrix, "kind": "spearman"})
        return groups


def _is_correlated(term: Term) -> bool:
    return term.op == "draw" and term.data.correlation is not None


def _is_brief(term: Term) -> bool:
    """Whether it is clearer, and no slower, to write it twice than to name it."""
    return term.op == "defined" and term.args[0].op == "cell"


def _has_draw(term: Term) -> bool:
    return any(part.op == "draw" for part in behind([term], _in_formula))


def _number_or_text(text: str) -> float | str:
    if text[-1].isdigit() and text[0] in "-0123456789" and " " not in text:
        try:
            return int(text) if text.lstrip("-").isdigit() else float(text)
        except ValueError:
            pass
    return text
