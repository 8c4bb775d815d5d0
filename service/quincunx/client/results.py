"""Typed results that know their job, and show as tables."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol
from uuid import uuid4

from pydantic import PrivateAttr

from quincunx.client.frames import LabelledFigures, read_parquet
from quincunx.client.modelling.expressions import Expr
from quincunx.client.workbooks import as_yaml
from quincunx.jobs.schema import Job
from quincunx.presentation.display import Block, as_html, as_text
from quincunx.presentation.overview import batch_blocks, fit_blocks, simulation_blocks
from quincunx.presentation.tables.workbook import workbook_blocks
from quincunx.schemas.base import Result
from quincunx.schemas.batch import BatchResult, RowResult
from quincunx.schemas.correlation import CorrelateResult, NearestResult
from quincunx.schemas.errors import suggestion
from quincunx.schemas.fit import FitResult
from quincunx.schemas.results import SimulationResult
from quincunx.schemas.workbooks import WorkbookResult

if TYPE_CHECKING:
    import numpy as np
    import pandas
    import pyarrow


class JobSource(Protocol):
    """What a result needs of the runner that made it, to fetch its report and its draws later."""

    def report(self, job: Job) -> str: ...

    def draws(self, job: Job, variables: list[str] | None, limit: int | None) -> "pyarrow.Table": ...

    def download(self, job: Job, format: str, variables: list[str] | None, limit: int | None) -> Iterator[bytes]: ...

    def rows(self, job: Job, cursor: str | None = None) -> Iterator[RowResult]: ...

    def download_rows(self, job: Job, format: str) -> Iterator[bytes]: ...


class JobResult(Result):
    """A result that knows its job, and shows as tables in a terminal or a notebook."""

    _runner: JobSource = PrivateAttr()
    _job: Job = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        if context:
            self._runner, self._job = context

    @property
    def job(self) -> Job:
        """The job that gave this result. Its `request` has every default and the seed filled in."""
        return self._job

    def report(self, path: str | PathLike[str] | None = None) -> str:
        """The HTML report. It is also written to `path`, if one is given."""
        page = self._runner.report(self._job)
        if path:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def tables(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.tables())

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return as_html(self.tables())


class Simulation(JobResult, SimulationResult):
    """A simulation's result: `outputs`, `queries` and any further analyses. Draws are made again on demand."""

    def tables(self) -> list[Block]:
        return simulation_blocks(self, self._job.request)

    def frame(self, name: str | None = None, scenario: str | None = None) -> "pandas.DataFrame":
        """An output's statistics or a query's answers, indexed by their labels. By default, all the outputs."""
        return self._figures(name, scenario).as_pandas()

    def table(self, name: str | None = None, scenario: str | None = None) -> "pyarrow.Table":
        """What `frame` gives, as an Arrow table whose first columns are the labels. It needs no pandas."""
        return self._figures(name, scenario).as_arrow()

    def _figures(self, name: str | None, scenario: str | None) -> LabelledFigures:
        scenarios = self.scenarios or {}
        if isinstance(name, Expr):
            raise TypeError("Ask for an output or a query by name, as in frame('cost').")
        if scenario is not None and scenario not in scenarios:
            raise KeyError(f"The result has no scenario '{scenario}'.{suggestion(scenario, scenarios)}")
        return LabelledFigures.of(self if scenario is None else scenarios[scenario], name)

    def arrow(self, variables: Iterable[str] | str | None = None, limit: int | None = None) -> "pyarrow.Table":
        """The run's own draws: by default, of the outputs and every other random variable."""
        return self._runner.draws(self._job, _listed(variables), limit)

    def draws(self, variables: Iterable[str] | str | None = None, limit: int | None = None) -> "dict[str, np.ndarray]":
        """The draws that `arrow` gives, as a NumPy array for each column."""
        table = self.arrow(variables, limit)
        return {name: table[name].to_numpy().copy() for name in table.column_names}

    def save_draws(
        self, path: str | PathLike[str], variables: Iterable[str] | str | None = None, limit: int | None = None
    ) -> None:
        """Stream the draws to a file: Parquet if its name ends in `.parquet`, or else CSV."""
        save_pieces(path, lambda format: self._runner.download(self._job, format, _listed(variables), limit))

    def save_summary(self, path: str | PathLike[str]) -> None:
        """Write the outputs, queries, drivers and scenarios as an XLSX workbook."""
        from quincunx.report.summary_workbook import summary_workbook

        with _replacing(Path(path)) as file:
            file.write(summary_workbook(self._job.model_dump()))


class Workbook(JobResult, WorkbookResult):
    """An imported workbook. It can be run, stored or used in a batch as its `request` can."""

    def tables(self) -> list[Block]:
        return list(workbook_blocks(self))

    def yaml(self) -> str:
        """The request, as YAML."""
        return as_yaml(self.request)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the request to a file: JSON if its name ends in `.json`, or else YAML."""
        text = json.dumps(self.request, indent=2) if Path(path).suffix.lower() == ".json" else self.yaml()
        with _replacing(Path(path)) as file:
            file.write(text.encode())


class Batch(JobResult, BatchResult):
    """A batch's result. From a server, `rows` has only the first rows of a large batch. The methods give them all."""

    def tables(self) -> list[Block]:
        return batch_blocks(self)

    def all_rows(self) -> Iterator[RowResult]:
        """Every row, in order. Pages are fetched as they are needed."""
        yield from self.rows
        if self.next_cursor:
            yield from self._runner.rows(self._job, self.next_cursor)

    def arrow(self) -> "pyarrow.Table":
        """Every row as a table, with `id`, `error`, and for each query its value, `.se`, `.low` and `.high`."""
        return read_parquet(self._runner.download_rows(self._job, "parquet"))

    def save_rows(self, path: str | PathLike[str]) -> None:
        """Stream that table to a file: Parquet if its name ends in `.parquet`, or else CSV."""
        save_pieces(path, lambda format: self._runner.download_rows(self._job, format))


class Fit(JobResult, FitResult):
    """A fit's result: the `ranking`, and under `families` each one's parameters and tests."""

    def tables(self) -> list[Block]:
        return fit_blocks(self)


RESULTS: dict[str, type[Result]] = {
    "simulation": Simulation,
    "batch": Batch,
    "fit": Fit,
    "workbook": Workbook,
    "correlate": CorrelateResult,
    "nearest-correlation": NearestResult,
}


def save_pieces(path: str | PathLike[str], pieces: Callable[[str], Iterable[bytes]]) -> None:
    """Write `pieces(format)` to a file. The format is `parquet` if the file's name says so, and otherwise `csv`."""
    with _replacing(Path(path)) as file:
        file.writelines(pieces("parquet" if Path(path).suffix.lower() == ".parquet" else "csv"))


def _listed(variables: Iterable[str] | str | None) -> list[str] | None:
    if variables is None:
        return None
    names = [variables] if isinstance(variables, str | Expr) else list(variables)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("Ask for draws by name, as in draws(['speed']).")
    return names


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `path` only once it is whole. A link, a pipe or a device is written directly."""
    if path.is_symlink() or (path.exists() and not path.is_file()):
        with path.open("wb") as file:
            yield file
        return
    partial = path.with_name(f"{path.name}.{uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
