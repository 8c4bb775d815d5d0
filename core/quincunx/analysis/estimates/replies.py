"""One statistic of the model's own values: the question that it puts to the trials, and what comes back."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from quincunx.engine.collector import Answers, Key, Question, Reader
from quincunx.engine.evidence import ADVICE
from quincunx.engine.plan import Plan
from quincunx.engine.statistics import moments, quantiles
from quincunx.engine.statistics.intervals import FEW, FEWEST_WEIGHTED, Finding
from quincunx.engine.statistics.sample import Sample
from quincunx.language.queries.statistics import Query
from quincunx.numerics.arrays import Floats
from quincunx.schemas.results import Answer


class QueryResult(NamedTuple):
    """A query's finding, with the counts that its answer shows."""

    finding: Finding
    hits: int | None = None
    effective_samples: float | None = None

    def fields(self) -> dict[str, Any]:
        """Its `Answer` as the plain data that JSON shows."""
        found = self.finding.fields()
        if self.hits is not None:
            found["hits"] = self.hits
        if self.effective_samples is not None:
            found["effective_samples"] = self.effective_samples
        found["exact"] = None
        return found

    @property
    def answer(self) -> Answer:
        return Answer(**self.fields())


class Shortfall(NamedTuple):
    """Why a condition leaves too few trials to go on."""

    code: str
    reason: str


def _replies(
    estimate: Callable[..., list[Finding]], counts_hits: bool, sample: Sample, *levels: Floats
) -> list[tuple[QueryResult, Shortfall | None]]:
    nothing = [None] * len(sample)
    hits = sample.hits.astype(int).tolist() if counts_hits and not sample.layout.weighted else nothing
    effective = sample.effective.tolist() if sample.layout.conditional else nothing
    return list(zip(map(QueryResult, estimate(sample, *levels), hits, effective), shortfalls(sample), strict=True))


_READERS = {
    "P": partial(_replies, moments.mean, True),
    "E": partial(_replies, moments.mean, False),
    "std": partial(_replies, moments.std, False),
    "variance": partial(_replies, moments.variance, False),
    "quantile": partial(_replies, quantiles.quantile, False),
    "cvar": partial(_replies, quantiles.cvar, False),
    "corr": partial(_replies, moments.correlation, False),
}


def question(plan: Plan, query: Query) -> Question:
    """What a query that is not composed asks of a collector."""
    conditioned, read = plan.under(query.condition, query.where), _READERS[query.statistic]
    if conditioned.doubt:
        read = partial(_doubted, read, conditioned.doubt)
    ranked, excesses = query.statistic in ("quantile", "cvar"), query.statistic == "cvar"
    probed = query.statistic in ("E", "std", "variance", "cvar")
    return Question.about(plan, query.values, read, query.levels, conditioned, ranked, excesses, probed=probed)


def _doubted(
    read: Reader, doubt: str, sample: Sample, *arguments: Floats
) -> list[tuple[QueryResult, Shortfall | None]]:
    lack = Shortfall("too_few_samples", f"the posterior cannot be trusted: {doubt.removesuffix('.')}")
    return [(result, lack) for result, _ in read(sample, *arguments)]


def unchecked_value(answers: Answers, key: Key) -> float:
    """The value in the answer to a `question`, however few trials it rests on. NaN if it rests on none."""
    result, _ = answers[key]
    return math.nan if result.finding.value is None or result.effective_samples == 0 else result.finding.value


def reply(answers: Answers, key: Key, query: Query) -> QueryResult:
    """The result of a query whose `question` had this key. It is null if too few trials met the condition."""
    result, lack = answers[key]
    if not lack:
        return result
    caveat = lack.code, f"is null because of its condition: {lack.reason}. {advice(query.text)}"
    return result._replace(finding=Finding(None, caveat=caveat))


def shortfalls(sample: Sample) -> list[Shortfall | None]:
    """For each quantity: why its condition leaves too few trials, if it does."""
    found: list[Shortfall | None] = [None] * len(sample)
    fewest = FEWEST_WEIGHTED if sample.layout.weighted else FEW * sample.layout.conditional
    for k in np.flatnonzero(~(sample.effective >= fewest)).tolist():
        worth = sample.effective[k] if sample.effective[k] >= 1 else 1
        reason = f"the trials that meet it are worth only {worth:.3g} effective samples, too few to trust"
        met = sample.count[k] > 0
        found[k] = (
            Shortfall("too_few_samples", reason) if met else Shortfall("condition_never_met", "no trial meets it")
        )
    return found


def advice(condition: str) -> str:
    """What to do about a condition that too few trials meet."""
    return "Raise `samples`, or widen the condition." + (f" {ADVICE}" if "==" in condition else "")
