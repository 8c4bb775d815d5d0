"""Results as data frames and Arrow tables."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from quincunx.presentation.elements import Elements
from quincunx.presentation.figures import scalars
from quincunx.schemas.base import Estimate
from quincunx.schemas.errors import suggestion
from quincunx.schemas.results import Scenario, SimulationResult, Summary

if TYPE_CHECKING:
    import pandas
    import pyarrow


def read_parquet(pieces: Iterable[bytes]) -> "pyarrow.Table":
    """The table in a downloaded Parquet file."""
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(b"".join(pieces))).read()


class LabelledFigures(NamedTuple):
    """A simulation's outputs or answers, with a row for each element: columns of equal length, by heading."""

    labels: dict[str, list[Any]]
    figures: dict[str, list[float | None]]

    @classmethod
    def of(cls, result: SimulationResult | Scenario, name: str | None) -> "LabelledFigures":
        """The output or else the query of that name. With no name, all the outputs."""
        labels: dict[str, list[Any]]
        if name is None:
            named = scalars(result.outputs)
            labels, cells = {"name": list(named)}, list(named.values())
        else:
            known = {**result.queries, **result.outputs}
            if name not in known:
                raise KeyError(f"The result has no output or query '{name}'.{suggestion(name, known)}")
            array = Elements.of(name, known[name])
            plain = (f"element_{k}" if k else "element" for k in range(len(array.dimensions)))
            headings = [dimension.name or next(plain) for dimension in array.dimensions]
            labels = {heading: [place[k] for place in array.cells] for k, heading in enumerate(headings)}
            labels, cells = labels or {"name": [name]}, list(array.cells.values())
        rows = [_figures(cell) for cell in cells]
        return cls(labels, {heading: [row[heading] for row in rows] for heading in (rows[0] if rows else ())})

    def as_pandas(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError:
            raise ImportError("A data frame needs pandas. Install it, or use table(), which gives Arrow.") from None
        index = pandas.MultiIndex.from_arrays(list(self.labels.values()), names=list(self.labels))
        return pandas.DataFrame(self.figures, index if index.nlevels > 1 else index.get_level_values(0), dtype=float)

    def as_arrow(self) -> "pyarrow.Table":
        import pyarrow

        # An axis may be named like a figure.
        labels = {f"{name}.label" if name in self.figures else name: cells for name, cells in self.labels.items()}
        figures = {name: pyarrow.array(cells, pyarrow.float64()) for name, cells in self.figures.items()}
        return pyarrow.table(labels | figures)


def _figures(cell: Summary | Estimate) -> dict[str, float | None]:
    estimate = cell.mean if isinstance(cell, Summary) else cell
    low, high = estimate.ci or (None, None)
    if not isinstance(cell, Summary):
        return {"value": estimate.value, "se": estimate.se, "low": low, "high": high}
    figures = {"mean": estimate.value, "mean.se": estimate.se, "mean.low": low, "mean.high": high}
    percentiles = {f"p{key}": found.value for key, found in cell.percentiles.items()}
    return figures | {"std": cell.std.value, "min": cell.min, **percentiles, "max": cell.max}
