"""A simulation that has succeeded, as reports and charts read it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from quincunx.analysis.simulation.draws import named, names_a_draw_in_a_loop
from quincunx.analysis.simulation.stored import lowered_again, regenerated
from quincunx.engine.budget import operations
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.language.model import LoweredModel
from quincunx.language.queries.facts import query_facts
from quincunx.numerics.arrays import Floats
from quincunx.presentation.figures import scalars, titled
from quincunx.schemas.errors import QuincunxError, RequestError, suggestion
from quincunx.schemas.request import Model, SimulationRequest
from quincunx.schemas.results import SimulationResult, Summary, VectorSummary

T = TypeVar("T")
_MOST_TRIALS, _MOST_WORK, _ALWAYS_ALLOWED_TRIALS = 2**18, 3e8, 200
"""Limit the trials that one chart makes again. The work is in operations."""
_FEWEST_DRAWS = 20


class NoChart(QuincunxError):
    """The result holds nothing for this chart to show."""

    @classmethod
    def because(cls, detail: str) -> "NoChart":
        return cls("not_found", detail)


def pick(options: Mapping[str, T], name: str | None, what: str) -> tuple[str, T]:
    """The option with that name, or the first if no name is given. `what` says in messages what the options are."""
    if not options:
        raise NoChart.because(f"The job has no {what} to draw.")
    name = next(iter(options)) if name is None else name
    if name not in options:
        raise RequestError.at("", f"The job has no {what} named '{name[:100]}'.{suggestion(name, options)}")
    return name, options[name]


def varies(output: Summary | VectorSummary) -> bool:
    return output.min < output.max if isinstance(output, Summary) else any(map(varies, output.elements))


@dataclass
class FinishedSimulation:
    """A stored request and its result. The model is lowered, and its trials made again, only if a chart needs that."""

    document: Mapping[str, Any]
    """The request as it was stored."""
    result: SimulationResult
    context: Context

    @classmethod
    def of(cls, job: Mapping[str, Any], context: Context) -> "FinishedSimulation":
        """From a job's JSON object."""
        return cls(job["request"], SimulationResult.model_validate(job["result"]), context)

    @cached_property
    def request(self) -> SimulationRequest:
        """For display. A request that this release's schema refuses is taken unchecked, so that its report opens."""
        try:
            return SimulationRequest.model_validate(self.document)
        except ValidationError:
            model = Model.model_construct(**self.document["model"])
            return SimulationRequest.model_construct(**{**self.document, "model": model})

    @cached_property
    def lowered(self) -> LoweredModel:
        return lowered_again(self.document, self.context)

    @property
    def plan(self) -> Plan:
        """The plan of the run's own trials. Raises `engine_changed` if this release cannot make them."""
        if isinstance(found := self._plan_or_error, QuincunxError):
            raise found
        return found

    def plan_with(self, names: Iterable[str]) -> Plan:
        """The same trials, in a form that has a node for each of these names."""
        plan = self.plan
        if any(names_a_draw_in_a_loop(plan.lowered, name) for name in names):
            return regenerated(lowered_again(self.document, self.context, written_out=True), self.result, self.context)
        return plan

    @cached_property
    def _plan_or_error(self) -> Plan | QuincunxError:
        """The check runs once for all the charts of a report, even if it fails."""
        try:
            return regenerated(self.lowered, self.result, self.context)
        except QuincunxError as error:
            return error

    @cached_property
    def outputs(self) -> dict[str, Summary | VectorSummary]:
        """Those that vary come first, so that a constant is never the main subject."""
        return dict(sorted(self.result.outputs.items(), key=lambda item: not varies(item[1])))

    @cached_property
    def scalars(self) -> dict[str, Summary]:
        """The summary of each scalar output and of each element of a vector, by name. Constants come last."""
        return dict(sorted(scalars(self.result.outputs).items(), key=lambda item: not varies(item[1])))

    def label(self, name: str, key: str) -> str:
        """A variable's `unit` or `description`."""
        written = self.request.model.variables.get(name.partition("[")[0])
        return written.get(key, "") if isinstance(written, dict) else ""

    def titled(self, name: str) -> str:
        """The name with its unit, for a heading or an axis."""
        return titled(name, self.label(name, "unit"))

    def query_unit(self, query: str) -> str:
        """Known where the variables that the query adds or subtracts have one unit among them."""
        units = {self.label(name, "unit") for name in query_facts(query).unit_of} - {""}
        return units.pop() if len(units) == 1 else ""

    def draws(self, names: Sequence[str], count: int) -> Floats:
        """About `count` of the run's first trials, by name and trial, thinned by weight so that all count alike."""
        plan = self.plan_with(names)
        nodes = [plan.conditioned(named(plan.lowered, [name])[name]) for name in names]
        if plan.conditioned.weight:
            nodes.append(plan.conditioned.weight)
        wanted = count * self.result.samples / (self.result.effective_samples or self.result.samples)
        values = plan.head(
            nodes, int(min(wanted, _MOST_TRIALS, max(_ALWAYS_ALLOWED_TRIALS, _MOST_WORK / (operations(nodes) + 1))))
        )
        if plan.conditioned.weight:
            reached = np.where(values[-1] > 0, values[-1], 0).cumsum()
            count = min(count, int((values[-1] > 0).sum()))
            values = values[:-1, reached.searchsorted((np.arange(count) + 0.5) * reached[-1] / max(count, 1))]
        values = values[:, np.isfinite(values).all(axis=0)]
        if values.shape[1] < min(_FEWEST_DRAWS, self.result.samples):
            raise NoChart.because("Too few of the first trials meet the run's conditions.")
        return values
