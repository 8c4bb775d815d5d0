"""The simulation job: checking a request, and running it whole or in shards."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from quincunx.analysis import precision
from quincunx.analysis.common.parts import PlainRun
from quincunx.analysis.common.variants import LOWERING
from quincunx.analysis.estimates.correlations import achieved_correlations, correlation_questions
from quincunx.analysis.estimates.inputs import resolved_inputs
from quincunx.analysis.estimates.requested import RequestedQuestions
from quincunx.analysis.job_kind import Accepted, JobKind, Sharding
from quincunx.analysis.rare import job as rare
from quincunx.analysis.simulation.examples import EXAMPLES
from quincunx.analysis.simulation.further import FURTHER_ANALYSES
from quincunx.engine.budget import SORTING, operations
from quincunx.engine.collector import Answers, StatisticsCollector
from quincunx.engine.compiled import compile_model
from quincunx.engine.context import Context
from quincunx.engine.evidence.search import search_work
from quincunx.engine.plan import Plan
from quincunx.graph.nodes import Node, operands, shape, walk
from quincunx.schemas.errors import ErrorDetail, RequestError
from quincunx.schemas.limits import Limits
from quincunx.schemas.request import SimulationRequest
from quincunx.schemas.results import SimulationResult

_WORTH_SHARDS = 10**9
"""In operations: about a second's work."""
_WORK_PER_QUERY, _WORK_PER_OUTPUT, _WORK_PER_TABLE = 50_000, 500_000, 2 * 10**6
"""In operations, whatever the trials: to estimate a query, to summarise an output, and to tabulate a distribution."""


def planned(request: SimulationRequest, context: Context, piloted: bool = True) -> Plan:
    context.limits.require("max_samples", request.settings.samples, "/settings/samples", "trials")
    lowered, coupling = compile_model(request, context)
    return Plan.of(lowered, context, piloted, coupling=coupling)


def _collector(asked: RequestedQuestions) -> StatisticsCollector:
    """Collects all that a plain run reads from its trials."""
    return StatisticsCollector(asked.plan, asked.questions | correlation_questions(asked.plan))


def assess(plan: Plan) -> tuple[float, float, bool]:
    """The operations in a trial, the job's work, and whether it can run in shards. Refuses a job past the limit.

    With `precision`, only the first try counts: the run stops by itself before it would pass the limit.
    """
    return _assessed(precision.first_try(plan))


def _assessed(plan: Plan) -> tuple[float, float, bool]:
    request = plan.lowered.request
    asked = RequestedQuestions(replace(plan, piloted=False), plan.context)
    collector = _collector(asked)
    roots = [node for quantity in collector.quantities for node in (*quantity.nodes, quantity.weight) if node]
    each = (
        operations(roots)
        + plan.coupling.work
        + sum(SORTING if quantity.ranked else 1 for quantity in collector.quantities)
    )
    plain = each * plan.design.samples * asked.passes
    work = plain + sum(analysis.check(plan, plain) for analysis in FURTHER_ANALYSES if analysis.wanted(request))
    work += rare.check(plan, plain) if request.settings.rare_events else 0
    if work > plan.context.limits.max_work:
        _refuse_slow_family(plan, roots)
    what = f"operations ({plan.design.samples:,} trials of about {each:,.0f} each, loops included)"
    plan.context.limits.require("max_work", work, "/settings/samples", what)
    return each, work, collector.divisible and not request.settings.precision


def _refuse_slow_family(plan: Plan, roots: list[Node]) -> None:
    for node in walk(roots, operands):
        if node.op == "call" and node.data.cost * plan.design.samples > plan.context.limits.max_work / 2:
            where = definition.where if (definition := plan.lowered.definitions.get(node.owner)) else "/model"
            most = int(plan.context.limits.max_work / node.data.cost / 2)
            detail = (
                f"In {plan.lowered.describe(node)}: {node.data.name} is too slow to sample with random parameters or "
                f"bounds. Fix them, or ask for at most {most:,} trials (max_work)."
            )
            raise RequestError.of(ErrorDetail(where, detail), code="too_slow")


