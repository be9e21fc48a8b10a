"""The HTTP API, on the demo's store."""

import base64
import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pyarrow.parquet
import pytest

from store.database import Database, TooSlow
from store.reading.query import queries
from tests.pipeline import Store, running
from tests.real.services import eventually, free_ports


def call(url, body=None, method=None, **headers):
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        reply = urllib.request.urlopen(
            urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
        )
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode(), reply.headers


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("demo") / "demo.db")
    store.cli("demo", "--once")
    store.named = {app["name"]: app for app in store.ask("apps")}
    return store


@contextmanager
def serving(db, folder, settings=""):
    (folder / "settings.toml").write_text(settings)
    url = f"http://127.0.0.1:{free_ports(1)}"
    with running("serve", "--db", db, "--listen", url[7:], "--config", folder / "settings.toml", log=folder / "log"):
        eventually(lambda: call(f"{url}/readyz")[0] == 200)
        yield f"{url}/api/v1"
    assert "Traceback" not in (folder / "log").read_text()


@pytest.fixture(scope="module")
def api(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    demo.cli("backup", folder / "db")
    with serving(folder / "db", folder, "[alerts.pipeline_lagging]\nenabled = false") as url:
        yield url, Store(folder / "db")


def needs(demo, query):
    app, until = demo.named["train-model"], demo.ask("events")[-1]["at"]
    window = {name: {"until": until} for name in ("usage", "bill", "charges", "capacity", "waits", "levels")} | {
        "changes": {"since": app["started_at"]}
    }
    window["alerts"] = {"until": until}
    return {"app": app["id"]} if query in ("runs", "blockers") else window.get(query, {})


def options(filters):
    return [word for name, value in filters.items() for word in (f"--{name}", value)]


def pages(url):
    rows = []
    while url:
        status, body, headers = call(url)
        assert status == 200, body
        rows += json.loads(body)
        url = headers["Link"] and re.fullmatch(r'<(.*)>; rel="next"', headers["Link"])[1]
    return rows


@pytest.mark.parametrize("query", queries())
def test_every_query_pages_through_the_rows_of_the_command_line(demo, api, query):
    url, store = api
    # `serve` begins by resolving the alerts that are old, and those of the demo's own rule.
    eventually(lambda: "ledger_by_the_close" not in [alert["rule"] for alert in store.ask("alerts")])
    assert pages(f"{url}/{query}?limit=7&{urlencode(needs(demo, query))}") == store.ask(
        query, *options(needs(demo, query))
    )


@pytest.mark.parametrize("query", queries())
def test_every_list_exports_as_parquet_and_csv(demo, tmp_path, query):
    words = (query, *options(needs(demo, query)))
    for form in ("parquet", "csv"):
        assert demo.cli(*words, "--output", tmp_path / f"out.{form}").returncode == 0
    table, expected = pyarrow.parquet.read_table(tmp_path / "out.parquet"), demo.ask(*words)
    lines = list(csv.reader(io.StringIO((tmp_path / "out.csv").read_text())))
    assert (table.num_rows, len(lines) - 1, table.column_names) == (len(expected), len(expected), lines[0])
    assert all(list(row) == lines[0] for row in expected)
    assert demo.cli(*words, "--output", tmp_path / "out.csv").returncode == 1


@pytest.mark.parametrize("sort", ["finished_at", "memory", "name", "queue", "started_at"])
def test_a_page_is_not_shifted_by_new_apps(yarn, pipeline, tmp_path, sort):
    for number in range(5):
        yarn.submit(name="AaBb"[number % 4])
    pipeline.poll()
    before = pipeline.ids("apps", "--sort", sort)
    with serving(pipeline.db, tmp_path) as url:
        _, first, headers = call(f"{url}/apps?limit=2&sort={sort}")
        yarn.time += 1000
        yarn.finish(yarn.submit(name="0", queue="root.a", memorySeconds=9))
        pipeline.poll()
        assert [row["id"] for row in json.loads(first) + pages(headers["Link"][1:].partition(">")[0])] == before


@pytest.mark.parametrize(
    ("path", "status", "advice"),
    [
        ("apps?usr=bob", 400, "format, user, queue"),
        ("apps?since=soon", 400, "Write it like"),
        ("apps?limit=0", 400, "greater than or equal to 1"),
        ("apps?cursor=xyz", 400, "Link header"),
        ("apps?cursor=" + base64.b64encode(b'[1,["a"]]').decode(), 400, "Link header"),
        ("usage?per=1s&since=0", 400, "periods"),
        ("apps?cluster=other", 404, "It has: demo"),
        ("apps/application_1_0001", 404, "has no"),
        ("nothing", 404, "openapi.json"),
    ],
)
def test_bad_input_gets_a_clear_4xx(api, path, status, advice):
    found, body, _ = call(f"{api[0]}/{path}")
    assert (found, advice in json.loads(body)["error"]) == (status, True)


def test_an_answer_in_a_gap_says_so_and_metrics_name_no_app(demo, api):
    assert "falls in a gap" in call(f"{api[0]}/apps?at=now")[2]["Yarnline-Notes"]
    assert json.loads(call(f"{api[0]}/apps/{demo.named['build-index']['id']}")[1])["cause"] == "physical_memory"
    metrics = call(api[0].replace("api/v1", "metrics"))[1]
    assert 'yarnline_queue_capacity_mb{cluster="demo",queue="root"} 8192' in metrics
    assert 'yarnline_leaks{cluster="demo",kind="container"}' in metrics
    assert "application_" not in metrics


def test_the_api_keeps_to_its_description(demo, tmp_path):
    """Times, zones and ids are free text to OpenAPI, so refusing a value that fits the schema is no fault."""
    demo.cli("backup", tmp_path / "db")
    with serving(tmp_path / "db", tmp_path) as url:
        checks = [
            "--checks",
            "all",
            "--exclude-checks",
            "positive_data_acceptance",
            "--seed",
            "1",
            "--max-examples",
            "15",
        ]
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{url}/openapi.json",
            *checks,
            "--phases",
            "fuzzing",
        ]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"COLUMNS": "200"}
        )
    assert done.returncode == 0, done.stdout[-6000:]


