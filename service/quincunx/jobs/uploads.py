"""Turns whatever is posted for a fit (JSON, a file, or a form with a file) into one JSON document."""

import re
from collections.abc import Mapping
from typing import Any

from quincunx.jobs.documents import decode, screen
from quincunx.jobs.forms import is_json, truth
from quincunx.presentation.text import printable
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits

_LONGEST_NAME = 200
_IN_A_LIST = {
    "missing": " In a list, a missing value is null.",
    "censored": " In a list, a censored value is a pair, such as [5, null].",
}
_NUMBER = re.compile(r"[-+]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})([eE][-+]?\d{1,2})?")


def fit_document(body: bytes, options: dict[str, str], limits: Limits, file_name: str | None = None) -> Any:
    """The request for a fit. A file's values go into it, so that it can be replayed without the file."""
    screen(options, limits)

    if is_json(body):
        limits.require("max_body_bytes", len(body), "", "bytes")
        if not isinstance(document := decode(body, limits), dict):
            raise RequestError.at("", 'Send the values inside an object: {"data": [...]}.')
        refuse_file_options(options)
    else:
        layout = {name: options.get(name) for name in ("decimal", "missing", "lines", "censored")}
        document = file_request(body, file_name, options.get("column"), limits, **layout)

    for name, value in _members(options).items():
        if document.setdefault(name, value) != value:
            raise RequestError.at(f"/{name}", f"'{name}' has one value in the body and another in the query.")
    return document


def file_request(content: bytes, name: str | None, column: str | None, limits: Limits, **layout: Any) -> dict[str, Any]:
    """The request to fit one column of a file. `layout` has the other options of `read_named_column`."""
    from quincunx.files.tables.reading import read_named_column

    header, values = read_named_column(content, column, limits, **layout)
    source = {key: printable(text[:_LONGEST_NAME]) for key, text in (("file", name), ("column", header)) if text}
    return {"data": values} | ({"source": source} if source else {})


def refuse_file_options(options: Mapping[str, object]) -> None:
    """Refuse the options for reading a file if the data is a list of values, on which they would have no effect."""
    for name in ("column", "decimal", "missing", "lines", "censored"):
        if options.get(name) not in (None, ""):
            advice = _IN_A_LIST.get(name, "")
            detail = f"`{name}` applies only to a data file.{advice}"
            raise RequestError.at(f"/{name}", detail)


def _members(options: dict[str, str]) -> dict[str, Any]:
    """The options that are fields of a fit's request, as JSON would have them."""
    members: dict[str, Any] = {}
    if families := [name.strip() for name in options.get("families", "").split(",") if name.strip()]:
        members["families"] = families
    for name in ("seed", "resamples"):  # Other text is left for the schema to refuse.
        if text := options.get(name):
            members[name] = int(text) if text.isdecimal() and len(text) < 100 else text
    for name in ("lower", "upper"):
        if text := options.get(name):
            members[name] = float(text) if _NUMBER.fullmatch(text) else text
    if text := options.get("free_loc"):
        members["free_loc"] = truth(text)
    return members
