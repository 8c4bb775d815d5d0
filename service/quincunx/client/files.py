"""Request files, in JSON or YAML, and the files that hold their tables."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from quincunx.client.errors import Refused, raising
from quincunx.client.yaml_reader import YamlReader
from quincunx.files.text import decode_text
from quincunx.jobs.documents import decode, screen
from quincunx.jobs.tables.files import with_files_read
from quincunx.schemas.errors import ErrorDetail, InvalidValue, RequestError
from quincunx.schemas.limits import Limits

_NOT_A_REQUEST = (
    "A request is a JSON or YAML file, and this is a table of data. "
    "A table can be fitted, be the rows of a batch, or be named in a model's `tables`."
)
_JSON_HINTS = {
    r"\A\s*```": "Remove the Markdown fence around the request.",
    r"(?m)(?:^|[,{\[])[ \t]*(?://|/\*|#)": "JSON has no comments. Remove them, or write the request in YAML.",
    r",\s*[}\]]": "JSON allows no comma before a closing bracket.",
}
"""Advice for a syntax error, by a pattern in the text outside its strings."""
_JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?')


def load(path: str | PathLike[str], limits: Limits | None = None) -> dict[str, Any]:
    """The request in a JSON or YAML file. Tables that it keeps in files are read in, from paths relative to it."""
    path, limits = Path(path), limits or Limits()
    return with_tables(read_request(path.read_bytes(), path.suffix, limits), path.parent, limits)


def with_tables(request: dict[str, Any], folder: Path, limits: Limits) -> dict[str, Any]:
    """The request with the values of each table that it gives as a `file`. Paths start from `folder`."""

    def open_file(name: str, _: str) -> bytes:
        try:
            with (folder / name).open("rb") as file:
                return file.read(limits.max_upload_bytes + 1)  # The reader refuses a file that is past the limit.
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InvalidValue(f"{(folder / name).absolute()} cannot be read: {reason}.") from None

    with raising(Refused):
        return with_files_read(request, open_file, limits)


def read_request(content: bytes, suffix: str, limits: Limits) -> dict[str, Any]:
    """The request in a file's bytes. The suffix tells JSON from YAML, or else the first characters do."""
    with raising(Refused):
        limits.require("max_body_bytes", len(content), "", "bytes")
        if suffix.lower() in (".csv", ".tsv"):
            raise RequestError.at("", _NOT_A_REQUEST)
        text = decode_text(content)
        if (
            suffix.lower() == ".json"
            or not text.strip()
            or (suffix.lower() not in (".yaml", ".yml") and _is_json(text))
        ):
            document = _read_json(text, limits)
        else:
            screen(document := YamlReader(text, limits).read(), limits)
        if not isinstance(document, dict):
            raise RequestError.at("", "The file should hold a request: an object with named fields.")
        return document


def _read_json(text: str, limits: Limits) -> Any:
    """The document in JSON text. A syntax error gets advice on the slips of people who write it by hand."""
    try:
        return decode(text, limits)
    except RequestError as error:
        if error.code != "malformed_json":
            raise
        bare = _JSON_STRING.sub('""', text)
        hint = next((f" {hint}" for sign, hint in _JSON_HINTS.items() if re.search(sign, bare)), "")
        raise RequestError.of(ErrorDetail("", error.detail + hint), code=error.code) from None


def _is_json(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"', text))