def test_reading_and_acting_are_separate_rights(db, tmp_path):
    settings = f'token = "{"r" * 16}"\nact_token = "{"a" * 16}"\n[proxy]\naddresses = ["127.0.0.1"]\nactors = ["ops"]'
    callers = [
        ({}, 401, 401),
        ({"Authorization": f"Bearer {'r' * 16}"}, 200, 403),
        ({"Authorization": "Basic " + base64.b64encode(b"me:" + b"a" * 16).decode()}, 200, 201),
        ({"X_Forwarded_User": "ann"}, 200, 403),
        ({"X_Forwarded_User": "ops"}, 200, 201),
        ({"X_Forwarded_User": "ops", "Sec_Fetch_Site": "cross-site"}, 200, 403),
        ({"X_Forwarded_User": "ops", "Content_Type": "text/plain"}, 200, 403),
    ]
    with serving(db, tmp_path, settings) as url:
        for headers, *expected in callers:
            silence = {"match": {"rule": "node_lost"}, "for": "1h"}
            assert [call(f"{url}/apps", **headers)[0], call(f"{url}/silences", silence, **headers)[0]] == expected, (
                headers
            )
    assert [row["actor"] for row in Store(db).ask("audit")] == ["act_token", "ops"]
    with serving(db, tmp_path, settings.replace("127.0.0.1", "127.0.0.2")) as url:
        assert call(f"{url}/apps", X_Forwarded_User="ops", X_Forwarded_For="127.0.0.2")[0] == 401


def test_a_query_is_stopped_at_its_limit_and_holds_up_no_commit(yarn, pipeline):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    database = Database(pipeline.db)
    with pytest.raises(TooSlow), database.reading(1.0) as connection:
        connection.exec_driver_sql("SELECT * FROM events").all()
        app = yarn.submit()
        pipeline.poll()
        connection.exec_driver_sql(endless).all()
    database.close()
    assert pipeline.app(app)["state"] == "RUNNING"


def test_each_of_the_25_questions_is_answered_on_the_demo(demo):
    page = (Path(__file__).parents[2] / "docs/questions.md").read_text()
    rows = re.findall(r"^\| (\d+) \|.*?\| `yarnline (.*?)` \|", page, re.M)
    assert [int(number) for number, _ in rows] == list(range(1, 26))
    began, victim = demo.ask("events")[0]["at"], demo.named["explore-clicks"]
    stand_ins = {
        "APP": demo.named["train-model"]["id"],
        "KILLED_APP": victim["id"],
        "HOST": "localhost",
        "START": began,
    }
    stand_ins |= {
        "TIME": demo.named["train-model"]["launched_at"],
        "END": "now",
        "QUEUE": "adhoc",
        "USER": "etl",
        "1h ago": began,
    }
    demo.cli("silence", "--rule", "node_lost", "--for", "1s")
    for number, command in rows:
        done = demo.cli(*(stand_ins.get(word, word) for word in shlex.split(command)))
        assert (done.returncode, len(done.stdout.splitlines()) > 1) == (0, True), (number, done.stderr)
