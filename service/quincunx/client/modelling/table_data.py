"""Turns the forms in which Python holds a table into plain columns. It imports no library of data frames itself."""

from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Real
from typing import Any


def is_frame(value: Any) -> bool:
    """Whether it is a data frame or an Arrow table."""
    return hasattr(type(value), "columns")


def with_frames_read(request: dict[str, Any]) -> dict[str, Any]:
    """A copy of a request with plain columns wherever its tables, its `set` or a scenario has a data frame."""

    def plain(value: Any, depth: int) -> Any:
        if is_frame(value):
            return {"columns": columns_in(value)} | ({"key": key} if (key := index_name(value)) else {})
        if not isinstance(value, dict):
            return value
        if depth:
            return {name: plain(member, depth - 1) for name, member in value.items()}
        if field := next((field for field in ("rows", "columns") if is_frame(value.get(field))), None):
            return plain(value[field], 0) | {name: member for name, member in value.items() if name != field}
        return value

    found = request | {name: plain(request[name], k) for name, k in (("set", 1), ("scenarios", 2)) if name in request}
    if isinstance(model := request.get("model"), dict) and "tables" in model:
        found["model"] = model | {"tables": plain(model["tables"], 1)}
    return found


def index_name(data: Any) -> str | None:
    """The name of a pandas data frame's index, if it has one."""
    name = getattr(getattr(data, "index", None), "name", None)
    return None if name is None else str(name)


def columns_in(data: Any) -> dict[str, list[Any]]:
    """The columns of a table in any form that `raw_columns` takes, with their cells as JSON has them."""
    return {name: list(map(cell, cells)) for name, cells in raw_columns(data).items()}


def raw_columns(data: Any) -> dict[str, list[Any]]:
    """The columns of a dict of columns, a list of rows, a data frame or an Arrow table. A named index is a column."""
    if hasattr(data, "reset_index"):
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        pairs = list((data.reset_index(named) if named else data).items())
    elif hasattr(data, "__arrow_c_stream__"):
        import pyarrow

        table = pyarrow.table(data)
        pairs = [(name, cells.to_pylist()) for name, cells in zip(table.column_names, table.columns, strict=True)]
    elif isinstance(data, Mapping):
        pairs = list(data.items())
    else:
        rows = list(data)
        if not all(isinstance(row, Mapping) for row in rows):
            raise TypeError("A table is a dict of columns, a list of dicts, a data frame or an Arrow table.")
        pairs = [(name, [row.get(name) for row in rows]) for name in dict.fromkeys(key for row in rows for key in row)]
    columns: dict[str, list[Any]] = {}
    for name, cells in pairs:
        if str(name) in columns:
            raise ValueError(f"Two columns are named {name!r}.")
        if isinstance(cells, str | Mapping) or not hasattr(cells, "__iter__"):
            raise TypeError(f"The column {name!r} should be a list of cells.")
        columns[str(name)] = list(cells)
    return columns


def is_blank(value: Any) -> bool:
    """Whether it stands for a missing value: None, NaN, or one of pandas' own, which cannot be compared."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, Real | Decimal) and value != value


def cell(value: Any) -> Any:
    """A cell as JSON has it. What is missing becomes None, and a date becomes text such as 2027-03-01."""
    if type(value).__module__ == "numpy":
        # Finer than microseconds, a time would come out as a whole number.
        value = (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).item()
    if is_blank(value):
        return None
    if isinstance(value, float | Decimal):
        return float(value)
    if isinstance(value, date):
        return (value.date() if isinstance(value, datetime) and value.time() == time() else value).isoformat()
    if isinstance(value, int | str):
        return value
    raise TypeError(f"A cell or a label is a number or text, not {type(value).__name__}: {value!r:.60}")
