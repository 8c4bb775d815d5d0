"""How each kind of job reads the body of a POST into one JSON document.

A kind's entry in `READERS` is all that the API needs in order to take its files and query parameters, to describe them
in the OpenAPI document, and to refuse any other parameter. A kind with no entry takes JSON alone.
"""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from quincunx.analysis.batch.table import read_rows
from quincunx.jobs.documents import decode, screen
from quincunx.jobs.forms import Body, Unpacked, is_form, is_json, parts_of, truth, unpack
from quincunx.jobs.uploads import fit_document
from quincunx.schemas.errors import RequestError, pointer
from quincunx.schemas.limits import Limits


class Option(NamedTuple):
    """A query parameter."""

    type: str
    """As JSON Schema names it."""
    description: str
    repeats: bool = False


@dataclass(frozen=True)
class BodyReader:
    """The forms that one kind of job's body may take, and how to read them."""

    read: Callable[[Body, Limits], Any]
    """Gives a screened document, or raises a `RequestError`. It runs in a sandbox."""
    options: Mapping[str, Option] = field(default_factory=dict)
    file: str | None = None
    """If the body may be a file: a description of it."""
    parts: Mapping[str, str] = field(default_factory=dict)
    """If the body may be a form: a description of each of its files, by name."""
    takes_json: bool = True
    takes_tables: bool = False
    """Whether a form's further files are the tables of a model, which `tables.parts` reads."""

    def size_limits(self, content_type: str) -> tuple[str, ...]:
        """The names of the limits on a body. The API applies the largest, and `read` the one that fits."""
        may_hold_files = self.file or (self.parts and is_form(content_type))
        return ("max_body_bytes", "max_upload_bytes") if may_hold_files else ("max_body_bytes",)


def _read_json(body: Body, limits: Limits) -> Any:
    limits.require("max_body_bytes", len(body.content), "", "bytes")
    return decode(body.content, limits)


def _unpack(body: Body, kind: str) -> Unpacked:
    reader = READERS[kind]
    repeats = {name: option.repeats for name, option in reader.options.items()}
    return unpack(body, repeats, reader.parts, only_named=reader.takes_tables)


def _joined(options: dict[str, list[str]], limits: Limits) -> dict[str, str]:
    """The options, screened, with the values of each joined by commas."""
    joined = {name: ",".join(values) for name, values in options.items()}
    screen(joined, limits)
    return joined


def _only_file(files: dict[str, bytes]) -> bytes:
    if len(files) != 1:
        raise RequestError.at("", f"The form should hold one file, and it holds {len(files)}.")
    return next(iter(files.values()))


