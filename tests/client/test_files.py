"""Request files as people save and type them."""

import json

import pytest

import quincunx.client as qx

REQUEST = {"model": {"variables": {"größe": {"expr": "normal(0, 1)", "unit": "°C"}}}, "settings": {"samples": 1000}}
YAML = "# Größe\nmodel:\n  variables:\n    größe:\n      expr: normal(0, 1)\n      unit: °C\nsettings: {samples: 1e3}\n"


@pytest.fixture
def load(tmp_path):
    def load(content, name="request.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return qx.load(tmp_path / name)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_line_ends_and_file_names_make_no_difference(load, encoding, newline):
    for text, suffix in ((json.dumps(REQUEST, indent="\t", ensure_ascii=False), "JSON"), (YAML, "yml")):
        for name in (f"request.{suffix}", "request.txt"):
            assert load(text.replace("\n", newline).encode(encoding), name) == REQUEST


@pytest.mark.parametrize("directive", ["", "%YAML 1.1\n---\n"])
def test_words_and_dates_stay_text(load, directive):
    found = load(directive + "{no: on, y: n, null: off, true: 1:30, 2030: 2030-01-01, inf: [no, a, 1_000, .5, '7']}")
    assert found == {
        **{"no": "on", "y": "n", "null": "off", "true": "1:30", "2030": "2030-01-01"},
        "inf": ["no", "a", 1000, 0.5, "7"],
    }


def test_a_large_seed_keeps_every_digit(load):
    assert load(f"seed: {2**100 + 1}\nexact: True\nprecision:") == {
        "seed": 2**100 + 1,
        "exact": True,
        "precision": None,
    }


def test_anchors_and_merges_are_written_out(load):
    found = load("a: &cost {expr: x, unit: EUR}\nb: {<<: *cost, expr: y}\nc: *cost")
    assert found["b"] == {"expr": "y", "unit": "EUR"}
    assert found["c"] == found["a"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}, *a{k}]\n" for k in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "Line 3, column 1: 'a' is a duplicate key"),
        ("x: {expr: normal(0, 1), unit: m}", "Line 1, column 11: .* in quotes"),
        ("x: [normal(0, 1), 2]", "Line 1, column 5: .* in quotes"),
        ("a: 1\nx: [1, 2] * 3", "Line 2, column .* in quotes"),
        ("x: [1,000, 2,500]", "Line 1, column 7: .*thousands separator"),
        ("a:\n\tb: 1", "Line 2, column 1: .*not tabs"),
        ("x: !!python/name:math.pi ''", "no YAML tags"),
        ("a: 1\nb:\xa02\nc: 3", "non-breaking space"),
        ("a:\n  b:\xa0 f(1)\n  c: 3", "Line 2 has a non-breaking space"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("x: !late", "no YAML tags"),
        ("x: 1e999", "not a finite number"),
        ("a: 1\n---\na: 2", "Line 2, column 1"),
        ("x: \x07", "not valid YAML"),
        ("x: &x [*x]", "max_nesting"),
        pytest.param("x: " + "[" * 1000, "max_nesting", id="deep"),
        pytest.param(BOMB, "aliases repeat", id="aliases"),
        ("# nothing\n", "empty"),
        ("", "empty"),
        ("- a\n- b", "an object"),
    ],
)
def test_yaml_that_could_be_misread_is_refused_with_its_cause(load, text, message):
    with pytest.raises(qx.Refused, match=message):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  "a": 1\n  "b": 2\n}', "line 3 column 3"),
        ('{"a": 1, "a": 2}', "duplicate key"),
        ('// note\n{"a": 1}', "no comments"),
        ('{"a": 1, // note\n"b": 2}', "no comments"),
        ('{"a": [1,\n]}', "no comma before"),
        ('```json\n{"a": 1}\n```', "Markdown fence"),
        ('{"a": "[#1,]" "b": 2}', r"\(char 14\)\.$"),
    ],
)
def test_bad_json_is_refused_with_its_cause(load, text, message):
    with pytest.raises(qx.Refused, match=message):
        load(text, "request.json")


def test_a_table_of_data_is_not_taken_for_a_request(load):
    with pytest.raises(qx.Refused, match="this is a table of data"):
        load("id,units\nsmall,15000\n", "plants.CSV")


def test_a_request_saved_on_windows_keeps_its_symbols(tmp_path):
    path = tmp_path / "request.yaml"
    path.write_bytes("unit: °C".encode("cp1252"))
    assert qx.load(path) == {"unit": "°C"}
