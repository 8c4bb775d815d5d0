"""What can be asked of Quincunx, whether it runs on a server or in this process."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from quincunx.client.errors import Refused, raising, succeeded
from quincunx.client.files import load
from quincunx.client.modelling.table_data import is_blank, is_frame
from quincunx.client.progress import Progress
from quincunx.client.requests import Runnable, as_request
from quincunx.client.rows import Rows, as_rows
from quincunx.client.workbooks import Inputs, import_request, is_workbook
from quincunx.jobs.schema import Job, Origin
from quincunx.schemas.limits import Limits

if TYPE_CHECKING:
    import pyarrow

    from quincunx.client.results import Batch, Fit, Simulation, Workbook
    from quincunx.schemas.batch import RowResult
    from quincunx.schemas.correlation import CorrelateResult, NearestResult
    from quincunx.schemas.results import Validation


class Runner(ABC):
    """Runs requests and gives typed results. `Local` does the work in this process, and `Client` on a server."""

    limits = Limits()
    """The limits on the files that this process reads. A server also applies its own."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027
        """Let go of any connection."""

    def run(self, model: Runnable, *, progress: Progress = None, **fields: Any) -> "Simulation":
        """Run a simulation. `fields` are the request's, such as `queries`, or its settings, such as `seed`.

        For the path of a workbook, `outputs`, `inputs` and `accept_differences` are as for `convert`.
        """
        if is_workbook(model):
            options = {name: fields.pop(name) for name in ("outputs", "inputs", "accept_differences") if name in fields}
            workbook = self.convert(model, **options)
            result = self.run(workbook, progress=progress, **fields)
            result.warnings[:0] = workbook.warnings
            return result
        return self.result(self.compute("simulation", as_request(model, fields, self.limits), progress))

    def convert(
        self,
        file: str | PathLike[str] | bytes,
        *,
        outputs: Iterable[str] | None = None,
        inputs: Inputs | None = None,
        accept_differences: bool = False,
        progress: Progress = None,
    ) -> "Workbook":
        """Translate an XLSX or XLSM workbook into a simulation request, and check it against the saved values.

        `outputs` are cells, ranges or defined names. `inputs` puts numbers or formulas in cells, as in
        `{"Costs!B3": "RiskPert(8,10,20)"}`.
        """
        request = import_request(file, outputs, inputs, accept_differences)
        return self.result(self.compute("workbook", request, progress))

    def batch(
        self,
        model: Runnable,
        rows: Rows | None = None,
        *,
        sheet: str | None = None,
        decimal: str | None = None,
        missing: str | float | Iterable[str | float] | None = None,
        lines: str | None = None,
        progress: Progress = None,
        **fields: Any,
    ) -> "Batch":
        """Answer a model's queries for each row of values. `rows` may be left out if the request has its own.

        `sheet`, `decimal`, `missing` and `lines` say how to read rows in a file, as for `fit`.
        """
        if rows is not None:
            fields["rows"] = as_rows(rows, self.limits, sheet=sheet, decimal=decimal, missing=missing, lines=lines)
        return self.result(self.compute("batch", as_request(model, fields, self.limits, "batch"), progress))

    def whole_request(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """A simulation request with its `from` and `set` applied."""
        from quincunx.jobs.composition import compose, origin_of
        from quincunx.schemas.request import SimulationRequest

        with raising(Refused, request):
            origin = origin_of(SimulationRequest, request)
            base = self._stored_request(origin) if origin else None
            return compose(SimulationRequest, request, self.limits, base).document

    def _stored_request(self, origin: Origin) -> dict[str, Any] | None:
        """Only a server has any."""
        return None

    def fit(
        self,
        data: Iterable[float | Sequence[float | None] | None] | str | PathLike[str],
        *,
        column: str | None = None,
        decimal: str | None = None,
        missing: str | float | Iterable[str | float] | None = None,
        lines: str | None = None,
        censored: str | None = None,
        progress: Progress = None,
        **fields: Any,
    ) -> "Fit":
        """Fit distributions to values, where None and NaN are missing, or to a file: data or a request.

        For a data file, `column` is a header or a position from 1, `decimal` is "." or ",", `missing` has codes such as
        -999, and `lines` is a range such as "5:40". `censored` names a column that flags right-censored values.

        Among values, a censored one is a pair of bounds, such as `(5, None)` or `(5, math.inf)`.
        """
        from quincunx.jobs.uploads import file_request, refuse_file_options

        if is_frame(data):
            raise TypeError("Pass one column of the table, as in fit(frame['hours']).")
        layout: dict[str, Any] = {"decimal": decimal, "missing": missing, "lines": lines, "censored": censored}
        path = Path(data) if isinstance(data, str | PathLike) else None
        with raising(Refused):
            if path and path.suffix.lower() not in (".json", ".yaml", ".yml"):
                request = file_request(path.read_bytes(), path.name, column, self.limits, **layout)
            else:
                refuse_file_options({"column": column, **layout})
                request = load(path, self.limits) if path else {"data": _observations(data)}
        given = {key: value for key, value in fields.items() if value is not None}
        return self.result(self.compute("fit", request | given, progress))

    def correlate(self, columns: Mapping[str, Any], matrix: Any, **fields: Any) -> "CorrelateResult":
        """Reorder columns so that they have the correlations in `matrix`."""
        return self.result(self.compute("correlate", {"columns": dict(columns), "matrix": matrix, **fields}))

    def nearest_correlation(self, matrix: Any, weights: Any = None) -> "NearestResult":
        """The valid correlation matrix that is nearest to `matrix`."""
        return self.result(self.compute("nearest-correlation", {"matrix": matrix, "weights": weights}))

    def result(self, job: Job) -> Any:
        """The typed result of a job that has ended. Raises `JobFailed` unless it succeeded."""
        from quincunx.client.results import RESULTS

        return RESULTS[job.kind].model_validate(succeeded(job).result, context=(self, job))

    @abstractmethod
    def validate(self, model: Runnable, **fields: Any) -> "Validation":
        """Check a simulation without running it."""

    @abstractmethod
    def compute(self, kind: str, request: Any, progress: Progress = None) -> Job:
        """Run a request to its end. Ctrl-C stops the work."""

    @abstractmethod
    def report(self, job: Job) -> str:
        """The job as an HTML page."""

    @abstractmethod
    def draws(self, job: Job, variables: list[str] | None, limit: int | None) -> "pyarrow.Table":
        """A simulation's own draws."""

    @abstractmethod
    def download(self, job: Job, format: str, variables: list[str] | None, limit: int | None) -> Iterator[bytes]:
        """A simulation's draws, as the bytes of a `csv` or `parquet` file."""

    @abstractmethod
    def rows(self, job: Job, cursor: str | None = None) -> "Iterator[RowResult]":
        """A batch's rows, from the first or from a `next_cursor`."""

    @abstractmethod
    def download_rows(self, job: Job, format: str) -> Iterator[bytes]:
        """A batch's rows, as the bytes of a `csv` or `parquet` file."""


def _observations(data: Any) -> list[Any]:
    """Values to fit, as JSON has them: null for a missing one, and for the open end of a censored one."""

    def observation(value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 2:
            ends = zip(value, (-math.inf, math.inf), strict=True)
            return [None if is_blank(end) or end == open_end else end for end, open_end in ends]
        return None if is_blank(value) else value

    return list(map(observation, data.tolist() if hasattr(data, "tolist") else data))
