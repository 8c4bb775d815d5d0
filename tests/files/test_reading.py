"""A file as people save it gives the clean file's numbers, or a message that names the cause."""

import io
import math
import random
import zipfile

import pytest

from quincunx.files.tables.reading import read_named_column
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits

CLEAN = "name,cost,year\nZoë,1234.5,2020\nBo,,2021\nCy,-0.25,2022\nDi,7,2023\n"
COSTS = [1234.5, None, -0.25, 7]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def read(content, column=None, decimal=None, **limits):
    return read_named_column(
        content.encode() if isinstance(content, str) else content, column, Limits(**limits), decimal
    )[1]


def cell(place, value):
    if isinstance(value, str) and value.startswith("="):
        formula, _, saved = value[1:].partition("=")
        return f'<c r="{place}"><f>{formula}</f><v>{saved}</v></c>'
    if isinstance(value, tuple):
        return f'<c r="{place}" {value[0]}><v>{value[1]}</v></c>'
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'


def workbook(extra="", settings="", **sheets):
    """A cell is text, a number, None, or its attributes and value. Style 1 is a date. "=1+1=2" is a formula."""
    packaged = "http://schemas.openxmlformats.org/package/2006/relationships"
    listed = "".join(f'<sheet name="{name}" sheetId="{i}" r:id="{name}"/>' for i, name in enumerate(sheets, 1))
    links = "".join(
        f'<Relationship Id="{s}" Type="{RELATIONS}/worksheet" Target="worksheets/{s}.xml"/>' for s in sheets
    )
    parts = {
        "_rels/.rels": f'<Relationships xmlns="{packaged}"><Relationship Id="a" Type="{RELATIONS}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/workbook.xml": f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}"><sheets>{listed}</sheets>'
        f"{settings}</workbook>",
        "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{packaged}">{links}</Relationships>',
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>',
    }
    for name, rows in sheets.items():
        body = "".join(
            f'<row r="{line}">{"".join(cell(f"{chr(65 + i)}{line}", value) for i, value in enumerate(row))}</row>'
            for line, row in enumerate(rows, 1)
        )
        parts[f"xl/worksheets/{name}.xml"] = (
            f'<worksheet xmlns="{MAIN}"><sheetData>{body}{extra}</sheetData></worksheet>'
        )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in parts.items():
            archive.writestr(zipfile.ZipInfo(path), text, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


SHEET = [["Costs"], [], ["name", "cost"], ["Zoë", 1234.5], ["Bo", ('t="e"', "#N/A")], [], ["Cy", -0.25], ["Di", "7"]]

SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "points between thousands": GERMAN.replace("1234", "1.234"),
    "narrow spaces between thousands": GERMAN.replace("1234", "1\u202f234"),
    "commas between thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"'),
    "currency and brackets": CLEAN.replace("1234.5", "$1234.50").replace("-0.25", "($0.25)"),
    "unicode minus": CLEAN.replace("-", "\u2212"),
    "tabs": CLEAN.replace(",", "\t"),
    "declared separator": "sep=;\n" + GERMAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "title": "Cost, by person\nExported,2024\n\n" + CLEAN,
    "title that is the column's name": "Cost\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("Cy", "\n,,\n  \nCy") + ",,\n\n",
    "units under the header": CLEAN.replace("year\n", "year\n,€,\n"),
    "units for another column": CLEAN.replace("year\n", "year\n-,-,[AD]\n"),
    "header case and spaces": CLEAN.replace("cost", " COST "),
    "NA": CLEAN.replace(",,", ",NA,"),
    "short row": CLEAN.replace("Bo,,2021", "Bo"),
    "two files joined": CLEAN.replace("Cy", "name,cost,year\nCy"),
    "total and source": CLEAN + "Total,1241.25,\nSource: the ledger\n",
    "subtotal": CLEAN.replace("Di", "Subtotal,1234.25,\nDi"),
    "comment": CLEAN.replace("Cy", "# checked\nCy"),
    "one column of decimal commas": "cost\n1234,5\nNA\n-0,25\n7\n",
    "one column with an empty cell": 'cost\n1234.5\n""\n\n-0.25\n7\n',
    "workbook": workbook(Notes=[["Read me"]], Data=SHEET),
} | {name: GERMAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(content):
    assert read(content, "cost") == COSTS


@pytest.mark.parametrize(
    ("content", "column", "decimal", "values"),
    [
        ("1.5\n2\n3e2\n", None, None, [1.5, 2, 300]),
        ("1.234\n2.345\n", None, None, [1.234, 2.345]),
        ("Repair times\nhours\n1\n2\n", None, None, [1, 2]),
        ("day,loss\n2024-01-31,1.5\n2024-02-01,2\n", None, None, [1.5, 2]),
        ("1.5,10\n2.5,20\n", "2", None, [10, 20]),
        ("1,5\n2,25\n", None, ",", [1.5, 2.25]),
        ("1,5\n2,25\n", "1", ".", [1, 2]),
        ("x,y\n1,5\n2,25\n", "x", None, [1, 2]),
        ("id,y\n0,\n1,25\n", "y", None, [None, 25]),
        ("id,y\ng,\nh,25\n", "y", None, [None, 25]),
        ("speed\nkm/h\n1\n2\n", None, None, [1, 2]),
        ("mass;area\nkg;m²\n1,5;2\n", "2", None, [2]),
        ("x\n1,234\n2,345\n", None, ".", [1234, 2345]),
        ("x\n1,234\n2,345\n", None, ",", [1.234, 2.345]),
        ("x\n1,234\n1,234,567\n", None, None, [1234, 1234567]),
        ("x\n1,234\n0,345\n", None, None, [1.234, 0.345]),
        ("x;y\n1.234;0,5\n987;1,5\n", "x", None, [1234, 987]),
        ("x\n1'234.5\n12,34,567\n", None, None, [1234.5, 1234567]),
        ("x\n12%\n0.7 %\n0\n", None, None, [0.12, 0.007, 0]),
        ("x;y\n1,5 €;a\n2,5-;b\n".encode("cp1252"), None, None, [1.5, -2.5]),
        ("Größe;b\n1;2\n".encode("cp1252"), "größe", None, [1]),
        ("name,2023,2024\na,1,2\nb,3,4\n", "2024", None, [2, 4]),
        ("x,tags\n1.5,a;1\n2.5,b;2\n", "x", None, [1.5, 2.5]),
        ("sep=,\nx\n1\n2\n", None, None, [1, 2]),
        ("x,X\n1,2\n3,4\n", "X", None, [2, 4]),
        ("x,x\n1,2\n3,4\n", "2", None, [2, 4]),
        ("film,x\nJaws,1\nTotal Recall,5\nUp,2\n", "x", None, [1, 5, 2]),
        ("grade,x\nAverage,1\nGood,5\nAverage,2\n", "x", None, [1, 5, 2]),
        (workbook(A=[["x"], [1.234], [1.5e-7], ["2,5"]]), None, None, [1.234, 1.5e-7, 2.5]),
        (workbook(A=[["x"], [1]], B=[["x"], [2]]), "B!x", None, [2]),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_layouts_and_spellings(content, column, decimal, values):
    assert read(content, column, decimal) == values


@pytest.mark.parametrize(
    ("content", "column", "words"),
    [
        ("", None, "empty"),
        ("x\n1,234\n2,345\n", None, "'1,234' on line 2 is ambiguous. Set `decimal`"),
        ("x\n987\n1.234\n", None, "'1.234' on line 3 is ambiguous"),
        ("x;y\n1.234;a\n2.345;b\n", None, "ambiguous"),
        ("1,5\n2,25\n", None, "one number or several"),
        ("Weight, kg\n1,5\n2,25\n", "weight", "one number or several"),
        ("x;y\n1.5;a\n2,5;b\n", None, "different decimal marks"),
        ("x\n$1\n€2\n", None, "different units"),
        ("x\n12%\n0.5\n", None, "different units"),
        ("x\n1\n2\n3 kg\n", None, "'3 kg' on line 4 is not a number"),
        ("x\npending\n6\n7\n", None, "'pending' on line 2"),
        ("x\n~5\n6\n7\n", None, "'~5' on line 2"),
        ("x\nabout 5\n6\n7\n", None, "'about 5' on line 2"),
        ("x\n10²\n6\n7\n", None, "line 2"),
        ("x\n1\n1e999\n", None, "line 3 is too large"),
        ("x\n01.02.2024\n02.02.2024\n", "x", "line 2 is not a number"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "y", "Line 3 has 3 cells"),
        ('x,y\n1,"a\n2,b\n', "x", "Line 2 is not valid CSV"),
        pytest.param("1," * 20_000, None, "more than 16,384 cells", id="endless line"),
        pytest.param("x\n1\n" + "1" * 100_000 + "x", None, "line 3 is not a number", id="endless cell"),
        ("x,x\n1,2\n", "x", "Columns 1 and 2"),
        (CLEAN, None, "several columns of numbers: 'cost', 'year'"),
        (CLEAN, "cots", "Did you mean 'cost'"),
        (CLEAN + "Average,413.75,\n", "cost", "Line 6, labelled 'Average'"),
        (CLEAN.replace("Zoë", "Total,1241.25,\nZoë"), "cost", "Line 2, labelled 'Total'"),
        ("x\n3\n1\n4\n1\n5\n9\n23\n", None, "23 on line 8 is the sum"),
        ("2024\n1.5\n2.5\n3.5\n", None, "may be a header"),
        ("0,1,2\n1.5,2.5,3.5\n", "1", "a position, or a header"),
        (GERMAN.encode("utf-16-le"), None, "byte order mark"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", None, "Save it as CSV"),
        (workbook(A=[["x"], [1]], B=[["x"], [2]]), "x", "'A!x'"),
        (workbook(A=[["x"], [('s="1"', 45000)]]), "x", "'2023-03-15' on line 2"),
        (workbook(A=[["x"], [1], [('t="e"', "#DIV/0!")]]), "x", "'#DIV/0!' on line 3"),
        (workbook(A=[["x"], [1.5], ["1,234"]]), "x", "ambiguous"),
        (workbook(A=SHEET)[:-40], "cost", "cannot be read as a workbook"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_what_could_be_misread_is_refused_with_the_cause(content, column, words):
    with pytest.raises(RequestError) as refusal:
        read(content, column)
    assert words in refusal.value.detail


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ("1\n" * 600, "max_upload_bytes"),
        ("1\n" * 1001, "max_data_points"),
        ("\n" * 10_000, "max_data_points"),
        (workbook(A=[[1]] * 1001), "max_data_points"),
        (workbook(" " * 10**6, A=SHEET), "max_unpacked_bytes"),
    ],
    ids=range(5),
)
def test_a_file_past_a_limit_is_refused(content, limit):
    with pytest.raises(RequestError, match=limit) as refusal:
        read(content, **{limit: 1000})
    assert refusal.value.code == "limit_exceeded"


@pytest.mark.parametrize("line", [5000, 1_048_576])
def test_a_stray_cell_far_from_the_data_does_not_exhaust_memory(line):
    with pytest.raises(RequestError, match="stray cell"):
        read(workbook(f'<row r="{line}">{cell(f"XFD{line}", 1)}</row>', A=SHEET), "cost")


def test_numbers_survive_any_convention():
    rng = random.Random(1)
    for _ in range(300):
        group, mark = rng.choice([("", "."), ("", ","), (",", "."), (".", ","), ("\xa0", ","), ("'", ".")])
        digits, delimiter = rng.choice([0, 1, 2, 3, 6]), rng.choice(",;\t")
        values = [round(rng.gauss(0, 10 ** rng.randrange(7)), digits) for _ in range(rng.randrange(2, 6))]
        cells = [f"{value:,.{digits}f}".translate({ord(","): group, ord("."): mark}) for value in values]
        text = f"name{delimiter}x\n" + "".join(f'a{delimiter}"{each}"\n' for each in cells)
        content = text.encode(rng.choice(["utf-8", "utf-16", "cp1252"]))
        assert read(content, "x", mark) == values
        try:
            guessed = read(content, "x")
        except RequestError as refusal:
            assert "ambiguous" in refusal.detail
        else:
            plain = all(each.count(".") == 1 or abs(value) < 10 for each, value in zip(cells, values, strict=True))
            assert guessed == values or (plain and group == "." and delimiter != ";")


@pytest.mark.parametrize(("binary", "runs"), [(False, 3000), (True, 12)])
def test_a_damaged_file_gives_finite_numbers_or_a_refusal(binary, runs):
    rng = random.Random(2)
    files = [each.encode() if isinstance(each, str) else each for each in SAVED.values()]
    files = [each for each in files if each.startswith(b"PK") == binary]
    pieces = [*(bytes([byte]) for byte in b'",;\t\n\r.-e%(#0 \0\xff'), b"9" * 400, b"Total", b"\xed\xa0\x80", b""]
    for _ in range(runs):
        content = bytearray(rng.choice(files))
        for _ in range(rng.randrange(1, 5)):
            place = rng.randrange(len(content) + 1)
            content[place : place + rng.choice([0, 1, 1, 20])] = rng.choice(pieces)
        try:
            values = read(bytes(content), rng.choice([None, "cost", "1", "2", "0"]), rng.choice([None, ".", ","]))
        except RequestError as refusal:
            assert 0 < len(refusal.detail.encode()) < 2000
        else:
            assert all(value is None or math.isfinite(value) for value in values)
