"""The commands, as a person at a terminal or a script would use them."""

import gc
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tests.harness import PATIENCE, QUINCUNX, clean_environment, free_port, lease, until
from typer.testing import CliRunner

from quincunx.cli.main import app


@pytest.fixture
def quincunx(tmp_path, monkeypatch):
    """Runs a command in an empty folder, where `request` is saved as request.json."""
    monkeypatch.chdir(tmp_path)
    for name in ("QUINCUNX_URL", "QUINCUNX_API_KEY", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def quincunx(line, request=None, code=0, **options):
        (tmp_path / "request.json").write_text(json.dumps(request or lease()))
        done = CliRunner().invoke(app, line, catch_exceptions=False, **options)
        assert done.exit_code == code, done.output
        return done

    thresholds = gc.get_threshold()
    yield quincunx
    gc.set_threshold(*thresholds)


def model(**variables):
    return {"model": {"variables": variables}, "settings": {"samples": 4096, "seed": 1}}


def row(text, first):
    return next(line.split() for line in text.splitlines() if line.split()[:1] == [first])


def test_json_is_the_servers_result_wherever_it_runs(quincunx, server):
    expected = server.run(lease(samples=1000, seed=0))["result"]
    for where in ("request.json", f"request.json --url {server.url}", "-"):
        done = quincunx(f"run {where} --json --samples 1e3 --seed 0", input=json.dumps(lease()))
        assert (json.loads(done.stdout), done.stderr) == (expected, "")


def test_the_table_gives_answers_with_intervals_and_a_histogram(quincunx):
    text = quincunx("run request.json --samples 65536").stdout
    *_, answer, low, _, high = (cell.removesuffix("%") for cell in row(text, "loss"))
    assert float(low) <= 14.06 <= float(high)
    assert float(low) <= float(answer) <= float(high)
    assert "█" in text
    assert "65,536 trials (sobol). Seed 1." in text


def test_the_table_shows_every_further_analysis(quincunx):
    request = model(order=100, demand="uniform(0, 200)", profit="4 * min(order, demand) - order", safe=250) | {
        "outputs": ["profit"],
        "queries": {"short": "P(demand > order)", "never": "E(demand | profit > 1e6)"},
        "scenarios": {"bold": {"order": 150}},
        "sensitivity": {"method": "sobol"},
        "optimize": {"maximize": "E(profit)", "over": {"order": [0, 200]}},
        "decision": {"maximize": ["profit", "safe"]},
    }
    request["settings"]["exact"] = True
    text = quincunx("run request.json", request).stdout
    for part in ("50%, from 1/2", "variance of profit", "choose safe", "maximize E(profit): order = 1", "Warning:"):
        assert part in text
    assert float(row(text.partition("Mean of profit")[2], "bold")[5]) == pytest.approx(25, abs=1)


def test_a_long_vector_is_cut_short(quincunx):
    text = quincunx("run request.json", model(walk="cumsum(repeat(100, normal(0, 1)))")).stdout
    assert row(text, "walk[99]")
    assert "first 35 and last 5 of 100 rows" in text


def test_users_text_is_neither_markup_nor_escapes(quincunx):
    hostile = "[/red] :smile: \x1b[2J\x9b\u202e"
    request = model(x={"expr": "normal(0, 1)", "unit": hostile}) | {"queries": {hostile: "P(x > 0)"}}
    broken = model(**{hostile: 1, "y": "1 + \x1b[2J"})
    for line, body, code in (("run", request, 0), ("validate", request, 0), ("run", broken, 2)):
        text = quincunx(f"{line} request.json", body, code, color=True).output
        assert r"[/red] :smile: \x1b[2J\x9b\u202e" in text
        assert "\x1b[2J" not in text


def test_each_fault_has_a_caret(quincunx):
    done = quincunx("run request.json", model(rate=1, a="2 * rat", b="1 + " * 40 + "* 2"), code=2)
    lines = done.stderr.splitlines()
    marked = {lines[k - 1][line.index("^") :] for k, line in enumerate(lines) if line.strip() == "^"}
    assert (marked, done.stdout) == ({"rat", "* 2"}, "")


def test_exit_codes_tell_the_kinds_of_failure_apart(quincunx, server, keyed_server):
    for where in ("", f"--url {server.url}"):
        assert "'x'" in quincunx(f"run request.json {where}", model(x="log(normal(0, 1))"), code=1).stderr
    assert "absent.yaml" in quincunx("run absent.yaml", code=2).stderr
    assert "--draws" in quincunx("run request.json --samples out.csv", code=2).stderr
    assert "max_samples" in quincunx("run request.json", code=2, env={"QUINCUNX_MAX_SAMPLES": "10"}).stderr
    assert "QUINCUNX_THREADS" in quincunx("run request.json", code=2, env={"QUINCUNX_THREADS": "many"}).stderr
    assert "Cannot reach" in quincunx(f"run request.json --url http://127.0.0.1:{free_port()}", code=3).stderr
    assert "QUINCUNX_API_KEY" in quincunx(f"run request.json --url {keyed_server.url}", code=3).stderr
    quincunx("run request.json", env={"QUINCUNX_URL": keyed_server.url, "QUINCUNX_API_KEY": "ann-secret"})


def test_the_report_and_the_draws_are_saved(quincunx, server, tmp_path):
    quincunx("run request.json --report a.html --draws a.csv")
    quincunx(f"run request.json --report b.html --draws b.csv --url {server.url}")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    assert all("savings" in (tmp_path / name).read_text() for name in ("a.html", "b.html"))


@pytest.mark.parametrize("options", ["--report request.json", "--report a --draws a", "--draws absent/a.csv"])
def test_an_output_that_would_do_harm_or_fail_is_refused_first(quincunx, tmp_path, options):
    assert quincunx(f"run request.json {options}", code=2).stdout == ""
    assert json.loads((tmp_path / "request.json").read_text()) == lease()


def test_validate_prints_a_tree_with_each_variable_once(quincunx):
    request = model(x="normal(10, 2)", k="2 * 3", y={"op": "mul", "args": ["x", "k"]}, z="y + x")
    assert quincunx("validate request.json", request).stdout.splitlines()[:7] == [
        "z = y + x",
        "├── x = normal(10, 2)",
        "│     mean 10, std 2, P5 6.71, P50 10, P95 13.29",
        "└── y = mul(x, k)",
        "    ├── k = 2 * 3",
        "    │     always 6",
        "    └── x (see above)",
    ]


def test_validate_reads_a_table_beside_the_request_and_lists_what_is_declared(quincunx, tmp_path):
    (tmp_path / "items.csv").write_text("wbs,low\n1.1,5\n1.10,9\n")
    request = model(x="twice(items.low) * year")
    request["model"] |= {"axes": {"year": {"from": 2027, "to": 2029}}, "functions": {"twice(x)": "2 * x"}}
    request["model"]["tables"] = {"items": {"file": "items.csv", "key": "wbs"}}
    assert quincunx("validate request.json", request).stdout.splitlines()[:6] == [
        "axis year: 2027 to 2029",
        "table items: 2 rows by wbs, with low",
        "function twice(x) = 2 * x",
        "",
        "x = twice(items.low) * year",
        "  an array over items (2) and year (3)",
    ]


def test_a_long_chain_stays_narrow_and_whole(quincunx):
    text = quincunx("validate request.json", model(x0=1, **{f"x{k + 1}": f"x{k} + 1" for k in range(2000)})).stdout
    assert text.count(" = ") == 2001
    assert max(map(len, text.splitlines())) < 100


def test_fit_reads_a_column_as_a_server_would(quincunx, server, tmp_path):
    content = "site;hours\n" + "".join(f"A;{k},5\n" for k in range(30)) + "B;\n"
    (tmp_path / "data.csv").write_text(content, encoding="utf-16")
    query = "column=hours&families=norm,expon&seed=1"
    job = server.finish(server.client.post(f"/v1/fits?{query}", content=content).json())
    line = "fit data.csv --column hours --families norm,expon --seed 1"
    assert json.loads(quincunx(f"{line} --json").stdout) == job["result"]
    text = quincunx(f"{line} --url {server.url}").stdout
    assert "30 values, and 1 missing" in text
    assert job["result"]["families"]["norm"]["variable"] in text
    assert "Did you mean 'hours'" in quincunx("fit data.csv --column huors", code=2).stderr


def test_fit_takes_censored_and_truncated_values(quincunx, server, tmp_path):
    content = "paid,capped\n" + "".join(f"{min(k * k, 300)}.5,{int(k > 17)}\n" for k in range(3, 23))
    (tmp_path / "claims.csv").write_text(content)
    query = "censored=capped&lower=5&families=expon&seed=1"
    job = server.finish(server.client.post(f"/v1/fits?{query}", content=content).json())
    assert job["result"]["data"]["censored"] == {"left": 0, "right": 5, "interval": 0}
    exposure = sum(min(k * k, 300) - 4.5 for k in range(3, 23))
    assert job["result"]["families"]["expon"]["params"]["scale"] == pytest.approx(exposure / 15, rel=1e-3)
    line = "fit claims.csv --censored capped --lower 5 --families expon --seed 1"
    assert json.loads(quincunx(f"{line} --json").stdout) == job["result"]
    assert "20 values (5 censored)" in quincunx(f"{line} --url {server.url}").stdout


def test_jobs_are_listed_shown_and_cancelled(quincunx, server):
    env = {"QUINCUNX_URL": server.url}
    done, endless = server.run(lease())["id"], server.submit(lease(samples=10**10))["id"]
    try:
        assert [job["id"] for job in json.loads(quincunx("jobs list --limit 2 --json", env=env).stdout)] == [
            endless,
            done,
        ]
        assert row(quincunx(f"jobs show {endless}", env=env).stdout, endless)[2] in ("queued", "running")
    finally:
        assert row(quincunx(f"jobs cancel {endless}", env=env).stdout, endless)[2] == "cancelled"
    assert endless not in quincunx("jobs list --status succeeded", env=env).stdout
    assert row(quincunx(f"jobs show {done} --wait", env=env).stdout, "loss")
    quincunx(f"jobs show {endless}", code=1, env=env)
    quincunx(f"jobs cancel {done}", code=2, env=env)
    quincunx("jobs show ..", code=2, env=env)


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_terminal_shows_progress_and_ctrl_c_stops_the_work(server, tmp_path, is_remote):
    (file := tmp_path / "endless.json").write_text(json.dumps(lease(samples=10**10)))
    ours, theirs = pty.openpty()
    command = [QUINCUNX, "run", file, *["--url", server.url] * is_remote]
    options = {"env": clean_environment(), "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, **options) as process:
        os.close(theirs)
        try:
            until(lambda: b"%" in os.read(ours, 1000), PATIENCE)
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30)[0], process.returncode) == (b"", 130)
        finally:
            process.kill()
            os.close(ours)
    if is_remote:
        assert server.client.get("/v1/jobs?limit=1").json()["items"][0]["status"] == "cancelled"


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"numpy", "pydantic", "httpx"}),
        ("run examples/thermometer.yaml --url URL", {"numpy", "fastapi", "sqlalchemy"}),
        ("run examples/lease.json --url URL --json", {"ruamel.yaml", "quincunx.schemas.results"}),
        ("run examples/pump-station.yaml", {"fastapi", "sqlalchemy", "httpx", "sympy", "quincunx.analysis.kinds"}),
    ],
)
def test_a_command_imports_only_what_it_needs(server, line, unwanted):
    command = [sys.executable, "-X", "importtime", QUINCUNX, *line.replace("URL", server.url).split()]
    log = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, check=True).stderr
    loaded = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "typer" in loaded
    assert not loaded & unwanted


