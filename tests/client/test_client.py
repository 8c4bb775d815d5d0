"""The client against a real server, and the same calls in process."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import pytest
from tests.harness import free_port, lease

import quincunx.client as qx

ENDLESS = lease(samples=10**10)


@pytest.fixture(params=["server", "in process"])
def runner(request):
    return request.getfixturevalue("client") if request.param == "server" else qx.Local()


def test_importing_loads_nothing_heavy():
    code = "import sys, quincunx.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numpy", "scipy", "numba", "pyarrow", "rich", "fastapi", "httpx", "pydantic"}


def test_a_server_and_this_process_give_the_same_result(client):
    request = qx.load("examples/project-cost.yaml")
    assert client.run(request).job.result == qx.run(request).job.result
    assert client.validate(request) == qx.validate(request)


def test_a_servers_result_can_be_pickled_and_holds_no_key(keyed_server, monkeypatch):
    with qx.Client(keyed_server.url, "ann-secret") as client:
        result = client.run(lease())
        saved = pickle.dumps(result)
    assert b"ann-secret" not in saved
    monkeypatch.setenv("QUINCUNX_API_KEY", "ann-secret")
    copy = pickle.loads(saved)
    assert copy.digest == result.digest
    assert copy.arrow(limit=5).num_rows == 5
    copy._runner.close()


def test_draws_are_the_runs_own(runner, tmp_path):
    result = runner.run(lease())
    savings = result.draws("savings")["savings"]
    assert savings.mean() == pytest.approx(result.outputs["savings"].mean.value, rel=1e-12)
    assert result.arrow(["units", "labor"], limit=10).shape == (10, 2)
    for name, read in (("d.csv", pyarrow.csv.read_csv), ("d.parquet", pyarrow.parquet.read_table)):
        result.save_draws(tmp_path / name)
        np.testing.assert_array_equal(read(tmp_path / name)["savings"], savings)


def test_a_result_still_gives_draws_once_its_client_is_closed(client):
    result = client.run(lease())
    client.close()
    assert result.arrow("savings").num_rows == 4096


def test_a_refused_download_leaves_the_old_file(runner, tmp_path):
    (file := tmp_path / "draws.csv").write_text("old")
    with pytest.raises(qx.Refused, match="Did you mean 'savings'"):
        runner.run(lease()).save_draws(file, "saving")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_saving_draws_keeps_links_pipes_and_permissions(tmp_path):
    file, link, pipe = (tmp_path / name for name in ("file", "link", "pipe"))
    file.touch(mode=0o600)
    link.symlink_to(file)
    os.mkfifo(pipe)
    result = qx.run(lease())
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path, limit in ((file, 1), (link, 2), (pipe, 2)):
            result.save_draws(path, "savings", limit)
        assert reader.read() == file.read_bytes()
    assert (link.is_symlink(), pipe.is_fifo(), file.stat().st_mode & 0o777) == (True, True, 0o600)


def test_a_refusal_carries_its_problem_and_points_at_the_column(runner):
    with pytest.raises(qx.Refused) as caught:
        runner.run({"model": {"variables": {"価格": 1, "y": {"op": "neg", "args": ["価格 * (2 + rat)"]}, "rate": 1}}})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.problem.status) == ("invalid_request", 422)
    assert error.problem.errors[0].pointer == "/model/variables/y/args/0"
    assert str(error).splitlines()[1:] == ["    価格 * (2 + rat)", "    " + " " * 12 + "^"]


def test_a_failed_job_names_the_variable(runner):
    with pytest.raises(qx.JobFailed, match="'root'"):
        runner.run(qx.Model(root=np.sqrt(qx.normal(0, 1))), seed=1)


def test_a_fit_takes_an_array_with_gaps_and_its_answer_goes_into_a_model(runner):
    data = np.append(np.random.default_rng(1).lognormal(1, 0.5, 200), np.nan)
    fit = runner.fit(data, families=["norm", "lognorm"], resamples=99, seed=1)
    assert (fit.n, fit.missing, fit.ranking) == (200, 1, ["lognorm", "norm"])
    mean = runner.run(np.log(qx.expression(fit.families["lognorm"].variable)), seed=1).outputs["value"].mean
    assert mean.value == pytest.approx(np.log(data[:-1]).mean(), abs=1e-4)


def test_a_fit_takes_a_data_frames_column_and_not_the_frame():
    frame = pd.DataFrame({"hours": pd.array([3.1, 4.7, None, 2.2, 8.9, 5.4, 3.8, 12.5, 6.1, 2.9, 4.2])})
    fit = qx.fit(frame["hours"], families=["norm"], resamples=99, seed=1)
    assert (fit.n, fit.missing) == (10, 1)
    with pytest.raises(TypeError, match="one column"):
        qx.fit(frame, column="hours")


@pytest.mark.parametrize(("option", "value"), [("column", "hours"), ("decimal", ",")])
def test_a_fit_of_values_refuses_a_files_options(option, value):
    with pytest.raises(qx.Refused, match=f"`{option}` applies only to a data file"):
        qx.fit([3.1, 4.7, 2.2, 8.9, 5.4], **{option: value})


def test_the_correlation_jobs_take_arrays(runner):
    assert runner.nearest_correlation(np.array([[1, 1.5], [1.5, 1]])).matrix[0][1] == pytest.approx(1)
    columns = dict(zip("ab", np.random.default_rng(1).normal(size=(2, 500)), strict=True))
    found = runner.correlate(columns, [[1], [0.7, 1]], seed=1).columns
    assert np.corrcoef(found["a"], found["b"])[0, 1] == pytest.approx(0.7, abs=0.01)


def test_labels_stay_text_in_a_notebook_and_a_report(runner):
    x = qx.normal(0, 1, name="x", unit="<script>alert(1)</script>")
    result = runner.run(x, queries={"<img src=x>": qx.P(x > 0)}, samples=1024, seed=1)
    for page in (result._repr_html_(), result.report()):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "<img src=x>" not in page


def test_progress_goes_to_a_function():
    shares = []
    qx.run(lease(), progress=shares.append)
    assert max(shares) == 1


def test_a_job_can_be_submitted_once_awaited_replayed_and_deleted(client):
    job = client.submit(lease(), idempotency_key="März report")
    assert client.submit(lease(), idempotency_key="März report").id == job.id
    result = client.result(client.wait(job.id))
    assert client.result(client.wait(client.replay(job))).digest == result.digest
    client.delete(job)
    with pytest.raises(qx.Refused) as caught:
        client.job(job)
    assert caught.value.code == "not_found"


def test_a_job_outlives_a_timeout_until_it_is_cancelled(client):
    job = client.submit(ENDLESS)
    try:
        with pytest.raises(TimeoutError, match=job.id):
            client.wait(job, timeout=0.05)
        assert client.job(job).status in ("queued", "running")
    finally:
        cancelled = client.cancel(job)
    with pytest.raises(qx.JobFailed, match="cancelled") as caught:
        client.result(cancelled)
    assert caught.value.job.id == job.id


def test_listing_follows_every_page(client):
    made = [client.submit({"model": {"variables": {"x": k}}}, samples=16).id for k in range(52)]
    assert set(made) <= {job.id for job in client.jobs(kind="simulation")}
    client.wait(made[-1])


def test_the_key_comes_from_the_argument_or_the_environment(keyed_server, monkeypatch):
    monkeypatch.setenv("QUINCUNX_URL", keyed_server.url)
    monkeypatch.setenv("QUINCUNX_API_KEY", "ann-secret")
    with qx.Client() as ann, qx.Client(api_key="bob-secret") as bob, qx.Client(api_key="wrong") as nobody:
        job = ann.run(lease()).job
        for other, code in ((bob, "not_found"), (nobody, "unauthorized")):
            with pytest.raises(qx.Refused) as caught:
                other.job(job)
            assert caught.value.code == code


def test_a_proxy_is_not_used_for_loopback(server, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with qx.Client(server.url, retry_seconds=0) as client:
        assert client.validate(lease()).outputs == ["savings"]
