"""A job as one self-contained HTML page."""

import base64
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from quincunx.engine.context import Context
from quincunx.presentation.tables.table import Column, Table
from quincunx.report.charts.catalogue import subject_of
from quincunx.report.charts.vega import FONT_RULE
from quincunx.report.sections import batch, correlations, fit, simulation, workbook
from quincunx.report.sections.blocks import Report, Section

_STYLE = files(__package__).joinpath("page.css").read_text()
_STYLE_HASHES = " ".join(
    f"'sha256-{base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()}'" for style in (_STYLE, FONT_RULE)
)
POLICY = f"default-src 'none'; style-src {_STYLE_HASHES}; img-src data:; base-uri 'none'; form-action 'none'"
"""The content security policy of a page or a chart: it runs no script and loads nothing."""

_LONGEST_TEXT = 600
_MOST_ROWS = 100
_REPORTS: dict[str, Callable[[Any], Report]] = {
    "simulation": simulation.report,
    "batch": batch.report,
    "fit": fit.report,
    "workbook": workbook.report,
    "nearest-correlation": correlations.nearest,
    "correlate": correlations.correlate,
}
_STATES = {
    "queued": ("The job is waiting its turn", "This page reloads until the report is ready."),
    "running": ("The job is running", "This page reloads until the report is ready."),
    "cancelled": ("The job was cancelled", "It has no result. Run it again to get one."),
    "failed": ("The job failed", "It has no result."),
}


def _bounded(value: Any) -> Any:
    """Cut short any long text that goes into the page."""
    is_long = isinstance(value, str) and not isinstance(value, Markup) and len(value) > _LONGEST_TEXT
    return value[:_LONGEST_TEXT] + "…" if is_long else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    finalize=_bounded,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["most_rows"] = _MOST_ROWS
_TEMPLATES.tests["a"] = lambda block, name: type(block).__name__ == name


def render(job: Mapping[str, Any], context: Context | None = None) -> str:
    """The report of a job, given as its JSON object. One that succeeded needs only `kind`, `request` and `result`."""
    result, error = job.get("result") or {}, job.get("error") or {}
    if result:
        with np.errstate(all="ignore"):
            report = _REPORTS[job["kind"]](subject_of(job, context or Context()))
        if job["kind"] == "fit":
            report = fit.with_source(report, job["request"].get("source") or {})
        if title := job.get("title"):
            report = replace(report, title=title, lead=f"{report.title}. {report.lead}")
    else:
        report = Report(*_STATES[job["status"]])
        if job["status"] == "cancelled" and job.get("progress"):
            report = replace(report, lead=f"It was {int(100 * job['progress'])}% done. {report.lead}")
    if faults := [fault for fault in error.get("errors", []) if fault["detail"] != error["detail"]]:
        rows = [[fault["pointer"], fault["detail"]] for fault in faults]
        report = replace(report, sections=[Section("Faults", [Table([Column("Where", "code"), Column("What")], rows)])])
    finished = job.get("finished_at") and str(job["finished_at"])[:16].replace("T", " ") + " UTC"
    facts = report.facts | {
        "Versions": ", ".join(f"{name} {version}" for name, version in result.get("engine", {}).items()),
        "Digest": result.get("digest"),
        "Error code": error.get("code"),
        "Title": not result and job.get("title"),
        "Job": job.get("id"),
        "Ended": finished,
    }
    return _TEMPLATES.get_template("page.html").render(
        report=report,
        facts={name: fact for name, fact in facts.items() if fact},
        warnings=[notice["message"] for notice in result.get("warnings", [])],
        error=error.get("detail"),
        progress=job["progress"] if job.get("status") in ("queued", "running") else None,
        style=Markup(_STYLE),
        policy=Markup(POLICY),
    )
