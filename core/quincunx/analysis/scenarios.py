"""The `scenarios` and `sweep` fields of a request: variants of the model, each compared with it trial for trial."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from quincunx.analysis.common.parts import Part, PlainRun
from quincunx.analysis.common.template import Template, group_size, numbers_in
from quincunx.analysis.common.variants import LOWERING, SETTING_UP, variant, within
from quincunx.analysis.estimates.requested import RequestedQuestions, RequestedStatistics, estimate_requested
from quincunx.analysis.rare import job as rare
from quincunx.engine.budget import operations
from quincunx.engine.collector import roots
from quincunx.engine.context import Context
from quincunx.engine.plan import Plan
from quincunx.engine.statistics.intervals import difference
from quincunx.graph.nodes import Node, leaves, named_leaves
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Notice
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer
from quincunx.schemas.request import SimulationRequest
from quincunx.schemas.results import Scenario

_MOST_NOTICES_OF_A_KIND = 10


class _Case(NamedTuple):
    """One scenario, or one value of a sweep."""

    name: str
    changes: dict[str, Any]
    where: str

    @property
    def label(self) -> str:
        return f"Scenario '{self.name[:100]}'"

    def plan(self, base: Plan) -> Plan:
        return variant(base, base.lowered.request, self.changes, self.where)


def _cases(request: SimulationRequest) -> list[_Case]:
    cases = [_Case(name, changes, pointer("scenarios", name)) for name, changes in request.scenarios.items()]
    for variable, values in request.sweep.items():
        if not values:
            raise RequestError.of(
                ErrorDetail(pointer("sweep", variable), f"The sweep of '{variable}' lists no values.")
            )
        for value in dict.fromkeys(values):
            if (name := f"{variable}={float(value)!r}".removesuffix(".0")) in request.scenarios:
                raise RequestError.of(
                    ErrorDetail(pointer("scenarios", name), f"The sweep also makes a scenario named '{name}'.")
                )
            cases.append(_Case(name, {variable: value}, "/sweep"))
    return cases


def _templates(plan: Plan, cases: Sequence[_Case]) -> Iterator[tuple[Template, list[_Case], Floats]]:
    """Gathers the cases that put numbers in the same places, where one template serves them. Gives their values too."""
    alike: dict[tuple[str, ...], list[_Case]] = {}
    for case in cases if not plan.lowered.request.settings.rare_events else ():
        if keys := numbers_in(case.changes):
            alike.setdefault(keys, []).append(case)
    for keys, own in alike.items():
        if len(own) > 1 and (template := Template.of(plan.lowered.request, keys, plan.context, beside=plan)):
            yield template, own, np.array([[case.changes[key] for case in own] for key in keys], float)


def _roots(plan: Plan) -> list[Node]:
    """The nodes that a run evaluates. Raises a `RequestError` for a condition that cannot be met."""
    return roots(RequestedQuestions(replace(plan, piloted=False), plan.context).questions)


def check(plan: Plan, plain: float) -> float:
    lowered, limits = plan.lowered, plan.context.limits
    where, cases = "/scenarios" if lowered.request.scenarios else "/sweep", _cases(lowered.request)
    limits.require("max_scenarios", len(cases), where, "scenarios")
    asked = len([*leaves(tuple(lowered.outputs.values())), *lowered.queries])
    limits.require("max_outputs", asked * len(cases), where, "outputs and queries, over all scenarios,")
    work, together = 0.0, set[str]()
    for template, own, values in _templates(plan, cases):
        admitted = [case.name for case, sound in zip(own, template.admits(values), strict=True) if sound]
        together.update(admitted)
        work += len(admitted) * (
            plain + max(operations(template.plan.lowered.roots) - operations(lowered.roots), 0) * plan.design.samples
        )
    cases = [case for case in cases if case.name not in together]
    nodes, base, faults = lowered.size * len(cases), operations(_roots(plan)), dict[str, ErrorDetail]()
    for case in cases:
        if work > limits.max_work:
            break
        limits.require("max_nodes", nodes, where, "operations, over all scenarios,")
        try:
            with within(case.label):
                changed = case.plan(plan)
                nodes += changed.lowered.size - lowered.size
                work += plain + (operations(_roots(changed)) - base) * plan.design.samples
                work += SETTING_UP + LOWERING * changed.lowered.size
                work += rare.check(changed, plain) if lowered.request.settings.rare_events else 0
        except RequestError as refusal:
            if refusal.code != "invalid_request":
                raise
            for fault in refusal.faults:  # A misspelt sweep is one fault, not one for each value.
                faults.setdefault(fault.pointer + fault.detail.removeprefix(case.label), fault)
    if faults:
        raise RequestError.of(*faults.values())
    return work


def analyse(run: PlainRun, context: Context) -> Part:
    plan, requested, _ = run
    cases, known, counts = _cases(plan.lowered.request), requested.notices(), Counter[str]()
    scenarios, notices = {}, []
    found, share = dict[str, RequestedStatistics | None](), 1 / len(cases)
    for template, own, values in _templates(plan, cases):
        for start in range(0, len(own), size := group_size(plan)):
            group = own[start : start + size]
            step = context.part(len(found) * share, (len(found) + len(group)) * share)
            names = [case.name for case in group]
            found.update(zip(names, template.estimate(values[:, start : start + size], step), strict=True))
    done = sum(each is not None for each in found.values())
    for case in cases:
        with within(case.label):
            if (after := found.get(case.name)) is None:
                after, done = _run_alone(case.plan(plan), context.part(done * share, (done + 1) * share)), done + 1
            scenarios[case.name], warnings = _compared(after, requested), after.notices()
        for notice in (notice for notice in warnings if notice not in known):
            counts[notice.code] += 1
            if counts[notice.code] <= _MOST_NOTICES_OF_A_KIND:
                notices.append(Notice(code=notice.code, message=f"{case.label}: {notice.message}"))
    return Part({"scenarios": scenarios}, notices)


def _run_alone(plan: Plan, context: Context) -> RequestedStatistics:
    if not plan.lowered.request.settings.rare_events:
        return estimate_requested(plan, context)
    return rare.refine(plan, estimate_requested(plan, context.part(0, 0.1)), context.part(0.1, 1))[0]


def _compared(after: RequestedStatistics, before: RequestedStatistics) -> Scenario:
    plan, base = after.plan, before.plan
    old, new = before.replies, after.replies
    nodes = {key: node for name, value in base.lowered.outputs.items() for key, node in named_leaves(name, value)}
    return Scenario(
        outputs=after.outputs(),
        queries=after.answers(),
        differences={name: difference(new[name].finding, old[name].finding).estimate() for name in new if name in old},
        mean_differences={
            key: difference(after.descriptions[node].mean, before.descriptions[nodes[key]].mean).estimate()
            for name, value in plan.lowered.outputs.items()
            for key, node in named_leaves(name, value)
            if key in nodes
        },
    )
