"""Reads a request's JSON strictly, for the API, the client and the command line alike.

`decode` turns bytes into a document of plain Python values, and `parse` turns that into a typed request. Both refuse
with a list of faults, each with a JSON pointer to its place.
"""

import json
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import chain, filterfalse, islice
from operator import getitem
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from quincunx.files.text import decode_text
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer, suggestion
from quincunx.schemas.limits import Limits

M = TypeVar("M", bound=BaseModel)
MAX_FAULTS = 200
_CONTAINERS, _NUMBERS = (dict, list), (float, int)
_JSON_TYPES = {dict, list, str, float, int, bool, type(None)}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class _Ambiguous(dict[str, Any]):
    """An object in which the keys `repeated` appear more than once."""

    repeated: list[str]


def decode(content: bytes | str, limits: Limits) -> Any:
    """The JSON document in `content`, once it has passed `screen`."""
    text = content if isinstance(content, str) else decode_text(content)
    try:
        document = json.loads(text, object_pairs_hook=_object)
    except RecursionError:
        raise _too_deep(limits) from None
    except ValueError as error:
        advice = " Send it in UTF-8." if "\0" in text else ""
        detail = f"The request is not valid JSON: {error}.{advice}" if text.strip() else "The request is empty."
        raise RequestError.of(ErrorDetail("", detail), code="malformed_json") from None
    screen(document, limits)
    return document


def screen(document: Any, limits: Limits) -> None:
    """Refuse deep nesting, repeated keys, non-finite numbers, text that cannot be stored, and all that is not JSON."""
    if not _is_clean(document, limits) and (faults := list(islice(_faults(document, limits), MAX_FAULTS))):
        raise RequestError.of(*faults)


def parse(schema: type[M], document: Any) -> M:
    """A screened document as a typed request, or a refusal that lists its faults."""
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        errors = islice(_entries(error), MAX_FAULTS)
        raise RequestError.of(*dict.fromkeys(_explain(entry, schema, document) for entry in errors)) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    ambiguous = _Ambiguous(members)
    ambiguous.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
    return ambiguous


def _too_deep(limits: Limits) -> RequestError:
    detail = f"The request is nested deeper than the limit of {limits.max_nesting} levels (max_nesting)."
    return RequestError.of(ErrorDetail("", detail), code="limit_exceeded", limit="max_nesting")


def _is_clean(document: Any, limits: Limits) -> bool:
    """A quick way to see that `_faults` would find none. False means only that it has to look.

    It goes down level by level, and tests all of a level's text, or all its numbers, in one call.
    """
    level = [document]
    for _ in range(limits.max_nesting):
        by_type: defaultdict[type, list[Any]] = defaultdict(list)
        for value in level:
            by_type[type(value)].append(value)
        if not by_type.keys() <= _JSON_TYPES or not _is_plain(by_type[float] + by_type[int]):
            return False
        try:
            text = "".join(chain(by_type[str], *by_type[dict]))
        except TypeError:  # A key is not text.
            return False
        if _UNSTORABLE.search(text):
            return False
        level = list(chain(*map(dict.values, by_type[dict]), *filterfalse(_is_plain, by_type[list])))
        if not level:
            return True
    return False


def _faults(document: Any, limits: Limits) -> Iterator[ErrorDetail]:
    """Walk the document depth first. Each entry of the stack is a container's path and its remaining members."""
    stack: list[tuple[tuple[Any, ...], Iterator[tuple[Any, Any]]]] = [((), iter([(None, document)]))]
    while stack:
        path, members = stack[-1]
        for key, value in members:
            if not isinstance(value, _CONTAINERS):
                if reason := _flaw(value):
                    yield _fault((*path, key)[1:], reason)
            elif len(stack) > limits.max_nesting:
                raise _too_deep(limits)
            elif not _is_plain(value):
                if isinstance(value, dict):
                    yield from _key_faults((*path, key)[1:], value)
                stack.append(((*path, key), iter(value.items()) if isinstance(value, dict) else enumerate(value)))
                break
        else:
            stack.pop()


def _is_plain(container: Any) -> bool:
    """Whether it is empty or a list of finite numbers, which need no look one by one."""
    try:
        return not container or (isinstance(container, list) and math.isfinite(sum(container, 0.0)))
    except (TypeError, OverflowError):
        return False


def _key_faults(path: tuple[Any, ...], members: dict[Any, Any]) -> Iterator[ErrorDetail]:
    for key in getattr(members, "repeated", ()):
        yield _fault((*path, key), "is a duplicate key: it appears more than once")
    for key in members:
        if reason := _flaw(key) if isinstance(key, str) else "is a key that is not text":
            yield _fault((*path, key), reason)


def _flaw(value: Any) -> str | None:
    """What is wrong with a single value, as the end of a sentence."""
    if isinstance(value, _NUMBERS):
        return None if abs(value) <= sys.float_info.max else "is not a finite number"
    if isinstance(value, str):
        return "holds a NUL character or half of a surrogate pair" if _UNSTORABLE.search(value) else None
    return None if value is None else f"is a {type(value).__name__}, which JSON does not have"


def _fault(path: tuple[Any, ...] | list[Any], reason: str, advice: str = "") -> ErrorDetail:
    parts = [_UNSTORABLE.sub("\ufffd", str(part)) for part in path]
    subject = f"'{'.'.join(part[:80] for part in parts)}'" if parts else "The request"
    return ErrorDetail(pointer(*parts), f"{subject} {reason.rstrip('.')}.{advice}")


def _entries(error: ValidationError) -> Iterator[dict[str, Any]]:
    """The entries of a validation error, one at a time: `errors()` takes seconds on a long list of wrong values."""
    text, end = error.json(include_url=False, include_input=False), 0
    while text[end] != "]":
        entry, end = json.JSONDecoder().raw_decode(text, end + 1)
        yield entry


def _explain(error: Mapping[str, Any], schema: type[BaseModel], document: Any) -> ErrorDetail:
    path = _path(error["loc"], document)
    match error["type"]:
        case "missing":
            return _fault([*_path(error["loc"][:-1], document), error["loc"][-1]], "is required")
        case "extra_forbidden":
            known = _fields(schema, path[:-1])
            advice = suggestion(str(path[-1]), known) or f" The fields are: {', '.join(known)}."
            return _fault(path, "is not a known field", advice)
        case "literal_error":
            choices = error["ctx"]["expected"]
            advice = suggestion(str(reduce(getitem, path, document)), re.findall("'(.*?)'", choices))
            return _fault(path, f"should be {choices}", advice)
        case "model_type" | "dict_type":
            return _fault(path, "should be an object")
    subject, found, rest = error["msg"].partition(" should ")
    if found and " " not in subject:
        return _fault(path, f"should {rest.replace(' after validation', '')}")
    return _fault(path, f"is not valid: {error['msg'].removeprefix('Value error, ')}")


def _path(location: list[Any], value: Any) -> list[Any]:
    """The steps of a pydantic location that are in the document. The others name members of a union."""
    path = []
    for step in location:
        if (isinstance(value, dict) and step in value) or (isinstance(value, list) and step in range(len(value))):
            path.append(step)
            value = value[step]
    return path


def _fields(annotation: Any, path: list[Any]) -> list[str]:
    """The field names of the model that stands at `path` under `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        if not path:
            return list(fields)
        return _fields(fields[path[0]].annotation, path[1:]) if path[0] in fields else []
    rest = path[1:] if get_origin(annotation) in (list, dict) else path
    return [name for member in get_args(annotation) for name in _fields(member, rest)]
