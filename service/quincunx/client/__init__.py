"""The Python client: `import quincunx.client as qx`.

Besides the names in `__all__`, it has every distribution, function and query of the language: `qx.normal`, `qx.npv`,
`qx.P`. Each part is imported when it is first used.

Start reading at `runner.Runner`, which `local` and `remote` implement. `modelling` builds a model from Python values,
`requests` turns it or a file into JSON, and `results` wraps what comes back.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quincunx.client.modelling.arrays import Axis, State, Table, array, earliest_finish, previous, recurrence, slack
from quincunx.client.modelling.expressions import Expr
from quincunx.client.modelling.forms import (
    cdf,
    constant,
    expression,
    function,
    iterate,
    max_of,
    pdf,
    ppf,
    repeat,
    solve,
    sum_of,
    where,
)
from quincunx.client.modelling.model import Model

if TYPE_CHECKING:
    from quincunx.client.errors import JobFailed, ProblemError, Refused, Unavailable
    from quincunx.client.files import load
    from quincunx.client.local import Local
    from quincunx.client.remote import Client
    from quincunx.client.requests import Runnable, stored
    from quincunx.client.results import Batch, Fit, Simulation, Workbook
    from quincunx.client.rows import Rows
    from quincunx.schemas.results import Validation

__all__ = [
    "Axis",
    "Batch",
    "Client",
    "Expr",
    "Fit",
    "JobFailed",
    "Local",
    "Model",
    "ProblemError",
    "Refused",
    "Simulation",
    "State",
    "Table",
    "Unavailable",
    "Workbook",
    "array",
    "batch",
    "cdf",
    "constant",
    "convert",
    "earliest_finish",
    "expression",
    "fit",
    "function",
    "iterate",
    "load",
    "max_of",
    "pdf",
    "ppf",
    "previous",
    "recurrence",
    "repeat",
    "run",
    "slack",
    "solve",
    "stored",
    "sum_of",
    "validate",
    "where",
]
_HOMES = {
    **dict.fromkeys(("JobFailed", "ProblemError", "Refused", "Unavailable"), "errors"),
    **dict.fromkeys(("Batch", "Fit", "Simulation", "Workbook"), "results"),
    **{"load": "files", "Local": "local", "Client": "remote", "stored": "requests"},
}


def run(model: "Runnable", **fields: Any) -> "Simulation":
    """Run a simulation in this process. `fields` are the request's, such as `queries`, or settings, such as `seed`."""
    return __getattr__("Local")().run(model, **fields)


def batch(model: "Runnable", rows: "Rows | None" = None, **fields: Any) -> "Batch":
    """Answer a model's queries for each row of values, in this process."""
    return __getattr__("Local")().batch(model, rows, **fields)


def validate(model: "Runnable", **fields: Any) -> "Validation":
    """Check a simulation in this process, without running it."""
    return __getattr__("Local")().validate(model, **fields)


def fit(data: Any, **fields: Any) -> "Fit":
    """Fit distributions to values or to a file's column, in this process."""
    return __getattr__("Local")().fit(data, **fields)


def convert(file: Any, **options: Any) -> "Workbook":
    """Translate an XLSX or XLSM workbook into a simulation request, in this process."""
    return __getattr__("Local")().convert(file, **options)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{__name__}.modelling.vocabulary").look_up(name)


def __dir__() -> list[str]:
    return [*__all__, *import_module(f"{__name__}.modelling.vocabulary").NAMES]
