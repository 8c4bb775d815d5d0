"""Computes the rows of a batch. Each is what a single run with the row's `set` would give."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from cachetools import LRUCache

from quincunx.analysis.batch.patterns import split_numbers, with_names
from quincunx.analysis.common.replacements import apply_set, pointing_back
from quincunx.analysis.common.template import Template, group_size
from quincunx.analysis.estimates.correlations import achieved_correlations, correlation_questions
from quincunx.analysis.simulation.job import SIMULATION, planned
from quincunx.engine.collector import StatisticsCollector
from quincunx.engine.context import Context
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Notice
from quincunx.schemas.batch import BatchRequest, RowError, RowFault, RowResult
from quincunx.schemas.errors import QuincunxError, RequestError, RunError, pointer
from quincunx.schemas.request import Model, SimulationRequest
from quincunx.schemas.results import SimulationResult

RowData = dict[str, Any]
"""A `RowResult` as plain data. Making a pydantic model of each row would take longer than its trials."""

_KEPT_TEMPLATES = 64


def single_run(batch: BatchRequest) -> SimulationRequest:
    """The simulation that each row varies. It has no outputs, since a batch reports only its queries."""
    return SimulationRequest(model=batch.model, outputs=[], queries=batch.queries, settings=batch.settings)


def row_id(batch: BatchRequest, index: int) -> str | int:
    given = batch.rows[index].id
    return str(index + 1) if given is None else given


def rows_in_a_group(batch: BatchRequest, context: Context) -> int:
    """Rows are run in groups of this many, counted from the first. A shard takes whole groups, so it changes no bit."""
    return group_size(planned(single_run(batch), context, piloted=False))


def answer_rows(batch: BatchRequest, indices: range, context: Context) -> Iterator[RowData]:
    """The answers or the error of each of these rows, in order. They start with a group's first."""
    size, runner = rows_in_a_group(batch, context), _RowRunner(batch, context)
    groups = [indices[start : start + size] for start in range(0, len(indices), size)]
    for k, group in enumerate(groups):
        yield from runner.run(group, context.part(k / len(groups), (k + 1) / len(groups)))


class _RowRunner:
    """Runs groups of rows. Those that differ only in their numbers run together, through one `Template`.

    Any other row runs alone, as a simulation. So does a row that its template hands back because it is invalid or
    would get a warning, and so a row's errors and warnings are always those of a single run.
    """

    def __init__(self, batch: BatchRequest, context: Context) -> None:
        self._batch, self._base, self._context = batch, single_run(batch), context.part(0, 0)
        self._model = batch.model.model_dump(exclude_unset=True)
        self._text = self._base.model_dump_json()
        self._templates = LRUCache[tuple[str, tuple[str, ...]], tuple[Template, list[Notice]] | None](_KEPT_TEMPLATES)

    def run(self, group: range, context: Context) -> Iterator[RowData]:
        found: dict[int, RowData] = {}
        for pattern, numbers in self._by_pattern(group).items():
            if len(numbers) > 1 and (prepared := self._prepare(pattern, numbers)):
                found |= self._run_together(*prepared, list(numbers), context.part(0, len(numbers) / len(group)))
        for done, index in enumerate(group):
            yield found.get(index) or self._run_alone(index, context.part(done / len(group), (done + 1) / len(group)))

    def _by_pattern(self, group: range) -> dict[str, dict[int, list[float]]]:
        """For each pattern, the numbers of each row that has it. Some settings need a whole simulation for each row."""
        settings, alike = self._batch.settings, dict[str, dict[int, list[float]]]()
        for index in () if settings.precision or settings.rare_events or settings.exact else group:
            if split := split_numbers(self._batch.rows[index].set, self._batch.model.tables, self._context.limits):
                alike.setdefault(split[0], {})[index] = split[1]
        return alike

    def _prepare(self, pattern: str, numbers: dict[int, list[float]]) -> tuple[Template, list[Notice], Floats] | None:
        """The template for some rows of one pattern, the warnings that they all get, and its parameters' values."""
        batch, values = self._batch, np.array(list(numbers.values())).T
        # A number that is the same in all these rows stays a constant, so it may still decide a shape.
        varying = np.flatnonzero((values != values[:, :1]).any(axis=1)).tolist()
        unused = next(name for k in count() if (name := f"_row{k}_") not in self._text and name not in pattern)
        names = {position: f"{unused}{position}" for position in varying}
        changes = with_names(batch.rows[next(iter(numbers))].set, names, batch.model.tables, self._context.limits)
        if (key := (json.dumps(changes), tuple(names.values()))) not in self._templates:
            self._templates[key] = self._template(*key)
        return (*made, values[varying]) if (made := self._templates[key]) else None

    def _run_together(
        self, template: Template, warnings: list[Notice], values: Floats, rows: list[int], context: Context
    ) -> dict[int, RowData]:
        shared = {"warnings": [notice.model_dump() for notice in warnings]} if warnings else {}
        return {
            index: {"id": row_id(self._batch, index), "queries": found, **shared}
            for index, found in zip(rows, template.answer(values, context), strict=True)
            if found
        }

    def _template(self, changes: str, names: tuple[str, ...]) -> tuple[Template, list[Notice]] | None:
        """The template for `changes` (JSON text) that use the new variables `names`, and all its rows' warnings."""
        try:
            model, _ = apply_set(self._model, json.loads(changes), "", self._context.limits)
            model["variables"] |= dict.fromkeys(names, 0)
            if (template := Template.of(self._request(model), names, self._context)) is None:
                return None
            plan, questions = template.plan, correlation_questions(template.plan)
            answers = StatisticsCollector(plan, questions).run(plan.context) if questions else {}
            return template, achieved_correlations(plan, answers)[1]
        except (RequestError, RunError):
            return None

    def _run_alone(self, index: int, context: Context) -> RowData:
        name, changes = row_id(self._batch, index), self._batch.rows[index].set
        try:
            model, moves = apply_set(self._model, changes, pointer("rows", index, "set"), context.limits)
            with pointing_back(moves):
                result = SIMULATION.compute(SIMULATION.check(self._request(model), context.limits).request, context)
        except (RequestError, RunError) as error:
            return RowResult(id=name, error=_row_error(error)).model_dump()
        assert isinstance(result, SimulationResult)
        return RowResult(id=name, queries=result.queries, warnings=result.warnings or None).model_dump()

    def _request(self, model: dict[str, Any]) -> SimulationRequest:
        return self._base.model_copy(update={"model": Model.model_validate(model)})


def _row_error(error: QuincunxError) -> RowError:
    return RowError(code=error.code, detail=error.detail, errors=[RowFault(**vars(fault)) for fault in error.faults])
