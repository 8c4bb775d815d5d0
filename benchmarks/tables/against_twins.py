"""Each model through HTTP, beside its hand-written twins in NumPy, numba and JAX."""

import math
import time
from typing import Any

from benchmarks.models.agreement import disagreements
from benchmarks.models.case import Case, Model
from benchmarks.models.large import LARGE_MODELS
from benchmarks.models.small import SMALL_MODELS
from benchmarks.models.twins import TWINS, answering
from benchmarks.timing import Interfaces, ms, seconds, sized, table, times

CHECK_TRIALS = 2048
SHORTENED_SECONDS = 1
"""A twin that would take too long is timed on as many trials as it can do in about this time."""


def _request(through: Interfaces, case: Case, trials: int) -> dict[str, Any]:
    imported = through.importing(case.workbook)()["request"] if case.workbook else {}
    return sized(imported | case.request, trials)


def _check(through: Interfaces, name: str, case: Case) -> dict[str, float]:
    """Fails unless every twin agrees with Quincunx within sampling error. Returns each twin's seconds a trial."""
    result, pace = through.http(_request(through, case, CHECK_TRIALS))(), {}
    for peer, twin in TWINS.items():
        run = twin(case, CHECK_TRIALS)
        started = time.perf_counter()
        values = run()
        pace[peer] = (time.perf_counter() - started) / CHECK_TRIALS
        wrong = list(disagreements(case, result, values))
        assert not wrong, f"{name}: {peer} and Quincunx disagree on {', '.join(wrong)}."
    return pace


def _longest_seconds(trials: int) -> float:
    """How long a twin may take before it is timed on fewer trials."""
    return 4 if trials >= 2**20 else 2


def _twin_seconds(model: Model, peer: str, trials: int, pace: float) -> tuple[float, bool]:
    """The time for these trials, and whether it was scaled from fewer. `pace` is the check's seconds a trial."""

    def timed(count: int) -> float:
        return seconds(lambda k: answering(TWINS[peer], model(k), count), patience=0.3)

    if pace * trials > _longest_seconds(trials):
        fewer = 2 ** int(math.log2(SHORTENED_SECONDS / pace))
        scaled = trials * (timed(fewer) / fewer if fewer > CHECK_TRIALS else pace)
        if scaled > _longest_seconds(trials):  # It may not be: a quick twin's check is mostly overhead.
            return scaled, True
    return timed(trials), False


def _row(through: Interfaces, name: str, model: Model, trials: int) -> list[str]:
    pace = _check(through, name, model(1.0))
    ours = seconds(lambda k: through.http(_request(through, model(k), trials)))
    theirs, cells = {}, []
    for peer in TWINS:
        theirs[peer], is_scaled = _twin_seconds(model, peer, trials, pace[peer])
        cells.append("~" * is_scaled + ms(theirs[peer]))
    return [name, ms(ours), *cells, times(theirs["NumPy"] / ours), times(min(theirs.values()) / ours)]


def _compare(through: Interfaces, title: str, models: dict[str, Model], trials: int) -> None:
    header = ["Model", "ms", *TWINS, "Gain over NumPy", "Over the fastest"]
    table(title, header, (_row(through, name, models[name], trials) for name in through.chosen(models)))
    print("\n~ Timed on fewer trials, and scaled.")


def agreement(through: Interfaces) -> None:
    """Only checks the twins, as each of the other tables here does before it times a model."""

    models = LARGE_MODELS | SMALL_MODELS

    def row(name: str) -> list[str]:
        return [name, *(f"{pace * 1e6:,.2f}" for pace in _check(through, name, models[name](1.0)).values())]

    title = f"Twins that agree with Quincunx, and their microseconds a trial at {CHECK_TRIALS:,} trials"
    table(title, ["Model", *TWINS], map(row, through.chosen(models)))


def large(through: Interfaces) -> None:
    _compare(through, "Large models, 65,536 trials", LARGE_MODELS, 2**16)


def large_20(through: Interfaces) -> None:
    _compare(through, "Large models, 2^20 trials", LARGE_MODELS, 2**20)


def small(through: Interfaces) -> None:
    _compare(through, "Small models, 10,000 trials", SMALL_MODELS, 10_000)


def small_20(through: Interfaces) -> None:
    _compare(through, "Small models, 2^20 trials", SMALL_MODELS, 2**20)


def small_24(through: Interfaces) -> None:
    _compare(through, "Small models, 2^24 trials", SMALL_MODELS, 2**24)
