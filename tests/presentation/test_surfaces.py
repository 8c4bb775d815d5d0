"""The terminal, a notebook and the report give each figure with the same digits."""

import html
import re

import quincunx.client as qx
from quincunx.presentation.tables.table import Column, Table


def words(page):
    return " ".join(html.unescape(re.sub(r"<svg.*?</svg>|<[^>]*>", " ", page, flags=re.S)).split())


def test_every_surface_shows_the_same_figures():
    request = {
        "model": {"variables": {"rate": 20, "n": "poisson(rate) * 61"}},
        "outputs": ["n"],
        "queries": {"high": "quantile(n, 0.9)", "over": "P(n > 1300)"},
        "scenarios": {"busy": {"rate": 22}},
    }
    result = qx.run(request, samples=1024, seed=1)
    high = result.queries["high"]
    for surface in (str(result), result._repr_html_(), result.report()):
        assert f"Base {high.value:,.0f} {high.ci[0]:,.0f}" in words(surface)
        for line in str(result).splitlines():
            if re.match(r" +(Mean|Standard|P\d+|Base|busy) ", line):
                assert " ".join(line.split()) in words(surface)


def test_a_long_table_writes_only_the_rows_that_are_shown():
    written = []
    table = Table([Column("k"), Column("blank")], range(10**9), lambda k: written.append(k) or [str(k), ""])
    short = table.shortened(2, 1)
    assert short.rows == [["0"], ["1"], ["..."], ["999999999"]]
    assert written == [0, 1, 999_999_999]
    assert "1,000,000,000 rows" in short.notes[0]
