"""Whole tables, what surrounds their data, and the options that settle a refusal."""

import random
import re
import statistics

import pytest
from tests.files.test_reading import workbook

from quincunx.files.tables.reading import read_named_column, read_table
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits

LIMITS = Limits()
VALUES = [round(random.Random(seed).lognormvariate(2.3, 0.4), 1) for seed in range(30)]
BODY = "".join(f"a{k},{value}\n" for k, value in enumerate(VALUES))
CLEAN = "item,cost\n" + BODY
NAMED = "item,cost\n" + "".join(f"{chr(97 + k % 26) * (2 + k // 26)},{value}\n" for k, value in enumerate(VALUES))
SHEET = [["item", "site", "cost"], *([f"a{k}", "north", value] for k, value in enumerate(VALUES))]
RECALCULATE = '<calcPr fullCalcOnLoad="1"/>'


def encoded(content):
    return content.encode() if isinstance(content, str) else content


def costs(content, column="cost", **options):
    return read_named_column(encoded(content), column, LIMITS, **options)[1]


def table(content, **options):
    return read_table(encoded(content), LIMITS, **options)


def refusal(read, *args, **options):
    with pytest.raises(RequestError) as caught:
        read(*args, **options)
    return caught.value.detail


def numbered(form):
    return "".join(form.format(k + 1, value) for k, value in enumerate(VALUES))


SURROUNDED = {
    "spaces": "id cost batch\n" + numbered("{} {} 2\n"),
    "aligned spaces under a title": "The cost of it\n\n  id   cost\n" + numbered("{:4} {:6} \n"),
    "spaces and a commented header": "# id cost\n" + numbered("{} {}\n"),
    "row of formats": "# export\nsite\tdate\tcost\n5s\t10d\t8s\n" + numbered("A\t1990-04-{:02}\t{}\n"),
    "rule under the header": "id cost\n-- ----\n" + numbered("{} {}\n"),
    "row names": "cost\tmass\n" + numbered('"{}"\t{}\t7.5\n'),
    "row names and spaces": '"cost" "mass"\n' + numbered('"r{}" {} 7.5\n'),
    "note that reaches into the column": workbook(A=[*SHEET, [], ["Notes"], [None, "costs are", "approximate"]]),
    "note with a comma": CLEAN + "\nSource: the ledger, as audited\n",
    "note under one column": "cost\n" + numbered("{1}\n") + "\nAll values are estimates\n",
    "C formats": "site,year,cost\n%s,%d,%.1f\n" + numbered("A,{},{}\n"),
    "row names and one column": '"cost"\n' + numbered('"{}" {}\n'),
    "spaces and notes": "id cost n\n" + numbered("{} {} 2\n") + "Values are provisional\n\nSource: survey of 2024\n",
    "spaces and decimal commas": "id cost\n" + numbered("{} {}\n").replace(".", ","),
    "note with a year": "id,cost\n" + numbered("{},{}\n") + "\nRevised 2023\n",
    "double spacing": CLEAN.replace("\n", "\r\r\n"),
    "calculated formulas": workbook(settings=RECALCULATE, A=[["cost"], *([f"=1*1={value}"] for value in VALUES)]),
}


@pytest.mark.parametrize("content", SURROUNDED.values(), ids=SURROUNDED)
def test_what_surrounds_the_data_is_left_out(content):
    assert costs(content) == VALUES


DOUBTFUL = {
    "a second table": (CLEAN + "\nAnnual\nitem,cost\nb,400\n", "Another table seems to start on line 33"),
    "a second table with no gap": (CLEAN + "Annual\nitem,cost\nb,400\n", "Another table seems to start on line 32"),
    "a second table with no title": (CLEAN + "\nitem,cost\nb,400\n", "Another table seems to start on line 33"),
    "a second table with no header": (CLEAN + "\nAnnual,\nb1,400\n", "Another table seems to start on line 33"),
    "standard deviation": (NAMED + "Std. dev.,4.8\n", "Line 32, labelled"),
    "a word in no list": (CLEAN + f"Écart type,{statistics.stdev(VALUES):.1f}\n", "standard deviation"),
    "maximum": (NAMED + f"Max,{max(VALUES)}\n", "maximum of the values above"),
    "several statistics": (CLEAN + f"Lägst,{min(VALUES)}\nHögst,{max(VALUES)}\n", "summary"),
    "a mean with no label": (CLEAN + f",{statistics.mean(VALUES):.6f}\n", "mean of the values above"),
    "a maximum with an ordinary label": (NAMED + f"top,{max(VALUES)}\n", "maximum of the values above"),
    "a rounded mean with no label": (NAMED + f",{statistics.mean(VALUES):.1f}\n", "mean of the values above"),
    "a word under numbers": ("id,cost\n" + numbered("{},{}\n") + "P95,17.2\n", "labelled 'P95'"),
    "a note that ends in a number": (NAMED + "\nSource: ONS, 2024\n", "labelled 'Source: ONS'"),
    "a rounded leading total": (NAMED.replace("\n", f"\nWorld,{sum(VALUES):.0f}\n", 1), "sum of the values below"),
    "a leading total": (NAMED.replace("\n", f"\nWorld,{sum(VALUES):.1f}\n", 1), "sum of the values below"),
}


