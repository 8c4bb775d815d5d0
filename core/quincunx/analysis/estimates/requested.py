"""A request's outputs and queries: the questions that they put to the trials, and the statistics that come back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from quincunx.analysis.drivers.ranking import Moments, drivers
from quincunx.analysis.estimates.answers import QueryQuestions, nested_answers
from quincunx.analysis.estimates.replies import QueryResult, Shortfall, advice, shortfalls
from quincunx.analysis.estimates.summaries import Description, describe
from quincunx.distributions.draws import ONE
from quincunx.engine.collector import Answers, Key, Question, StatisticsCollector
from quincunx.engine.context import Context
from quincunx.engine.machine.program import ONE_CASE
from quincunx.engine.plan import Plan
from quincunx.engine.statistics.intervals import Finding
from quincunx.engine.statistics.sample import Sample
from quincunx.graph.arrays import first_axis
from quincunx.graph.nodes import Node, Value, named_leaves
from quincunx.language.syntax import LABELS
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Notice
from quincunx.schemas.errors import RunError
from quincunx.schemas.results import Answer, Driver, Summary, VectorAnswer, VectorSummary

_MOST_NOTICES_OF_A_KIND = 10


def notices(findings: Iterable[tuple[str, Finding]]) -> list[Notice]:
    """A warning for each named finding with a caveat. A long list of one kind is cut short."""
    by_code: dict[str, list[str]] = {}
    for name, finding in findings:
        if finding.caveat:
            by_code.setdefault(finding.caveat[0], []).append(f"{name} {finding.caveat[1]}")
    for messages in by_code.values():
        if (more := len(messages) - _MOST_NOTICES_OF_A_KIND) > 1:
            messages[_MOST_NOTICES_OF_A_KIND:] = [f"The same holds for {more:,} more estimates."]
    return [Notice(code=code, message=message) for code, messages in by_code.items() for message in messages]


class RequestedStatistics(NamedTuple):
    """What a run found for a request's outputs and queries."""

    plan: Plan
    descriptions: Mapping[Node, Description]
    """Of each scalar output, and of each element of a vector output."""
    replies: Mapping[str, QueryResult]
    """To each scalar query, and to each element of a query over a vector."""
    effective_samples: float | None
    """Under `given`: how many unconditional trials the run is worth."""
    drivers: Mapping[Node, list[Driver]] | None = None
    """If they are not known yet, `outputs` finds them."""

    def revised(self, replies: Mapping[str, QueryResult]) -> "RequestedStatistics":
        """A copy with better replies to some queries."""
        return self._replace(replies={**self.replies, **replies})

    def extremes(self, node: Node) -> tuple[float, float]:
        """The least and the greatest trial of one scalar output."""
        fields = self.descriptions[node].fields
        return fields["min"], fields["max"]

    def estimates(self, node: Node) -> Mapping[str, Finding]:
        """Those of one scalar output: `mean`, `std`, `P5` and so on."""
        return self.descriptions[node].estimates

    def answers(self) -> dict[str, Answer | VectorAnswer]:
        """The `queries` of a result."""
        queries = self.plan.lowered.queries
        return nested_answers(queries, (self.replies[name].answer for name in queries))

    def outputs(self, with_drivers: bool = True) -> dict[str, Summary | VectorSummary]:
        """The `outputs` of a result."""
        lowered, ranked = self.plan.lowered, self.drivers
        if ranked is None:
            ranked = drivers_by_case([self])[0] if with_drivers else {}

        outputs = {}
        for name, value in lowered.outputs.items():
            written = lowered.request.model.variables[name]
            labels = {key: written[key] for key in LABELS if key in written} if isinstance(written, dict) else {}
            summary = _summary(value, self.descriptions, ranked)
            outputs[name] = summary.model_copy(update=labels) if labels else summary
        return outputs

    @property
    def kept(self) -> float:
        """The share of the trials that `given` leaves."""
        return (self.effective_samples or self.plan.design.samples) / self.plan.design.samples

    def moments(self) -> dict[Node, Moments]:
        """Each output's mean and standard deviation: scalars first, then the elements of vectors from the last."""
        outputs = self.plan.lowered.outputs
        values = [outputs[name] for name in sorted(outputs)]
        nodes = [value for value in values if isinstance(value, Node)] + list(self.descriptions)[::-1]
        return {node: (self.descriptions[node].mean.value, self.descriptions[node].std.value) for node in nodes}

    def notices(self) -> list[Notice]:
        """The warnings about these estimates."""
        lowered = self.plan.lowered
        findings = [(f"The query '{name}'", self.replies[name].finding) for name in sorted(self.replies)]
        for name in sorted(lowered.outputs):
            for element, node in named_leaves(name, lowered.outputs[name]):
                if self.descriptions[node].has_caveat:
                    findings += [(f"The {what} of '{element}'", found) for what, found in self.estimates(node).items()]
        return notices(findings)


def _summary(
    value: Value, descriptions: Mapping[Node, Description], ranked: Mapping[Node, list[Driver]]
) -> Summary | VectorSummary:
    if isinstance(value, Node):
        return descriptions[value].summary(ranked.get(value, []))
    return VectorSummary(**first_axis(value), elements=[_summary(item, descriptions, ranked) for item in value])


def drivers_by_case(found: Sequence[RequestedStatistics], cases: Floats = ONE_CASE) -> list[dict[Node, list[Driver]]]:
    """The drivers of the outputs of one plan, given what was found in each of its cases. One search serves them all."""
    moments = [each.moments() for each in found]
    return drivers(found[0].plan, {node: [own[node] for own in moments] for node in moments[0]}, found[0].kept, cases)


def estimate_requested(plan: Plan, context: Context) -> RequestedStatistics:
    """Run the plan's trials to estimate its outputs and queries."""
    asked = RequestedQuestions(plan, context)
    return asked.read(StatisticsCollector(asked.plan, asked.questions).run(context))


class RequestedQuestions:
    """The `questions` that a request's outputs and queries put to a collector. `read` takes its answers."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan, lowered = plan, plan.lowered
        self._names: dict[Node, str] = {}
        for name in sorted(lowered.outputs):
            for element, node in named_leaves(name, lowered.outputs[name]):
                self._names.setdefault(node, element)
        self._queries = QueryQuestions(plan, lowered.queries, context, also=self._names)
        self.plan = self._queries.plan
        """The plan for the collector."""
        self.passes = 1 + self._queries.pilots
        """How often the trials are run, at most, with the pilot passes of composed queries."""
        percentiles = tuple(dict.fromkeys(lowered.request.settings.percentiles))
        self.questions: dict[Key, Question] = {
            **({"given": Question.about(plan, [ONE], _worth)} if lowered.given else {}),
            **{
                ("output", name): Question.about(
                    plan, [node], describe, percentiles, ranked=True, staged=True, probed=True
                )
                for node, name in self._names.items()
            },
            **self._queries.questions,
        }

    def read(self, answers: Answers) -> RequestedStatistics:
        """Raises a `RunError` if too few trials meet the conditions in `given`."""
        effective, lack = answers.get("given", (None, None))
        if lack:
            conditions = " and ".join(f"'{text}'" for text in self._plan.lowered.request.model.given)
            raise RunError(lack.code, f"The run is given {conditions}, but {lack.reason}. {advice(conditions)}")
        descriptions = {node: answers["output", name] for node, name in self._names.items()}
        return RequestedStatistics(self._plan, descriptions, self._queries.read(answers), effective)


def _worth(sample: Sample) -> list[tuple[float, Shortfall | None]]:
    return list(zip(sample.effective.tolist(), shortfalls(sample), strict=True))
