"""Stored models, follow-ups, labels and batches, through the client."""

from datetime import timedelta
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import quincunx.client as qx

ROWS = [{"id": "a", "set": {"usual": 80.0}}, {"id": "b", "set": {"usual": 120.0, "spread": 5.0}}]


def shop():
    usual, spread = qx.constant(100), qx.constant(10)
    demand = qx.normal(usual, spread)
    return qx.Model(usual=usual, spread=spread, demand=demand), {"queries": {"mean": qx.E(demand)}, "samples": 512}


def test_a_stored_model_runs_and_its_jobs_are_found(client):
    name, (model, fields) = uuid4().hex + ".v", shop()
    first = client.put_model(name, model, **fields)
    assert client.put_model(name, first, set={"usual": 50}).version == 2
    assert name in [listed.name for listed in client.models()]

    cursor = None
    while (page := client.events(cursor)).items:
        cursor = page.next_cursor
    old, new = client.run(first, labels={name: "old"}), client.run(qx.stored(name), title="New")
    assert [round(result.queries["mean"].value) for result in (old, new)] == [100, 50]
    assert [job.id for job in client.events(cursor).items] == [old.job.id, new.job.id]
    assert [job.title for job in client.jobs(model=name)] == ["New", None]
    since = old.job.created_at - timedelta(seconds=1)
    assert [job.origin.version for job in client.jobs(labels={name: "old"}, created_after=since)] == [1]
    assert client.job_fields(new.job, "title", "result.seed") == {"title": "New", "result": {"seed": new.seed}}

    client.delete_model(name)
    with pytest.raises(qx.Refused, match="no model"):
        client.model(name)


def test_a_follow_up_keeps_the_seed_on_a_server_and_in_process(client):
    model, fields = shop()
    for runner in (client, qx.Local()):
        first = runner.run(model, **fields, set={model.variables["spread"]: 1}, labels={"a": "b"})
        second = runner.run(first, queries={"top": "quantile(demand, 1)"}, settings={"percentiles": [50]})
        assert second.queries["top"].value == first.outputs["demand"].max < 106
        assert second.job.labels == {"a": "b"}
    with pytest.raises(qx.Refused, match="on a server"):
        qx.run(qx.stored("shop"))


def test_a_query_over_a_vector_has_columns_for_the_elements_of_every_row(client):
    request = {"model": {"variables": {"v": [1, 2]}}, "queries": {"m": "E(v)"}}
    batch = client.batch(
        request, {"short": {}, "long": {"v": [3, 4, 5]}, "bad": {"v": "?"}, "one": {"v": 6}}, samples=32
    )
    table = batch.arrow().to_pydict()
    assert [table[f"m[{k}]"] for k in range(3)] == [[1, 3, None, None], [2, 4, None, None], [None, 5, None, None]]
    assert table["m"] == [None, None, None, 6]
    assert "m[1]" in str(batch)


def test_rows_in_any_form_give_one_batch_wherever_it_runs(client, tmp_path):
    model, fields = shop()
    fields["seed"] = 1
    expected = client.result(client.wait(client.submit(model, ROWS, **fields)))
    assert not expected.warnings
    (tmp_path / "rows.csv").write_text("id,usual,spread\na,80,\nb,120,5\n")
    forms = [
        {row["id"]: row["set"] for row in ROWS},
        [{"id": "a", "usual": np.float64(80), "spread": np.nan}, {"id": "b", "usual": np.int64(120), "spread": 5}],
        pa.table({"id": ["a", "b"], "usual": [80, 120], "spread": [None, 5]}),
        pd.DataFrame({"id": ["a", "b"], "usual": [80, 120], "spread": pd.array([None, 5])}, index=[7, 2]),
        pd.DataFrame({"usual": [80, 120], "spread": [np.nan, 5]}, index=pd.Index(["a", "b"], name="id")),
        tmp_path / "rows.csv",
    ]
    for rows in forms:
        found = qx.batch(model, rows, **fields)
        assert found.model_dump() == expected.model_dump()
    assert found.arrow() == expected.arrow()
    assert found.arrow()["mean"].to_pylist() == [row.queries["mean"].value for row in expected.all_rows()]
    assert list(client.rows(expected.job, "1")) == expected.rows[1:]
    assert "2 rows of 512 trials" in str(found)


def test_a_data_frames_column_may_mix_numbers_and_expressions():
    request = {"model": {"variables": {"x": 1}}, "queries": {"m": "E(x)"}}
    batch = qx.batch(request, pd.DataFrame({"x": [2, "3 * 4", None]}), samples=32)
    assert [row.queries["m"].value for row in batch.rows] == [2, 12, 1]
