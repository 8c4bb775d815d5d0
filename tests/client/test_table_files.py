"""Tables that a request keeps in files, and labels in YAML, as the client reads them."""

import pytest
import xlsxwriter

import quincunx.client as qx

ITEMS = "wbs,after,factor,low\n1.1,,1.10,5\n1.2,1.1,1.2,7\n1.10,1.2,1.1,9\n2.1,1.10,1.2,4\n"
WBS = ["1.1", "1.2", "1.10", "2.1"]


@pytest.fixture
def read(tmp_path):
    """The columns that a request file with these variables gets from a table."""

    def read(content=ITEMS, variables="x: items.low", options="key: wbs", more=""):
        (tmp_path / "data").mkdir(exist_ok=True)
        if content is not None:
            (tmp_path / "data" / "items").write_text(content)
        text = f"model:\n  tables:\n    items: {{file: data/items, {options}}}\n{more}  variables:\n    {variables}\n"
        (tmp_path / "model.yaml").write_text(text)
        return qx.load(tmp_path / "model.yaml")["model"]["tables"]["items"]["columns"]

    return read


def test_keys_and_predecessors_stay_as_written_and_factors_are_numbers(read, tmp_path):
    columns = read(variables="end: max(earliest_finish(items.low * items.factor, items.after))")
    assert (columns["wbs"], columns["after"]) == (WBS, [None, *WBS[:3]])
    assert columns["factor"] == [1.1, 1.2, 1.1, 1.2]
    end = qx.run(tmp_path / "model.yaml", samples=64).outputs["end"]
    assert end.min == pytest.approx(5 * 1.1 + 7 * 1.2 + 9 * 1.1 + 4 * 1.2)


@pytest.mark.parametrize(
    "variables",
    [
        "x: items.low[items=items.factor]",
        "x: sum(items.low, by=items.factor)",
        'x: items.factor == "1.10"',
        "x: items.factor == items.wbs",
        "code: items.factor\n    x: items.low[items=code]",
        'x: items.low[items=if(items.low > 5, items.factor, "1.1")]',
        "x: look_up(items.factor)",
        "x: {op: slack, args: [items.low, items.factor]}",
    ],
)
def test_a_column_that_is_used_as_labels_is_text(read, variables):
    functions = "  functions:\n    look_up(code): items.low[items=code]\n"
    assert read(variables=variables, more=functions)["factor"] == ["1.10", "1.2", "1.1", "1.2"]


def test_whole_labels_are_numbers_unless_they_are_padded_or_asked_for_as_text(read):
    assert read("wbs,low\n2027,1\n2028,2\n")["wbs"] == [2027, 2028]
    assert read("wbs,low\n007,1\n010,2\n")["wbs"] == ["007", "010"]
    assert read("wbs,low\n2027,1\n2028,2\n", options="key: wbs, text: [wbs]")["wbs"] == ["2027", "2028"]


def test_a_header_takes_the_name_by_which_formulas_know_it(read):
    content = "Estimate, March\n\nWBS;Most likely;Notes\n1.1;1.234,5;3\n1.10;2,5;see A\n1.2;4;5\n"
    columns = read(content, "x: items.most_likely")
    assert columns == {
        "wbs": ["1.1", "1.10", "1.2"],
        "most_likely": [1234.5, 2.5, 4],
        "Notes": ["3", "see A", "5"],
    }


def test_a_row_of_dashes_is_no_row(read):
    assert read("wbs,low\n-,-\n1,5\n2,7\n") == {"wbs": [1, 2], "low": [5, 7]}


