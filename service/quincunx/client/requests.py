"""Turns whatever a caller passes as a model into the JSON of a request."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from quincunx.client.errors import succeeded
from quincunx.client.files import load, with_tables
from quincunx.client.modelling.expressions import Expr
from quincunx.client.modelling.model import Model, with_fields
from quincunx.client.modelling.table_data import with_frames_read
from quincunx.client.workbooks import is_workbook
from quincunx.jobs.schema import Job, JobSummary, ModelSummary
from quincunx.schemas.base import Result
from quincunx.schemas.limits import Limits

if TYPE_CHECKING:
    from quincunx.client.results import JobResult

Runnable: TypeAlias = "Model | Expr | Mapping[str, Any] | str | PathLike[str] | ModelSummary | JobSummary | JobResult"
"""A model, one value, a request or the path of one; or a stored model, a job or a result to start from."""


def as_request(model: Any, fields: Mapping[str, Any], limits: Limits, kind: str = "simulation") -> dict[str, Any]:
    """The JSON of a request for a `simulation` or a `batch`, from a `Runnable` and further fields.

    Any files that it names are read in, under `limits`.
    """
    return with_tables(with_frames_read(_assembled(model, fields, limits, kind)), Path(), limits)


def _assembled(model: Any, fields: Mapping[str, Any], limits: Limits, kind: str) -> dict[str, Any]:
    if isinstance(model, Result):
        model = getattr(model, "job", model)
    if isinstance(model, Job) and model.kind == "workbook":
        model = (succeeded(model).result or {})["request"]
    elif is_workbook(model):
        raise TypeError("Import the workbook first, with convert(path), and pass its result.")
    if isinstance(model, Job) and not model.id:
        return _following_local_job(model, with_fields({}, fields), kind)
    if isinstance(model, JobSummary):
        model = {"from": {"job": model.id}}
    elif isinstance(model, ModelSummary):
        model = stored(model.name, model.version)
    elif isinstance(model, Expr):
        model = Model({model.name or "value": model})
    elif isinstance(model, str | PathLike):
        model = load(model, limits)
    if isinstance(model, Model):
        request = model.request(**fields)
        if kind == "batch" and fields.get("outputs") is None:  # A batch has no use for the default outputs.
            del request["outputs"]
        return request
    if not isinstance(model, Mapping):
        raise TypeError(f"Expected a Model, a value, a request or a path, not {model!r:.60}. A query goes in queries=.")
    return with_fields(model, fields)


def stored(name: str, version: int | None = None) -> dict[str, Any]:
    """A request that runs a model stored on the server: by default, its latest version."""
    return {"from": {"model": name} | ({} if version is None else {"version": version})}


def _following_local_job(job: Job, fields: dict[str, Any], kind: str) -> dict[str, Any]:
    """A job that ran in process has no id for `from` to name, so its request is merged here, as a server would."""
    from quincunx.jobs.composition import merged_request
    from quincunx.schemas.batch import BatchRequest
    from quincunx.schemas.request import SimulationRequest

    base = job.request | {"title": job.title, "labels": job.labels}
    return merged_request(BatchRequest if kind == "batch" else SimulationRequest, base, fields)


def encoded(request: Any) -> bytes:
    return json.dumps(request, separators=(",", ":"), default=_as_json).encode()


def _as_json(value: Any) -> Any:
    if hasattr(value, "__array__"):
        return value.__array__().tolist()
    raise TypeError(f"A request is JSON data, and cannot hold {value!r:.60}. Put uncertain values in a qx.Model.")
