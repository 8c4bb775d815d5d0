"""What all request and result schemas share. Schema modules import no numerical library, so clients load fast."""

import operator
import secrets
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Request(BaseModel):
    """Part of a request: nothing unknown, nothing coerced from text, no non-finite number."""

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )


class Record(BaseModel):
    """Part of a result."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def optional(default: Any = None) -> Any:
    """A field that is left out of the JSON where it does not apply."""
    return Field(default, exclude_if=partial(operator.is_, None))


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _seed(value: Any) -> Any:
    return secrets.randbelow(2**53) if value is None else _whole(value)


WHOLE = BeforeValidator(_whole)
"""Lets an integer field take `1e6`. It goes after the field's bounds."""

Seed = Annotated[
    int,
    Field(ge=0, lt=2**128, default_factory=lambda: _seed(None), description="Drawn below 2^53 if missing."),
    BeforeValidator(_seed),
]
Matrix = list[list[float]]


class Estimate(Record):
    """A sampled number with its 95% interval."""

    value: float | None
    se: float | None = None
    """The standard error, for the sampler used."""
    ci: tuple[float, float] | None = None
    """Null where no interval would be honest; a warning then says why."""


class Notice(Record):
    """A warning."""

    code: str
    message: str


class Histogram(Record):
    edges: list[float]
    counts: list[int] | list[float]
    """Trials per bin. Weighted trials give fractions."""


class Result(Record):
    """What every kind of job returns."""

    engine: dict[str, str] = Field(default_factory=dict)
    """Versions of the engine and its libraries."""
    digest: str = ""
    """A hash of the result's numbers."""
    warnings: list[Notice] = Field(default_factory=list)


def label_text(label: str | float) -> str:
    """A label as it stands in an element's name."""
    return label if isinstance(label, str) else repr(label + 0).removesuffix(".0")
