"""Turns the many forms in which Python holds a batch's rows into the one that a request has."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from quincunx.client.errors import Refused, raising
from quincunx.client.modelling.table_data import is_blank, is_frame, raw_columns
from quincunx.schemas.limits import Limits

Rows = Iterable[Mapping[str, Any]] | Mapping[Any, Mapping[str, Any]] | str | PathLike[str]
"""Records, a data frame or an Arrow table; the values to set for each id; or the path of a CSV or XLSX file."""


def as_rows(rows: Any, limits: Limits, **layout: Any) -> list[dict[str, Any]]:
    """The rows as a request has them. `layout` has the options for reading a file, such as `decimal`."""
    layout = {name: value for name, value in layout.items() if value is not None}
    if isinstance(rows, str | PathLike):
        from quincunx.analysis.batch.table import read_rows

        with raising(Refused):
            return read_rows(Path(rows).read_bytes(), limits, **layout)
    if layout:
        raise TypeError(f"{min(layout)}= applies only to rows in a file.")
    if isinstance(rows, Mapping):
        return [{"id": name, "set": values} for name, values in rows.items()]
    if is_frame(rows):
        columns = raw_columns(rows)
        rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return [_from_record(record) for record in rows]


def _from_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record is a row already, or is like a line of a table: `id`, and a value or a blank for each name to set."""
    if isinstance(record.get("set"), Mapping):
        return dict(record)
    values = {name: value for name, value in record.items() if not is_blank(value)}
    return {"id": values.pop("id", None), "set": values}
