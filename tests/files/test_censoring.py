"""Censored values in files."""

import math

import pytest

from quincunx.files.tables.reading import read_named_column
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits


def read(text, column=None, **options):
    return read_named_column(text.encode(), column, Limits(), **options)[1]


@pytest.mark.parametrize(
    "text",
    [
        "lead\n<0.006\n0.02\n>0.5\n0.011\n",
        "<0.006\n0.02\n>0.5\n0.011\n",
        "lead\n< 0.006\n0.02\n> 0.5\n0.011\n",
        "lead\n<0,006\n0,02\n>0,5\n0,011\n",
        "site;lead\na;≤0,006\nb;0,02\nc;>= 0,5\nd;0,011\n",
        "lead\n<.006\n0.02\n\uff1e0.5\n0.011\n",
    ],
)
def test_bounds_as_laboratories_write_them(text):
    assert read(text) == [[None, 0.006], 0.02, [0.5, None], 0.011]


def test_a_strict_bound_leaves_out_its_own_count():
    above, _, at_least = read("n\n>5\n2\n>=5\n")
    assert (math.ceil(above[0]), math.ceil(at_least[0])) == (6, 5)


@pytest.mark.parametrize(
    ("flags", "censored"),
    [
        (["0", "1", "0"], "flag"),
        (["FALSE", "TRUE", "FALSE"], "Flag"),
        (["0.0", "1.0", "0.0"], "2"),
        (["", "x", ""], "flag"),
        (["2", "1", "2"], "flag=1"),
        (["failed", "Running", "failed"], "flag=running"),
    ],
)
def test_a_column_of_flags(flags, censored):
    text = "hours,flag\n" + "".join(f"{x},{flag}\n" for x, flag in zip([3.5, 9.5, 4.25], flags, strict=True))
    assert read(text, censored=censored) == [3.5, [9.5, None], 4.25]


@pytest.mark.parametrize(
    ("rows", "censored", "words"),
    [
        ("3.5,1\n4.5,2\n6.5,1\n", "flag", "'2' on line 3"),
        ("3.5,1\n4.5,\n6.5,0\n", "flag", "'' on line 3"),
        ("3.5,1\n4.5,0\n6.5,0\n", "flag=yes", "No row has the flag 'yes'"),
        ("3.5,1\n4.5,0\n6.5,0\n", "hours", "not the column to fit"),
        ("3.5,1\n<LOD,0\n6.5,0\n", "flag", "'<LOD' on line 3"),
    ],
)
def test_doubtful_flags_are_refused(rows, censored, words):
    with pytest.raises(RequestError) as refusal:
        read("hours,flag\n" + rows, "hours", censored=censored)
    assert words in refusal.value.faults[0].detail
