"""Reads a request's tables from the parts of the form that brought it. A server has no other source of files."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath
from typing import Any

from quincunx.jobs.forms import Body, Part, is_form, parts_of
from quincunx.jobs.tables.files import with_files_read
from quincunx.schemas.errors import InvalidValue, RequestError
from quincunx.schemas.limits import Limits

_MOST_LISTED = 10


class TableParts:
    """The files of a form, apart from those that have a meaning of their own, such as `request`."""

    def __init__(self, body: Body, reserved: Collection[str]) -> None:
        parts = parts_of(body) if is_form(body.content_type) else []
        self._files = [part for part in parts if part.file_name is not None and part.name not in reserved]
        self._reserved = ", ".join(map(repr, reserved))
        self._unused = dict.fromkeys(self._files)

    def hashes(self) -> list[list[str]]:
        """What tells these files from any others, for an idempotency key."""
        return sorted([f.name, f.file_name or "", hashlib.sha256(f.content).hexdigest()] for f in self._files)

    def read_into(self, request: Any, limits: Limits, base: Mapping[str, Any] | None) -> Any:
        """The request with its tables' values. A file that no table names is refused, as it would have no effect."""
        request = with_files_read(request, self._open, limits, base)
        for part in self._unused:
            detail = f"A form's file should be {self._reserved} or the `file` of a table, not {_shown(part)}."
            raise RequestError.at("", detail)
        return request

    def _open(self, file: str, table: str) -> bytes:
        """Looks for a part or a file of that name, then a part named after the table, then the path's last step."""
        last = PureWindowsPath(file).name  # Clients send a file's name without its folders. This splits at / and \\.
        found = (
            [part for part in self._files if part.name == file]
            or [part for part in self._files if part.file_name == file]
            or [part for part in self._files if part.name == table]
            or [part for part in self._files if last in (part.name, part.file_name) and part in self._unused]
        )
        if len(set(found)) > 1:
            raise InvalidValue("Several of the form's files have this name. Give each part a name of its own.")
        if not found:
            sent = ", ".join(map(_shown, self._files[:_MOST_LISTED]))
            raise InvalidValue(
                "No such file was sent, and a server opens no path. Post a multipart form, with the JSON as the part "
                "`request` and the file as another part; or use the command line or the Python client, which read it."
                + (f" The form has {sent}." if sent else "")
            )
        self._unused.pop(found[0], None)
        return found[0].content


def _shown(part: Part) -> str:
    return ascii(part.name[:100]) + (f" ({(part.file_name or '')[:100]!a})" if part.file_name != part.name else "")
