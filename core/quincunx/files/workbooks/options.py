"""Reads the `output` and `input` options, which name cells as a user would type them."""

import math
from collections.abc import Sequence

from quincunx.files.workbooks.source.book import Formula, Workbook
from quincunx.files.workbooks.source.cells import Area, Cell, Untranslatable
from quincunx.files.workbooks.source.formulas import Name, Reference, absolute_reference
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer, suggestion
from quincunx.schemas.limits import Limits


def _area(book: Workbook, text: str) -> Area:
    """A cell, a range or a defined name. A sheet's name needs no quotes, and none at all if there is only one."""
    sheet, bang, rest = text.strip().rpartition("!")
    if sheet[:1] == sheet[-1:] == "'":
        sheet = sheet[1:-1].replace("''", "'")
    visible = [each.name for each in book.sheets.values() if each.visible]
    home = book.sheet(sheet).name if bang else visible[0] if len(visible) == 1 else ""
    target = absolute_reference(rest.strip())
    if isinstance(target, Reference):
        if not home:
            raise Untranslatable(f"Say which sheet it is on, as in '{(visible or ['Sheet1'])[0]}!{rest}'.")
        top, left, bottom, right = target.edges
        return Area(home, min(top, bottom), min(left, right), max(top, bottom), max(left, right))
    name = Name(None, rest.strip())
    local = [scope for scope, key in book.names if key == name.text.casefold() and scope]
    definition = book.definition(name, home or (local[0] if len(local) == 1 else ""))
    if definition and isinstance(definition.tree, Reference):
        return book.areas(definition.tree, (home, 1, 1))[0]
    if isinstance(part := book.table_part(name, (home, 1, 1)), Area):
        return part
    if definition:
        raise Untranslatable(f"The name stands for ={definition.text[:200]}, which is not a range of cells.")
    near = suggestion(name.text, [spelling for spelling, _ in book.names.values()])
    raise Untranslatable(f"It is not a cell, a range or a defined name. A cell is written as in 'Sheet name!B7'.{near}")


def read_options(
    book: Workbook, outputs: Sequence[str], inputs: Sequence[str], limits: Limits
) -> tuple[list[Cell], dict[Cell, Formula]]:
    """The output cells, and the formulas to put in cells. Refuses every option that is wrong, at once."""
    faults = []
    formulas: dict[Cell, Formula] = {}
    for k, text in enumerate(inputs):
        target, _, formula = text.partition("=")
        try:
            if not (formula := formula.strip().removeprefix("=").strip()):
                raise Untranslatable(
                    "Give a cell and a number or formula for it, as in 'Sheet name!B3=RiskPert(8,10,20)'."
                )
            area = _area(book, target)
            limits.require("max_workbook_cells", math.prod(area.shape), pointer("inputs", k), "cells")
            formulas |= dict.fromkeys(area.cells(), Formula(formula, area.top, area.left))
            sheet = book.sheet(area.sheet)
            sheet.rows, sheet.columns = max(sheet.rows, area.bottom), max(sheet.columns, area.right)
        except Untranslatable as refusal:
            faults.append(ErrorDetail(pointer("inputs", k), f"In the input {text[:200]!r}: {refusal}"))
    cells: dict[Cell, None] = {}
    for k, text in enumerate(outputs):
        try:
            area = book.used(_area(book, text))
            limits.require("max_workbook_cells", math.prod(area.shape), pointer("outputs", k), "cells")
            filled = [
                cell
                for cell in area.cells()
                if cell in formulas or cell in book.formulas or isinstance(book.values.get(cell), float | bool)
            ]
            if not filled:
                raise Untranslatable("There is no number or formula there.")
            cells |= dict.fromkeys(filled)
        except Untranslatable as refusal:
            faults.append(ErrorDetail(pointer("outputs", k), f"In the output {text[:200]!r}: {refusal}"))
    if faults:
        raise RequestError.of(*faults)
    return list(cells), formulas
