"""Strict JSON, and faults that say where they are."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quincunx.analysis.job_kind import content_hash
from quincunx.jobs.documents import _faults, _is_clean, decode, parse
from quincunx.jobs.forms import Body
from quincunx.jobs.problems import Problem
from quincunx.jobs.readers import READERS
from quincunx.jobs.uploads import fit_document
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits
from quincunx.schemas.request import SimulationRequest

LIMITS = Limits()
MODEL = {"variables": {"x": 1}}
FUZZ = settings(derandomize=True, deadline=None, max_examples=200, database=None)
WORDS = st.sampled_from([*SimulationRequest.model_fields, "variables", "seed", "samples", "correlations", "pairs"])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.text(max_size=2), inner, max_size=3),
    max_leaves=12,
)


def faults(document):
    with pytest.raises(RequestError) as caught:
        parse(SimulationRequest, document)
    return {fault.pointer: fault.detail for fault in caught.value.faults}


@pytest.mark.parametrize(
    ("content", "pointer", "words"),
    [
        (b'{"a": {"b/c": 1, "b/c": 2}}', "/a/b~1c", "duplicate"),
        (b'{"a": [1, NaN]}', "/a/1", "finite"),
        (b'{"a": [[1, 2], [3, -1e999]]}', "/a/1/1", "finite"),
        (b'{"a": [1, 1' + b"0" * 400 + b"]}", "/a/1", "finite"),
        (b'{"a": [1, {"b": 1, "\\u0062": 2}]}', "/a/1/b", "duplicate"),
        (b'{"a": -Infinity}', "/a", "finite"),
        (b'{"a": 1e999}', "/a", "finite"),
        (b'{"a": 1' + b"0" * 400 + b"}", "/a", "finite"),
        (b'{"a": "\\u0000"}', "/a", "NUL"),
        (b'{"a": "\\ud800"}', "/a", "surrogate"),
        (b'{"\\udc00": 1}', "/\ufffd", "surrogate"),
        (b"[" * 201 + b"]" * 201, "", "max_nesting"),
        (b"[" * 100_000, "", "max_nesting"),
        (b'{"a": 1,\n "b" 2}', "", "line 2 column 6"),
        ('{"a": 1}'.encode("utf-16-be"), "", "Send it in UTF-8"),
        (b" ", "", "empty"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_unsafe_json_is_refused_where_it_stands(content, pointer, words):
    with pytest.raises(RequestError) as caught:
        decode(content, LIMITS)
    [fault] = json.loads(Problem.of(caught.value).model_dump_json())["errors"]
    assert fault["pointer"] == pointer
    assert words in fault["detail"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_any_unicode_encoding_reads_the_same(encoding):
    content = ' {"data": ["λ😀"]}'.encode(encoding)
    assert decode(content, LIMITS) == fit_document(content, {}, LIMITS) == {"data": ["λ😀"]}


@FUZZ
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**128), 2**128)))
def test_numbers_are_read_exactly(numbers):
    numbers += [1.7e308, 1.7e308]  # Their sum is not finite.
    assert repr(decode(json.dumps(numbers).encode(), LIMITS)) == repr(numbers)


@FUZZ
@given(DOCUMENTS, st.integers(1, 4))
def test_the_quick_screening_passes_nothing_that_the_thorough_one_refuses(document, max_nesting):
    limits = Limits(max_nesting=max_nesting)
    if _is_clean(document, limits):
        assert list(_faults(document, limits)) == []


def test_a_hash_ignores_the_order_of_keys_and_nothing_else():
    assert content_hash({"a": [1, {"x": 1, "y": 2}], "b": 2}) == content_hash({"b": 2, "a": [1, {"y": 2, "x": 1}]})
    lists = [[], [1, 2], [2, 1], [[1, 2]], [[1], [2]], [1, 2 + 2**-51], [1, 2, None], ["1", "2"], ["bits", ""]]
    documents = [*lists, {"seed": 2**100}, {"seed": 2**100 + 1}]
    assert len(set(map(content_hash, documents))) == len(documents)


def test_every_fault_is_listed_with_the_nearest_name():
    found = faults(
        {"modle": {}, "settings": {"sampler": "sobl", "samples": 0, "precision": {"query": "q", "relativ": 1}}}
    )
    assert "required" in found.pop("/model")
    assert "greater than or equal to 1" in found.pop("/settings/samples")
    assert {pointer: detail.split("Did you mean ")[1] for pointer, detail in found.items()} == {
        "/modle": "'model'?",
        "/settings/sampler": "'sobol'?",
        "/settings/precision/relativ": "'relative'?",
    }


def test_a_long_list_of_wrong_values_is_reported_in_part():
    assert list(faults({"model": MODEL, "outputs": [0] * 50_000})) == [f"/outputs/{index}" for index in range(200)]


def test_a_bare_list_is_not_taken_for_a_table():
    with pytest.raises(RequestError, match="inside an object"):
        fit_document(b"[1.5, 2, 3]", {}, LIMITS)
    assert fit_document(b"[kg]\n1.5\n2\n", {}, LIMITS) == {"data": [1.5, 2], "source": {"column": "[kg]"}}


def test_a_file_takes_the_settings_of_a_fit_from_the_query():
    document = fit_document(b"x\n1.5\n2\n", {"resamples": "199", "free_loc": "True", "seed": "0"}, LIMITS)
    assert document == {"data": [1.5, 2], "resamples": 199, "free_loc": True, "seed": 0, "source": {"column": "x"}}


def test_a_file_takes_missing_and_lines_and_json_refuses_them():
    options = {"missing": "-999", "lines": "1:4"}
    assert fit_document(b"x\n1.5\n-999\n2\nend\n", options, LIMITS)["data"] == [1.5, None, 2]
    with pytest.raises(RequestError, match="only to a data file"):
        fit_document(b'{"data": [1.5, -999, 2]}', options, LIMITS)


def test_windows_text_is_read():
    assert decode('{"unit": "€"}'.encode("cp1252"), LIMITS) == {"unit": "€"}


def test_a_typo_inside_a_list_gets_a_suggestion():
    found = faults({"model": MODEL | {"correlations": [{"pairs": [["a", "b", 0.5]], "knid": "pearson"}]}})
    assert "Did you mean 'kind'?" in found["/model/correlations/0/knid"]


@FUZZ
@given(DOCUMENTS)
def test_any_document_is_accepted_or_refused_in_words_that_can_be_sent(extra):
    document = {"model": MODEL} | extra if isinstance(extra, dict) else extra
    try:
        request = parse(SimulationRequest, decode(json.dumps(document).encode(), LIMITS))
    except RequestError as refusal:
        assert json.loads(Problem.of(refusal).model_dump_json())["errors"]
    else:
        assert parse(SimulationRequest, json.loads(request.model_dump_json())) == request


@FUZZ
@given(st.integers(0, 110), st.integers(0, 20), st.binary(max_size=8))
def test_a_damaged_form_is_read_or_refused(start, length, noise):
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\nx\n1\n2\n3\n\r\n--b--\r\n'
    damaged = form[:start] + noise + form[start + length :]
    try:
        assert "data" in READERS["fit"].read(Body(damaged, "multipart/form-data; boundary=b"), LIMITS)
    except RequestError as refusal:
        assert refusal.faults
