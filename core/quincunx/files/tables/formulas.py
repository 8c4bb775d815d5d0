"""Finds the formulas in an XLSX file that no spreadsheet program has calculated.

A script that writes a workbook saves each formula with no value, or with 0. The parser of values reports those as blank
or as 0, so the sheet's XML is read here to tell them from real ones.
"""

import posixpath
import re
from xml.etree import ElementTree
from zipfile import ZipFile

from quincunx.files.workbooks.source.cells import column_number

_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")


def uncalculated_formulas(archive: ZipFile, sheet: str) -> dict[tuple[int, int], str]:
    """Each such formula of a sheet, by its row and column from 0."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    path = _sheet_path(archive, book, sheet)
    if not _FORMULA_TAG.search(archive.read(path)):
        return {}
    blank, zero = {}, {}
    has_results = False
    row_index = -1
    for _, row in ElementTree.iterparse(archive.open(path)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        row_index, column = int(row.get("r", row_index + 2)) - 1, -1
        for cell in row:
            column = column_number(cell.attrib["r"].rstrip("0123456789")) - 1 if "r" in cell.attrib else column + 1
            if (formula := cell.find("{*}f")) is None:
                continue
            value = cell.findtext("{*}v")
            if value is None or (not value and cell.get("t") != "str"):  # A formula may give empty text.
                blank[row_index, column] = f"={formula.text or '...'}"
            elif value == "0":
                zero[row_index, column] = f"={formula.text or '...'}"
            else:
                has_results = True
        row.clear()
    # Writers that save 0 also ask the spreadsheet program to calculate everything when it opens the file.
    is_pending = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    return blank | zero if is_pending and not has_results else blank


def _sheet_path(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = {each.get("name"): each for each in book.iterfind("{*}sheets/{*}sheet")}[sheet]
    relation = {name.rpartition("}")[2]: value for name, value in entry.attrib.items()}["id"]
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib["Target"] for each in relations}[relation]
    return posixpath.normpath(posixpath.join("xl", target)).lstrip("/")
