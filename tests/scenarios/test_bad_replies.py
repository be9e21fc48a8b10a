"""Replies that are wrong as a whole, or in one row."""

import json
import time
from pathlib import Path

import pytest

BAD_ANSWERS = {
    "a web page": (200, b"<html><form>Sign in</form></html>"),
    "HTTP 503": (503, b"Service Unavailable"),
    "HTTP 302": (302, b""),
    "was cut off": (200, b'{"apps":{"app":[', 5000),
    "broken JSON": (200, b'{"apps":{"app":['),
    "standby": (307, b"This is standby RM. The redirect url is: /ws"),
    "is a standby": (200, b"Can not find any active RM. Will retry in next 2 seconds."),
    'no "apps"': (200, b'{"error":"try later"}'),
    "no list in": (200, b'{"apps":{"error":"backend down"},"containers":{"error":"backend down"}}'),
    "nested too deeply": (200, b"[" * 100_000),
    "over the limit": (200, b"{", 2**30),
    "timed out": None,
}


@pytest.mark.parametrize("cause", BAD_ANSWERS)
def test_a_bad_answer_changes_no_entity(yarn, pipeline, monkeypatch, cause):
    yarn.nodes[0].launch(yarn.submit(), 1)
    pipeline.poll()
    before = pipeline.ask("events")
    if BAD_ANSWERS[cause] is None:
        monkeypatch.setattr("collectors.rm.collector.LIST_TIMEOUT_S", 0.05)
    yarn.fault = lambda path: (BAD_ANSWERS[cause] or time.sleep(1)) if "/apps" in path else None
    yarn.nodes[0].fault = lambda path: BAD_ANSWERS[cause]
    pipeline.poll(after=700, times=2)
    assert pipeline.ask("events") == before
    gap = next(gap for gap in pipeline.ask("gaps") if gap["source"] == "rm")
    assert gap["reason"].startswith(f"{yarn.url}/ws/v1/cluster/apps: ")
    assert cause in gap["reason"]


def test_an_unknown_state_costs_no_app(yarn, pipeline):
    app = yarn.submit()
    container = yarn.nodes[0].launch(app, 2, "HIBERNATING")
    pipeline.poll()
    app["state"] = "SUSPENDED"
    pipeline.poll(times=2)
    assert (pipeline.app(app)["outcome"], pipeline.container(container)["state"]) == (None, "HIBERNATING")
    yarn.finish(app)
    pipeline.poll()
    assert pipeline.states(app) == ["RUNNING", "SUSPENDED", "FINISHED"]


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        (rb"nul\u0000 half\ud83d", "nul\ufffd half\ufffd"),
        (b"latin \xe9 raw\ttab", "latin \ufffd raw\ttab"),
        ("名前 😀'; DROP TABLE apps; --".encode(), "名前 😀'; DROP TABLE apps; --"),
    ],
)
def test_odd_characters_cost_no_app(yarn, pipeline, sent, stored):
    odd, plain = yarn.submit(name="HERE", user="HERE", applicationTags="HERE", progress=float("nan")), yarn.submit()
    body = json.dumps(yarn.answer("/ws/v1/cluster/apps", {})[1]).encode().replace(b"HERE", sent)
    yarn.fault = lambda path: (200, body) if "/apps?" in path else None
    pipeline.poll()
    row = pipeline.app(odd)
    assert (row["name"], row["user"], row["tags"], row["progress"]) == (stored, stored, [stored], None)
    assert pipeline.app(plain)["state"] == "RUNNING"


@pytest.mark.parametrize("damage", [{"memorySeconds": "many"}, {"memorySeconds": 10**30}, {"name": {}}, {"id": None}])
def test_an_unreadable_row_is_set_aside_and_counted_and_its_app_is_not_ended(yarn, pipeline, damage):
    bad, good = yarn.submit(), yarn.submit()
    name = bad["id"]
    pipeline.poll()
    bad |= damage
    yarn.finish(good)
    pipeline.restart()
    pipeline.poll(times=2)
    assert [pipeline.app(app)["state"] for app in (name, good)] == ["RUNNING", "FINISHED"]
    (letter,) = pipeline.ask("dead-letters")
    assert (letter["entity"], letter["times"]) == (bad["id"] or "", 2)
    assert next(iter(damage)) in letter["reason"]


def test_secrets_are_not_stored(yarn, pipeline):
    said = "spark-submit --conf spark.hadoop.fs.s3a.secret.key=wJalrXUtnFEMI jdbc:mysql://db/x?user=u&password=hunter2"
    app = yarn.submit(name="load --password hunter2", diagnostics=said, trackingUrl="http://u:hunter2@am/")
    yarn.nodes[0].launch(app, 2, "DONE", exitCode=1, diagnostics=said)
    yarn.nodes[0].row["healthReport"] = said
    pipeline.poll()
    yarn.attempts[app["id"]][0]["said"] = said
    yarn.finish(app, "FAILED")
    pipeline.poll()
    row = pipeline.app(app)
    for holder in (row, *row["attempts"], *row["containers"]):
        assert "fs.s3a.secret.key=[redacted] jdbc:mysql://db/x?user=u&password=[redacted]" in holder["diagnostics"]
    stored = json.dumps([row, pipeline.ask("events")]).encode()
    if file := pipeline.database.path:
        stored += b"".join(map(Path.read_bytes, file.parent.glob(f"{file.name}*")))
    assert b"hunter2" not in stored
    assert b"wJalrXUtnFEMI" not in stored


def test_a_node_address_that_is_more_than_host_and_port_is_not_asked(yarn, pipeline):
    node = yarn.nodes[0]
    node.row["nodeHTTPAddress"] = f"{node.address}/other?x="
    pipeline.poll()
    assert node.requests == []
    assert pipeline.states(node.row) == ["RUNNING"]


def test_a_date_that_cannot_be_read_costs_nothing(pipeline, yarn, monkeypatch):
    monkeypatch.setattr("email.utils.formatdate", lambda *_, **__: "Mon, 01 Jan 10000 00:00:00 GMT")
    container = yarn.nodes[0].launch(yarn.submit(), 1)
    pipeline.poll()
    assert pipeline.container(container)["state"] == "RUNNING"


def test_a_read_that_derivation_cannot_take_costs_only_itself(yarn, pipeline, monkeypatch):
    monkeypatch.setattr("streams.leaks.LeakDetector.queues", lambda *_: {}["surprise"])
    container = yarn.nodes[0].launch(yarn.submit(), 2)
    pipeline.writer.apply_or_set_aside(pipeline.read())
    assert (pipeline.ids("containers"), len(pipeline.ask("apps")), pipeline.ask("queues")) == ([container["id"]], 1, [])
    assert [(row["source"], row["reason"]) for row in pipeline.ask("dead-letters")] == [
        ("rm/scheduler", "KeyError('surprise')")
    ]