def _with_fields(document: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A JSON request together with the fields that came beside it, as options or files."""
    if both := given.keys() & document.keys():
        raise RequestError.at(pointer(min(both)), f"'{min(both)}' is given both in the request and beside it.")
    return document | given


def _read_simulation(body: Body, limits: Limits) -> Any:
    """JSON, or a form that has it as `request`."""
    files, _ = _unpack(body, "simulation")
    if not files:
        raise RequestError.at("", "The form needs a part named 'request', with the request as JSON.")
    return _read_json(Body(files.get("request", files.get("", b""))), limits)


def _read_fit(body: Body, limits: Limits) -> Any:
    """A JSON request, a table file, or a form with one such file."""
    files, options = _unpack(body, "fit")
    file_name = next((part.file_name for part in parts_of(body) if part.file_name), None)
    return fit_document(_only_file(files), _joined(options, limits), limits, file_name)


def _read_batch(body: Body, limits: Limits) -> Any:
    """JSON; or a table of rows, for the stored model that the options name; or a form with a request and a table."""
    files, listed = _unpack(body, "batch")
    options = _joined(listed, limits)
    if "" in files:
        files = {"request" if is_json(files[""]) or not files[""].strip() else "rows": files[""]}
    if "request" not in files and "model" not in options:
        raise RequestError.at(
            "", "Send a JSON request. A table of rows needs ?model=NAME, or a form that also has `request`."
        )
    document = _read_json(Body(files["request"]), limits) if "request" in files else {}
    if not isinstance(document, dict):
        return document  # The schema will refuse it.

    given: dict[str, Any] = {}
    if origin := {name: options.pop(name) for name in ("model", "version") if name in options}:
        if re.fullmatch(r"[0-9]{1,10}", version := origin.get("version", "")):
            given["from"] = {**origin, "version": int(version)}
        else:
            given["from"] = origin
    if "rows" in files:
        given["rows"] = read_rows(files["rows"], limits, **options)
        screen(given["rows"], limits)
    elif options:
        raise RequestError.at("", f"`{min(options)}` applies only to a table of rows in a file.")
    return _with_fields(document, given)


def _read_workbook(body: Body, limits: Limits) -> Any:
    """A workbook, a form with one, or the JSON document that this makes of one, which is what the client posts.

    The file goes into the document, so that the stored request can be replayed without it.
    """
    files, options = _unpack(body, "workbook")
    content = _only_file(files)
    given: dict[str, Any] = {name + "s": options[name] for name in ("output", "input") if name in options}
    for text in options.get("accept_differences", ()):
        given["accept_differences"] = truth(text)
    screen(given, limits)
    if not content.lstrip().startswith(b"{"):
        limits.require("max_upload_bytes", len(content), "", "bytes")
        return {"file": base64.b64encode(content).decode(), **given}
    return _with_fields(decode(content, limits), given)


_TABLE_FILE = "A CSV, TSV or XLSX file."
_TABLE_OPTIONS = {
    "decimal": Option("string", "For a file: the decimal mark, `.` or `,`, where the file leaves it in doubt."),
    "missing": Option("string", "For a file: codes for missing values, such as `-999`, separated by commas.", True),
    "lines": Option("string", "For a file: the lines to read, as `FIRST:LAST`, or several such ranges.", True),
}
_FIT_OPTIONS = {
    "column": Option("string", "For a file: the column to fit. Not needed if only one holds numbers."),
    "censored": Option("string", "For a file: a column that flags right-censored values, or `COLUMN=VALUE`."),
    "lower": Option("number", "Values below this were never recorded."),
    "upper": Option("number", "Values above this were never recorded."),
    "families": Option("string", "The families to try, separated by commas.", True),
    "seed": Option("integer", "The seed."),
    "resamples": Option("integer", "Bootstrap samples behind each p-value and interval."),
    "free_loc": Option("boolean", "Also estimate where continuous half-line families start."),
}
_BATCH_OPTIONS = {
    "model": Option("string", "The stored model to start from, for a body that is a table of rows."),
    "version": Option("integer", "That model's version. By default, the latest."),
    "sheet": Option("string", "For a workbook: the sheet that holds the rows, if several could."),
}
_ROWS_FILE = f"{_TABLE_FILE} A column `id` names the rows, and every other header is a name to set."
_TABLES = 'A table in it may be `{"file": NAME, "key": COLUMN}`, where NAME is a further part or its file name.'
_WORKBOOK_FILE = "An XLSX or XLSM file."
_WORKBOOK_OPTIONS = {
    "output": Option("string", "A cell, a range or a defined name to summarise, such as `Sheet name!B7`.", True),
    "input": Option("string", "A number or formula to put in a cell, such as `Sheet name!B3=RiskPert(8,10,20)`.", True),
    "accept_differences": Option("boolean", "Go on even if cells differ from the values that the workbook saved."),
}

JSON_READER = BodyReader(_read_json)
READERS = {
    "simulation": BodyReader(
        _read_simulation, parts={"request": f"The request, as JSON. {_TABLES}"}, takes_tables=True
    ),
    "fit": BodyReader(_read_fit, _FIT_OPTIONS | _TABLE_OPTIONS, file=_TABLE_FILE, parts={"file": _TABLE_FILE}),
    "workbook": BodyReader(
        _read_workbook, _WORKBOOK_OPTIONS, file=_WORKBOOK_FILE, parts={"file": _WORKBOOK_FILE}, takes_json=False
    ),
    "batch": BodyReader(
        _read_batch,
        _BATCH_OPTIONS | _TABLE_OPTIONS,
        file=_ROWS_FILE,
        parts={"request": f"The rest of the request, as JSON. {_TABLES}", "rows": _ROWS_FILE},
        takes_tables=True,
    ),
}


def reader_of(kind: str) -> BodyReader:
    return READERS.get(kind, JSON_READER)
