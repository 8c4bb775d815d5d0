"""Turns the editor's text into a request, and a stored request into text for the editor.

These functions run in a child process, through `Checker.run`.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from pydantic import ValidationError

from quincunx.client.errors import Refused
from quincunx.client.files import read_request
from quincunx.client.workbooks import as_yaml
from quincunx.jobs.tables.files import with_files_read
from quincunx.schemas.errors import ErrorDetail, InvalidValue, RequestError
from quincunx.schemas.limits import Limits
from quincunx.schemas.request import SimulationRequest

BLANK = """\
# Give each uncertain input a distribution, combine the inputs in formulas, and ask your questions.
model:
  variables:
    days: pert(8, 10, 20)
queries:
  late: P(days > 15)
"""


class Draft(NamedTuple):
    """What is in the editor."""

    text: str
    """YAML or JSON."""
    title: str
    """For a text that has none."""
    tables: Mapping[str, bytes]
    """The attached files, by name."""

    @property
    def size(self) -> int:
        return len(self.text) + sum(map(len, self.tables.values()))


class Source(NamedTuple):
    """A stored document to open in the editor."""

    document: str
    """JSON text: a request, or a result whose `request` is one."""
    is_result: bool = False
    has_defaults: bool = False
    """Whether every default is filled in, as in a job's request."""
    labels: Mapping[str, str] = {}
    variables: Mapping[str, str] = {}
    """To add to the model. One that exists is replaced, and keeps its unit and description."""


def request_json(draft: Draft, limits: Limits) -> bytes:
    """The request that a draft stands for, with its tables read in, as the command line would post it."""

    def open_file(name: str, _: str) -> bytes:
        if (content := draft.tables.get(PureWindowsPath(name).name)) is None:  # A browser sends no folders.
            raise InvalidValue("No file of this name is attached. Attach it below the editor.")
        return content

    try:
        written = read_request(draft.text.encode(), "", limits)
    except Refused as refusal:
        faults = (ErrorDetail(**fault.model_dump()) for fault in refusal.problem.errors)
        raise RequestError.of(*faults, code=refusal.problem.code) from None
    request = with_files_read(written, open_file, limits)
    if draft.title:
        request.setdefault("title", draft.title)
    return json.dumps(request, separators=(",", ":"), ensure_ascii=False).encode()


def editable_text(source: Source) -> str:
    """A stored request as YAML, without its title, which the editor shows apart."""
    request = json.loads(source.document)
    if source.is_result:
        request = request["request"]
    if source.has_defaults:
        request = without_defaults(request)
    request.pop("title", None)
    variables = request["model"].setdefault("variables", {})
    for name, expression in source.variables.items():
        old = variables.get(name)
        kept = {key: old[key] for key in ("unit", "description") if key in old} if isinstance(old, dict) else {}
        variables[name] = {"expr": expression} | kept if kept else expression
    return as_yaml(request | ({"labels": source.labels} if source.labels else {}))


def without_defaults(request: dict[str, Any]) -> dict[str, Any]:
    """A job's request as a person would write it. One that this release refuses stays whole, to be mended."""
    with suppress(ValidationError):
        return SimulationRequest.model_validate(request).model_dump(mode="json", exclude_defaults=True)
    return request