@pytest.mark.parametrize(("content", "words"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_rows_that_are_not_data_are_refused_with_advice_that_works(content, words):
    detail = refusal(costs, content)
    assert words in detail
    for _ in range(2):
        try:
            assert costs(content, lines=re.search(r"'(\d+:[\d:,]*)'", detail)[1]) == VALUES
            return
        except RequestError as error:
            detail = error.detail
    pytest.fail(detail)


def test_the_mean_of_a_group_is_refused():
    assert "Line 32, labelled 'Mean'" in refusal(costs, CLEAN + f"Mean,{statistics.mean(VALUES):.1f}\n" + BODY)


def test_the_items_of_an_estimate_need_not_be_alike():
    found = table("wbs,cost\n" + numbered("{},{}\n") + f"Reserve,{max(VALUES)}\n")
    assert found.column(1) == [*VALUES, max(VALUES)]


def test_two_tables_can_be_read_as_one():
    assert costs(CLEAN + "\nAnnual\nitem,cost\nb,20\n", lines="1:32,34:") == [*VALUES, 20]


def test_a_line_that_is_listed_on_its_own_is_data():
    assert costs(CLEAN + "Mean,3\n", lines="1:31,32") == [*VALUES, 3]


@pytest.mark.parametrize("lines", ["34:", "35:36"])
@pytest.mark.parametrize("column", ["cost", None])
def test_lines_may_be_chosen_with_or_without_their_header(lines, column):
    assert costs(CLEAN + "\nAnnual\nitem,cost\nb,400\nc,500\n", column, lines=lines) == [400, 500]


def test_lines_count_a_sheets_rows_and_pass_over_broken_text():
    assert costs(workbook(A=[["Title"], [], *SHEET]), lines="5:6") == VALUES[1:3]
    assert costs(CLEAN + 'b,"3\n', lines=":31") == VALUES


@pytest.mark.parametrize("lines", ["0:5", "9:3", "a", "1:2:3", "1,,2", "-1:"])
def test_bad_lines_are_refused(lines):
    assert "FIRST:LAST" in refusal(costs, CLEAN, lines=lines)


@pytest.mark.parametrize("code", ["-999", "-99.9", "-9999.0", "999", "8888", "-9", "-1", "-32768", "1e+30"])
def test_a_code_for_missing_is_refused_until_it_is_declared(code):
    content = CLEAN.replace("a9,", f"b1,{code}\nb2,{code}\na9,")
    assert f"{float(code):.15g} on line 11 of column 'cost' looks like a code" in refusal(costs, content)
    assert costs(content, missing=[float(code)]) == [*VALUES[:9], None, None, *VALUES[9:]]
    assert costs(content, missing="none")[9] == float(code)


def test_missing_takes_words_and_zero_and_needs_no_word_for_punctuation():
    assert costs("cost\n1.5\nM\n0\n***\n2\n", missing="m,0") == [1.5, None, None, None, 2]
    assert costs("cost\n1.5\n0\n", missing=0) == [1.5, None]


def test_ordinary_data_is_hardly_ever_refused():
    rng = random.Random(3)
    draws = [lambda: rng.gauss(0, 3), lambda: rng.lognormvariate(3, 1.2), lambda: rng.expovariate(0.3)]
    refused = 0
    for _ in range(600):
        draw, digits = rng.choice(draws), rng.choice([0, 1, 3])
        values = [round(draw(), digits) for _ in range(rng.choice([5, 12, 40]))]
        try:
            assert costs("id,cost\n" + "".join(f"r{k},{x}\n" for k, x in enumerate(values)), decimal=".") == values
        except RequestError:
            refused += 1
    assert refused <= 3


@pytest.mark.parametrize(
    ("content", "column", "values"),
    [
        (b"cost\r\n\xa3824\r\n\xa3236\r\n", None, [824, 236]),
        ('id,cost\n0,"1,310"\n1,819\n', "cost", [1310, 819]),
        ("cost;loss\n2.871;0.243\n3.443;0.262\n", "cost", [2.871, 3.443]),
        ("cost\n1 234\n2 345\n", None, [1234, 2345]),
        ("Unit cost\n1 234\n2 345\n", "unit cost", [1234, 2345]),
        ("id cost\n1 234\n2 345\n", "cost", [234, 345]),
        ("1 2.5\n2 3.5\n", "2", [2.5, 3.5]),
    ],
)
def test_spellings(content, column, values):
    assert costs(content, column) == values


@pytest.mark.parametrize(
    ("content", "column", "words"),
    [
        ("id cost\n1 234\n2 345\n", None, "one number or several"),
        ("Net mass\n3 kg\n400 g\n", None, "'3 kg' on line 2"),
        ("id cost mass\n1 2.5 7\n2 8\n3 3.5 9\n", "cost", "Line 3 has 2 cells"),
        ("id,cost\n1,2,5\n2,3,5\n", "cost", "Line 2 has 3 cells"),
        (CLEAN + "\nReserve,tbd\n", "cost", "'tbd' on line 33"),
        (workbook(A=[*SHEET, ["b", "north", "=C2*2"]]), "cost", "'=C2*2' on line 32 of column 'cost' is a formula"),
        (workbook(A=[["cost"], ["=1+1"], ["=1+2"]]), None, "never been calculated"),
        (workbook(settings=RECALCULATE, A=[["cost"], [3], ["=1+2=0"]]), None, "never been calculated"),
        (workbook(A=SHEET), "B!cost", "There is no sheet 'B'"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else value,
)
def test_refusals(content, column, words):
    assert words in refusal(costs, content, column)


def test_a_formula_may_really_give_zero():
    assert costs(workbook(A=[["cost"], [3], ["=1-1=0"]])) == [3, 0]


ESTIMATE = "Estimate\n\nwbs,trade,low,high\n1.1,civil,80,150.5\n1.10,NA,40,\n2,,5,9\nTotal,,125,159.5\n"
COLUMNS = {"wbs": ["1.1", "1.10", "2"], "trade": ["civil", "NA", None], "low": [80, 40, 5], "high": [150.5, None, 9]}


@pytest.mark.parametrize("column", [None, "wbs", "trade"])
def test_a_whole_table_keeps_its_labels_as_written(column):
    rows = [["wbs", "trade", "low", "high"], [1.1, "civil", 80, 150.5], ["1.10", "NA", 40], [2, None, 5, 9]]
    for content in (ESTIMATE, ESTIMATE.replace(",", ";").replace(".5", ",5"), workbook(Notes=[["Read me"]], A=rows)):
        found = table(content, column=column)
        assert found.names == list(COLUMNS)
        assert [found.text("wbs"), *map(found.column, (1, 2, 3))] == list(COLUMNS.values())
    assert table(ESTIMATE).lines == [4, 5, 6]


def test_a_table_may_be_all_text():
    found = table('id,demand\n007,"normal(1, 2)"\n008,"normal(3, 4)"\n')
    assert found.names == ["id", "demand"]
    assert [found.column(0), found.column(1)] == [["007", "008"], ["normal(1, 2)", "normal(3, 4)"]]


def test_a_bad_cell_is_named_by_line_and_column_only_when_it_is_read():
    found = table(ESTIMATE.replace("40,", "4o,"))
    assert found.column(3) == COLUMNS["high"]
    assert "'4o' on line 5 of column 'low' is not a number" in refusal(found.column, 2)


@pytest.mark.parametrize("dash", ["-", "\N{EN DASH}"])
def test_dashes_in_place_of_units_are_no_row_of_data(dash):
    rows = [["id", "units", "rate"], [None, dash, dash], ["a", 15, 0.5], ["b", "normal(35, 2)", 0.25]]
    for content in (f'id,units,rate\n,{dash},{dash}\na,15,0.5\nb,"normal(35, 2)",0.25\n', workbook(A=rows)):
        found = table(content)
        assert (found.lines, found.values("rate")) == ([3, 4], [0.5, 0.25])
    assert costs(f"cost\n{dash}\n1.5\n2\n") == [None, 1.5, 2]
    assert costs(f"id,cost\na,{dash}\nb,1.5\nc,2\n") == [None, 1.5, 2]