def test_a_model_is_stored_run_followed_up_and_found(quincunx, server, monkeypatch):
    monkeypatch.setenv("QUINCUNX_URL", server.url)
    assert row(quincunx("models put shop request.json", model(a=1, x="normal(a, 1)")).stdout, "shop")[1] == "1"
    assert "shop" in quincunx("models list").stdout
    assert json.loads(quincunx("models show shop --version 1").stdout)["model"]["variables"]["a"] == 1
    assert "a = 7" in quincunx("validate --model shop --set a=7").stdout
    quincunx("run --model shop@1 --set a=50 --title Big --label cli:a:b")

    [job] = json.loads(quincunx("jobs list --label cli:a:b --model shop --created-after 2001-01-01 --json").stdout)
    assert (job["title"], job["from"]) == ("Big", {"model": "shop", "version": 1})
    answer = json.loads(quincunx(f"run --job {job['id']} --query 'p=P(x >= 25)' --json").stdout)["queries"]["p"]
    assert answer["value"] == 1
    assert json.loads(quincunx(f"jobs show {job['id']} --fields result.seed").stdout) == {"result": {"seed": 1}}
    assert job["id"] in quincunx("jobs events").stdout
    quincunx("models delete shop")
    assert "no model 'shop'" in quincunx("run --model shop", code=2).stderr


