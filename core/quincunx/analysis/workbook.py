"""The job that imports a workbook. Its result holds a simulation request, which is then run like any other."""

import base64

from quincunx.analysis.job_kind import Accepted, JobKind
from quincunx.engine.context import Context
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits
from quincunx.schemas.workbooks import WorkbookRequest, WorkbookResult

_WORK_PER_BYTE = 500
"""Nanoseconds for each byte of the unpacked file, roughly, if most of its cells are formulas."""


def _content(request: WorkbookRequest) -> bytes:
    try:
        return base64.b64decode(request.file, validate=True)
    except ValueError:
        raise RequestError.at("/file", "'file' should be the workbook in base64.") from None


def _check(request: WorkbookRequest, limits: Limits) -> Accepted[WorkbookRequest]:
    from quincunx.files.workbooks.source.archive import open_archive

    parts = open_archive(_content(request), limits).infolist()
    return Accepted(request, _WORK_PER_BYTE * sum(part.file_size for part in parts))


def _import(request: WorkbookRequest, context: Context) -> WorkbookResult:
    from quincunx.files.workbooks.importing import import_workbook

    options = request.outputs, request.inputs, request.accept_differences
    return import_workbook(_content(request), context.limits, *options, progress=context.progress)


WORKBOOK = JobKind(
    name="workbook",
    path="workbooks",
    summary="Import an XLSX or XLSM workbook as a simulation request",
    request=WorkbookRequest,
    result=WorkbookResult,
    check=_check,
    compute=_import,
    examples={},
)
