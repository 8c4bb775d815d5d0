"""Builds the OpenAPI document.

The routes read and write raw JSON, so FastAPI cannot see their schemas. They declare them with the helpers here.
"""

import json
from functools import cache
from typing import Any, Literal

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from quincunx.analysis.job_kind import JobKind
from quincunx.analysis.kinds import KINDS
from quincunx.api.access import PUBLIC
from quincunx.api.messages.errors import problems
from quincunx.jobs.readers import Option, reader_of
from quincunx.jobs.schema import Derivation, EventPage, Job, JobPage, JobSummary, ModelPage, StoredModel, Tags
from quincunx.schemas.batch import RowPage
from quincunx.schemas.request import SimulationRequest
from quincunx.schemas.results import Validation

ANY_JOB = "Job"
FILE = {"type": "string", "format": "binary"}
_EXAMPLE_WAIT_SECONDS = 30
_SCHEMAS = "#/components/schemas/"
_OTHER_ANSWERS = (JobPage, EventPage, RowPage, ModelPage, StoredModel, Validation)

Schema = dict[str, Any]


def _class_name(kind: str) -> str:
    return kind.title().replace("-", "")


@cache
def job_model(name: str) -> type[BaseModel]:
    """The schema of a job of one kind, with that kind's request and result."""
    if (kind := KINDS.get(name)) is None:
        return Job
    fields: dict[str, Any] = {"kind": Literal[name], "request": kind.request, "result": kind.result | None}
    return create_model(
        f"{_class_name(name)}Job", __base__=JobSummary, __doc__=f"A job of the kind `{name}`.", **fields
    )


@cache
def _body_model(name: str) -> type[BaseModel]:
    """The schema of what is posted for one kind: its request, and the fields that `jobs.composition` takes off."""
    request, optional = KINDS[name].request, dict[str, Any]()
    bases: tuple[type[BaseModel], ...] = (Tags, request)
    if issubclass(request, SimulationRequest):
        bases = (Derivation, *bases)
        for field_name, field in request.model_fields.items():
            if field.is_required():
                optional[field_name] = (
                    field.annotation,
                    Field(default_factory=dict, description="Needed without `from`."),
                )
    return create_model(f"{_class_name(name)}Body", __base__=bases, __doc__=f"What makes a `{name}` job.", **optional)


def _reference(model: type[BaseModel] | str) -> dict[str, str]:
    return {"$ref": _SCHEMAS + (model if isinstance(model, str) else model.__name__)}


def returns(model: type[BaseModel] | str, description: str) -> dict[str, Any]:
    """An entry of a route's `responses`, for a JSON answer."""
    return {"description": description, "content": {"application/json": {"schema": _reference(model)}}}


def submission_responses(kind: JobKind[Any] | None) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that makes a job of this kind, or of any."""
    model = job_model(kind.name) if kind else ANY_JOB
    location = {"Location": {"description": "The job's path.", "schema": {"type": "string"}}}
    retry = {"Retry-After": {"description": "Seconds until it is worth asking.", "schema": {"type": "integer"}}}
    return {
        201: returns(model, "The job, which ended within `wait`. See its `status`.") | {"headers": location},
        202: returns(model, "The job, which is stored and has not ended yet.") | {"headers": location | retry},
    }


def request_body(kind: JobKind[Any]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads this kind's body: each form that it may take, and its options."""
    reader, content = reader_of(kind.name), dict[str, Any]()
    if reader.takes_json:
        # As text, because FastAPI would drop the nulls of an example. `_complete` reads them back.
        examples = {title: {"summary": title, "value": json.dumps(value)} for title, value in kind.examples.items()}
        content["application/json"] = {"schema": _reference(_body_model(kind.name)), "examples": examples}
    if reader.parts:
        parts = {name: FILE | {"description": description} for name, description in reader.parts.items()}
        # With no part required, any object would pass as the body in a generated TypeScript client.
        content["multipart/form-data"] = {"schema": {"type": "object", "properties": parts, "required": [*parts][:1]}}
    if reader.file:
        content["application/octet-stream"] = {"schema": FILE | {"description": reader.file}}
    parameters = [_parameter(name, option) for name, option in reader.options.items()]
    return {"requestBody": {"required": True, "content": content}} | ({"parameters": parameters} if parameters else {})


