"""Each model through HTTP, beside its hand-written twins in NumPy, numba and JAX."""

import time
from collections.abc import Callable
from typing import Any

from benchmarks.models.agreement import disagreements
from benchmarks.models.case import Case, Model
from benchmarks.models.large import LARGE_MODELS
from benchmarks.models.twins import TWINS, Twin, answer
from benchmarks.timing import Interfaces, ms, seconds, sized, table, times

CHECK_TRIALS = 2048
LONGEST_PEER, SHORTENED_PEER = 4, 1
"""A twin that would take more seconds than the first is timed on the trials that it does in about the second."""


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


def _twin_seconds(model: Model, twin: Twin, trials: int) -> float:
    def attempt(k: float) -> Callable[[], None]:
        case = model(k)
        run = twin(case, trials)
        return lambda: answer(case, run())

    return seconds(attempt, patience=0.3)


def _row(through: Interfaces, name: str, model: Model, trials: int) -> list[str]:
    pace = _check(through, name, model(1.0))
    ours = seconds(lambda k: through.http(_request(through, model(k), trials)))
    theirs, cells = {}, []
    for peer, twin in TWINS.items():
        timed = trials
        if pace[peer] * trials > LONGEST_PEER:
            while timed > CHECK_TRIALS and pace[peer] * timed > SHORTENED_PEER:
                timed //= 2
        taken = pace[peer] * timed if timed == CHECK_TRIALS else _twin_seconds(model, twin, timed)
        theirs[peer] = taken * trials / timed
        cells.append("~" * (timed < trials) + ms(theirs[peer]))
    return [name, ms(ours), *cells, times(theirs["NumPy"] / ours), times(min(theirs.values()) / ours)]


def _compare(through: Interfaces, title: str, models: dict[str, Model], trials: int) -> None:
    header = ["Model", "ms", *TWINS, "Gain over NumPy", "Over the fastest"]
    table(title, header, (_row(through, name, models[name], trials) for name in through.chosen(models)))
    print("\n~ Timed on fewer trials, and scaled.")


def agreement(through: Interfaces) -> None:
    """Only checks the twins, as each of the other tables here does before it times a model."""

    def row(name: str) -> list[str]:
        return [name, *(f"{pace * 1e6:,.2f}" for pace in _check(through, name, LARGE_MODELS[name](1.0)).values())]

    title = f"Twins that agree with Quincunx, and their microseconds a trial at {CHECK_TRIALS:,} trials"
    table(title, ["Model", *TWINS], map(row, through.chosen(LARGE_MODELS)))


def large(through: Interfaces) -> None:
    _compare(through, "Large models, 65,536 trials", LARGE_MODELS, 2**16)


def large_20(through: Interfaces) -> None:
    _compare(through, "Large models, 2^20 trials", LARGE_MODELS, 2**20)