def test_options_choose_the_sheet_the_lines_and_what_is_missing(read, tmp_path):
    (tmp_path / "data").mkdir()
    with xlsxwriter.Workbook(tmp_path / "data" / "items") as book:
        for name, scale in (("Old", 1), ("New", 2)):
            sheet = book.add_worksheet(name)
            for k, row in enumerate([("wbs", "low"), ("1.1", scale), ("1.10", -1), ("1.2", 7)]):
                sheet.write_row(k, 0, row)
    columns = read(None, options="key: wbs, sheet: New, lines: '1:3', missing: -1")
    assert columns == {"wbs": ["1.1", "1.10"], "low": [2, None]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (ITEMS.replace(",9", ",9x9"), "key: wbs", "'9x9' on line 4 of column 'low'"),
        (ITEMS.replace("1.10,1.2,", ",1.2,"), "key: wbs", "Line 4 has nothing in the key column 'wbs'"),
        (ITEMS, "key: wbz", "no column 'wbz'. Did you mean 'wbs'"),
        (ITEMS, "key: wbs, shet: a", "'shet' is not a known field. Did you mean 'sheet'"),
        (ITEMS, "rows: []", "one of `file`, `rows` and `columns`"),
        ("wbs,low\n", "key: wbs", "at least one row"),
        (None, "key: wbs", "cannot be read: No such file"),
    ],
)
def test_a_fault_names_the_table_and_its_place(read, content, options, message):
    with pytest.raises(qx.Refused, match=r"Table 'items' \(data/items\): .*" + message):
        read(content, options=options)


def test_a_scenario_may_have_its_own_file_and_a_dict_may_name_a_path(tmp_path):
    (tmp_path / "old.csv").write_text(ITEMS)
    (tmp_path / "new.csv").write_text(ITEMS.replace(",9", ",19"))
    tables = {"items": {"file": tmp_path / "old.csv", "key": "wbs"}}
    request = {"model": {"tables": tables, "variables": {"x": 'items.low[items="1.10"]'}}}
    result = qx.run(request, scenarios={"new": {"items": {"file": tmp_path / "new.csv"}}}, samples=64)
    assert (result.outputs["x"].min, result.scenarios["new"].outputs["x"].min) == (9, 19)
    assert "file" in tables["items"]


def test_labels_in_yaml_stay_as_written(tmp_path):
    (tmp_path / "model.yaml").write_text(
        """
model:
  axes: {section: [1.1, 1.10], rate: [0.05, 0.10], agent: [007, 8]}
  tables:
    items:
      key: wbs
      rows: [{wbs: 1.1, days: 1.10}, {wbs: 1.10, after: 1.1, days: 2}, {wbs: 01, after: 1.10, days: 3}]
    years: {key: year, columns: {year: [2027, 2028], note: [1.10, none]}}
  variables: {end: "max(earliest_finish(items.days, items.after))"}
scenarios:
  small: {items: [{wbs: 1.10, days: 1.50}, {wbs: 1.1, after: 1.10, days: 1}]}
"""
    )
    model = qx.load(tmp_path / "model.yaml")["model"]
    assert model["axes"] == {"section": ["1.1", "1.10"], "rate": [0.05, 0.1], "agent": ["007", "8"]}
    assert model["tables"]["items"]["rows"][2] == {"wbs": "01", "after": "1.10", "days": 3}
    assert model["tables"]["years"]["columns"] == {"year": [2027, 2028], "note": ["1.10", "none"]}
    result = qx.run(tmp_path / "model.yaml", samples=64)
    assert (result.outputs["end"].min, result.scenarios["small"].outputs["end"].min) == (pytest.approx(6.1), 2.5)


def test_a_local_runner_reads_files_under_its_own_limits(tmp_path):
    (tmp_path / "items.csv").write_text("name,cost\na,1\nb,2\n")
    (tmp_path / "plan.yaml").write_text("model: {tables: {items: {file: items.csv}}, variables: {x: sum(items.cost)}}")
    inline = {"model": {"tables": {"items": {"file": tmp_path / "items.csv"}}, "variables": {"x": "sum(items.cost)"}}}
    for model in (tmp_path / "plan.yaml", inline):
        assert qx.Local(max_upload_bytes=100).validate(model).outputs == ["x"]
        with pytest.raises(qx.Refused, match="max_upload_bytes"):
            qx.Local(max_upload_bytes=10).validate(model)