def test_a_batch_reads_a_table_and_writes_one(quincunx, server, tmp_path):
    (tmp_path / "rows.csv").write_text("id;a\nnorth;1,5\nsouth;oops\n")
    line, request = "batch request.json --rows rows.csv --query m=E(2*a)", model(a=1)
    printed = quincunx(f"{line} --output local.csv", request).stdout
    assert row(printed, "north")[1] == "3"
    assert "Unknown variable 'oops'" in printed
    quincunx(f"{line} --url {server.url}", request)
    job_id = json.loads(quincunx(f"jobs list --kind batch --json --url {server.url}").stdout)[0]["id"]
    assert quincunx(f"jobs rows {job_id} --url {server.url}").stdout_bytes == (tmp_path / "local.csv").read_bytes()


def test_a_query_without_a_name_is_not_split_at_its_comparison(quincunx):
    assert "Write --query as NAME=" in quincunx("run request.json --query 'P(savings<=0)'", code=2).stderr
    done = quincunx("run request.json --json --query 'low=P(x<=2)'", model(x="uniform(0, 1)"))
    assert json.loads(done.stdout)["queries"]["low"]["value"] == 1


def test_a_label_that_is_set_may_hold_a_lone_bracket(quincunx):
    request = model(x="normal(0, 1, over=part)") | {"queries": {"m": "E(x[part='(a'])"}}
    request["model"]["axes"] = {"part": ["(a", "b"]}
    done = quincunx(["run", "request.json", "--json", "--set", "x[part='(a']=7"], request)
    assert json.loads(done.stdout)["queries"]["m"]["value"] == 7


@pytest.mark.parametrize(
    "line",
    ["run request.json --draws a.xlsx", "run request.json --summary a.csv", "batch request.json --output a.XLSX"],
)
def test_no_file_is_written_under_another_formats_suffix(quincunx, tmp_path, line):
    assert "cannot be" in quincunx(line, code=2).stderr
    assert not list(tmp_path.glob("a.*"))


def test_a_batch_without_rows_names_the_option(quincunx):
    assert "with --rows" in quincunx("batch request.json", code=2).stderr


def test_validate_takes_a_workbooks_options(quincunx):
    launch = Path(__file__).parents[2] / "examples" / "launch.xlsx"
    assert "price = 26" in quincunx(["validate", str(launch), "--input", "Launch!B4=26"]).stdout