def _fixed_work(plan: Plan) -> float:
    """What a job costs however few its trials are. It tells the queue how long the job takes, and refuses none."""
    lowered = plan.lowered
    outputs = sum(math.prod(shape(value)) for value in lowered.outputs.values())
    tables = {node.data for node in walk(lowered.roots, operands) if node.op == "table"}
    answers = _WORK_PER_QUERY * len(lowered.queries) + _WORK_PER_OUTPUT * outputs + search_work(plan.conditioned)
    runs = 1 + len(lowered.request.scenarios) + sum(map(len, lowered.request.sweep.values()))
    return _WORK_PER_TABLE * len(tables) + LOWERING * lowered.size + answers * runs


def _check(request: SimulationRequest, limits: Limits) -> Accepted[SimulationRequest]:
    plan = planned(request, Context(limits, threads=1), piloted=False)
    _, work, divisible = assess(plan)
    work = min(work * (plan.design.samples / precision.first_try(plan).design.samples), limits.max_work)
    shards = plan.design.replicates if divisible and work > _WORTH_SHARDS else 1
    return Accepted(plan.lowered.request, work + _fixed_work(plan), shards)


def _result(
    plan: Plan, context: Context, collect: Callable[[StatisticsCollector, Context], Answers]
) -> SimulationResult:
    """The plain run's result, whose trials `collect` runs or merges, together with each further analysis's part."""
    analyses = [analysis for analysis in FURTHER_ANALYSES if analysis.wanted(plan.lowered.request)]
    steps = [context.part(k / (1 + len(analyses)), (k + 1) / (1 + len(analyses))) for k in range(1 + len(analyses))]
    run = _plain_run(plan, steps[0], collect)
    parts = [analysis.analyse(run, step) for analysis, step in zip(analyses, steps[1:], strict=True)]
    fields = {name: value for part in parts for name, value in part.fields.items()}
    warnings = [*run.result.warnings, *(notice for part in parts for notice in part.warnings)]
    return run.result.model_copy(update={**fields, "warnings": warnings})


def _plain_run(plan: Plan, context: Context, collect: Callable[[StatisticsCollector, Context], Answers]) -> PlainRun:
    searching = plan.lowered.request.settings.rare_events
    sampling = context.part(0, 0.5) if searching else context
    asked = RequestedQuestions(plan, sampling)
    answers = collect(_collector(asked), sampling)
    requested, rare_events = asked.read(answers), None
    if searching:
        requested, rare_events = rare.refine(plan, requested, context.part(0.5, 1))
    correlations, misses = achieved_correlations(plan, answers)
    result = SimulationResult(
        samples=plan.design.samples,
        seed=plan.design.seed,
        sampler=plan.design.sampler,
        effective_samples=requested.effective_samples,
        outputs=requested.outputs(),
        inputs=resolved_inputs(plan.lowered),
        queries=requested.answers(),
        correlations=correlations,
        rare_events=rare_events,
        warnings=requested.notices() + misses,
    )
    return PlainRun(plan, requested, result)


def _simulate(request: SimulationRequest, context: Context) -> SimulationResult:
    plan = planned(request, context)
    if request.settings.precision:
        plan = precision.settled(plan, lambda sized: _assessed(sized)[1], context.part(0, 0.5))
        context = context.part(0.5, 1)
    return _result(plan, context, StatisticsCollector.run)


def _shard(request: SimulationRequest, index: int, context: Context) -> bytes:
    plan = planned(request, context)
    return _collector(RequestedQuestions(plan, context.part(0, 0))).shard(index, context)


def _merge(request: SimulationRequest, shards: Iterable[bytes], context: Context) -> SimulationResult:
    return _result(planned(request, context), context, lambda collector, step: collector.merge(shards, step))


SIMULATION = JobKind(
    name="simulation",
    path="simulations",
    summary="Run a model",
    request=SimulationRequest,
    result=SimulationResult,
    check=_check,
    compute=_simulate,
    examples=EXAMPLES,
    sharding=Sharding(_shard, _merge),
)
