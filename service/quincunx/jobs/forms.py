"""The body of a POST, and the parts of one that is a multipart form."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from python_multipart import FormParser
from python_multipart.multipart import Field, File, parse_options_header

from quincunx.files.text import decode_text
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer, suggestion

_JSON_START = re.compile(r"\s*(\{|\[\s*(-?\d[\d.eE+-]*\s*,|\]))")  # A heading such as "[kg]" is not JSON.


@dataclass(frozen=True)
class Body:
    """What a POST brought."""

    content: bytes
    content_type: str = ""
    options: Mapping[str, list[str]] = field(default_factory=dict)
    """The values of those of its reader's options that are in the query."""


class Part(NamedTuple):
    """One field or file of a form."""

    name: str
    content: bytes
    file_name: str | None
    """None if it was sent as a plain field."""


class Unpacked(NamedTuple):
    """A body sorted into files and options."""

    files: dict[str, bytes]
    """By name. A body that is not a form is one file, named ""."""
    options: dict[str, list[str]]
    """From the query and the form together, without empty values."""


def is_json(content: bytes) -> bool:
    """Whether a body is JSON. Its label is no guide: `curl -d` calls everything a form, and many clients JSON."""
    return bool(_JSON_START.match(decode_text(content)))


def unpack(body: Body, options: Mapping[str, bool], files: Collection[str], only_named: bool = False) -> Unpacked:
    """The files and the options of a body, whether or not it is a form.

    `options` says of each option whether it may repeat. `files` names the parts that count as files even when they are
    sent as plain fields. Any other plain field is refused. With `only_named`, a form's other files are passed over.
    """
    found = Unpacked({}, {name: list(filter(None, values)) for name, values in body.options.items() if any(values)})
    for name, content, file_name in parts_of(body):
        has_file_name = file_name is not None
        if has_file_name and only_named and name and name not in files:
            continue
        if has_file_name or name in files:
            if name in found.files:
                raise RequestError.at("", f"The form should hold one file named '{name[:100]}', and it holds more.")
            if content or has_file_name:
                found.files[name] = content
        elif name not in options:
            known = [*files, *options]
            hint = suggestion(name, known) or f" It takes {', '.join(known)}."
            raise RequestError.at("", f"The form's field '{name[:100]}' is not known.{hint}")
        elif text := content.decode(errors="replace"):
            values = found.options.setdefault(name, [])
            if values and text not in values and not options[name]:
                raise RequestError.at(pointer(name), f"'{name}' is given twice, with different values.")
            values += [text] * (text not in values)
    return found


def truth(text: str) -> bool | str:
    """An option as true or false. Other text is left for the schema to refuse."""
    return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)


def is_form(content_type: str) -> bool:
    return parse_options_header(content_type)[0].lower() == b"multipart/form-data"


def parts_of(body: Body) -> list[Part]:
    """The parts of a form. A body that is not a form is one file, with no name."""
    if not is_form(body.content_type):
        return [Part("", body.content, "")]
    parameters = parse_options_header(body.content_type)[1]
    fields: list[Field] = []
    files: list[File] = []
    try:
        parser = FormParser(
            "multipart/form-data",
            fields.append,
            files.append,
            boundary=parameters.get(b"boundary"),
            config={"MAX_MEMORY_FILE_SIZE": len(body.content)},
        )
        parser.write(body.content)
        parser.finalize()
    except ValueError as error:
        raise RequestError.of(ErrorDetail("", f"The form cannot be read: {error}"), code="malformed_form") from None
    parts = [Part(_name(part), part.value or b"", None) for part in fields]
    for file in files:
        file.file_object.seek(0)
        parts.append(Part(_name(file), file.file_object.read(), (file.file_name or b"").decode(errors="replace")))
    return parts


def _name(part: Field | File) -> str:
    return (part.field_name or b"").decode(errors="replace")