def _parameter(name: str, option: Option) -> dict[str, Any]:
    schema = {"type": "array", "items": {"type": option.type}} if option.repeats else {"type": option.type}
    return {"name": name, "in": "query", "description": option.description, "schema": schema}


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    jobs = {name: job_model(name) for name in KINDS}
    bodies = [_body_model(name) for name in KINDS if reader_of(name).takes_json]
    ours = _definitions([*jobs.values(), *bodies, *_OTHER_ANSWERS])
    for name in _definitions(bodies):
        _describe_defaults(ours[name])
    for name, schema in ours.items():
        _end_bare_recursion(schema, _reference(name))
    ours[ANY_JOB] = {
        "oneOf": [_reference(model) for model in jobs.values()],
        "discriminator": {
            "propertyName": "kind",
            "mapping": {name: _reference(model)["$ref"] for name, model in jobs.items()},
        },
    }
    schemas = spec.get("components", {}).get("schemas", {}) | ours
    bearer = {"type": "http", "scheme": "bearer", "description": "The secret of a key in `QUINCUNX_API_KEYS`, if set."}
    spec["components"] = {"schemas": dict(sorted(schemas.items())), "securitySchemes": {"key": bearer}}
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            _complete(path, operation)
    return spec


class _WithoutFieldTitles(GenerateJsonSchema):
    """Client generators name a class after a field's title, and two fields of one name would then clash."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _definitions(models: list[type[BaseModel]]) -> dict[str, Schema]:
    """The schemas of these models and of all that they use, by name."""
    _, top = models_json_schema(
        [(model, "validation") for model in models],
        ref_template=_SCHEMAS + "{model}",
        schema_generator=_WithoutFieldTitles,
    )
    return top["$defs"]


def _describe_defaults(schema: Schema) -> None:
    """Move the defaults of a request's fields into their descriptions.

    A generated client would otherwise require such a field, or always send it. With `from`, what it sent would then
    replace the stored model's own settings.
    """
    for field in schema.get("properties", {}).values():
        if (default := field.pop("default", None)) is not None:
            field["description"] = f"{field.get('description', '')} The default is `{json.dumps(default)}`.".lstrip()


def _end_bare_recursion(schema: Schema, itself: dict[str, str]) -> None:
    """Where a schema is a list of itself, let the items be anything: a generated TypeScript type cannot say more."""
    if schema.get("items") == itself:
        schema["items"] = {}
    for member in schema.get("anyOf", ()):
        _end_bare_recursion(member, itself)


def _complete(path: str, operation: dict[str, Any]) -> None:
    """Add what all operations share, and read the examples back from text."""
    shared = {403: "A foreign `Host` or `Origin`."}
    if not PUBLIC.fullmatch(path):
        operation["security"] = [{"key": []}]
        shared |= {401: "The key is missing or wrong.", 503: "The database is unavailable."}
    if path.startswith("/v1/"):
        shared[422] = "The request cannot be carried out as it is written."
    added = {str(status): {"description": text} | problems(status)[status] for status, text in shared.items()}
    operation["responses"] = dict(sorted((added | operation["responses"]).items()))
    content = operation["responses"].get("200", {}).get("content")
    if content and not any(media_type.startswith(("application/json", "text/")) for media_type in content):
        content["application/octet-stream"] = {"schema": FILE}  # A generated client drops a type that it does not know.
    for parameter in operation.get("parameters", ()):
        if parameter["name"] == "wait":  # Swagger UI fills it in, so that a first try shows a result.
            parameter["example"] = _EXAMPLE_WAIT_SECONDS
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    for example in body.get("examples", {}).values():
        example["value"] = json.loads(example["value"])
