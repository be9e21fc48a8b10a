"""Who is told what, and how often."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from collectors.clock import CLOCK
from store.database import StoreError
from tests.pipeline import Pipeline
from tests.simulator import Hook, NodeManager, queue
from yarnline.alerts.rule import rule_types

LOST = "AM Container for x exited with exitCode: -100. Container released on a *lost* node"


@pytest.fixture
def alerting(pipeline, hook):
    def configure(text=""):
        pipeline.configure(f'{text}\n[[receivers]]\nwebhook = "{hook.url}"')
        pipeline.poll()

    return configure


def fail(yarn, diagnostics="java.lang.OutOfMemoryError", **more):
    return yarn.finish(yarn.submit(**more), "FAILED", diagnostics=diagnostics)


def test_a_notice_says_what_happened_why_and_where_to_look(yarn, pipeline, hook, alerting):
    alerting()
    yarn.nodes[0].logs = {"stdout": "Traceback (most recent call last):\n  File x\nKeyError: 'a' password=hunter2"}
    app = fail(yarn, "User application exited with status 1")
    pipeline.poll()
    (notice,) = hook.notices
    (alert,) = notice["alerts"]
    assert (notice["version"], alert["status"], notice["commonLabels"]) == ("4", "firing", alert["labels"])
    wanted = {
        "alertname": "app_failed",
        "app_id": app["id"],
        "severity": "warning",
        "cause": "user_code",
        "user": "alice",
    }
    assert wanted.items() <= alert["labels"].items()
    for part in ("KeyError: 'a' password=[redacted]", "own code", f"yarnline app {app['id']}", app["amContainerLogs"]):
        assert part in alert["annotations"]["description"]
    pipeline.poll(after=3600)
    assert (len(hook.notices), pipeline.ask("alerts"), len(pipeline.ask("alerts", "--all"))) == (1, [], 1)


def test_logs_are_fetched_once_only_from_a_listed_node_and_not_when_turned_off(yarn, pipeline, hook):
    def fetches():
        return sum(path.endswith("/logs") or "/logs?" in path for path in yarn.nodes[0].requests)

    fail(yarn)
    fail(yarn)["amContainerLogs"] = f"{hook.url}/node/containerlogs/container_1_0001_01_000001/x"
    pipeline.poll(times=3)
    assert (fetches(), hook.requests) == (1, [])
    pipeline.configure("[yarn]\nlog_tails = false")
    pipeline.poll()
    assert fetches() == 1


def test_a_container_killed_for_memory_explains_a_failure_that_says_nothing(yarn, pipeline):
    yarn.nodes[0].launch(app := yarn.submit(), 2, "DONE", exitCode=-104)
    pipeline.poll()
    pipeline.restart()
    yarn.finish(app, final="FAILED")
    pipeline.poll()
    assert pipeline.app(app)["cause"] == "physical_memory"


def test_only_the_platforms_faults_are_critical_and_a_users_kill_is_no_alert(yarn, pipeline, hook):
    pipeline.configure(f'[[receivers]]\nwebhook = "{hook.url}"\nmatch = {{ severity = "critical" }}')
    pipeline.poll()
    fail(yarn, "submitted by user bob to unknown queue: defualt")
    disk = fail(yarn, "Most of the disks failed")
    yarn.finish(yarn.submit(), "KILLED", diagnostics="Application x was killed by user bob")
    pipeline.poll()
    assert [alert["labels"]["app_id"] for notice in hook.notices for alert in notice["alerts"]] == [disk["id"]]
    assert len(pipeline.ask("alerts")) == 2


def test_two_hundred_failures_of_one_cause_are_a_handful_of_notices(yarn, pipeline, hook, alerting):
    alerting()
    for _ in range(10):
        for _ in range(20):
            fail(yarn)
        pipeline.poll()
    pipeline.poll(times=5)
    assert [len(notice["alerts"]) for notice in hook.notices] == [20, 100, 80]


def test_the_past_wakes_nobody_but_what_failed_while_we_were_down_is_delivered(yarn, pipeline, hook, alerting):
    fail(yarn)
    alerting()
    pipeline.cli("rebuild")
    pipeline.poll()
    assert hook.notices == []
    yarn.time += 1000
    fail(yarn)
    yarn.time += 7_200_000
    pipeline.restart()
    pipeline.poll(times=2)
    assert hook.told() == [("firing", "app_failed")]


def test_a_notice_survives_a_crash_and_a_dead_receiver(yarn, pipeline, hook, alerting):
    with closing(Hook()) as dead:
        dead.fault = lambda path: (503, b"")
        alerting(f'[[receivers]]\nwebhook = "{dead.url}"')
        fail(yarn)
        pipeline.poll(times=3)
        pipeline.restart()
        dead.fault = None
        pipeline.poll(times=3)
        assert dead.told() == hook.told() == [("firing", "app_failed")]


def test_a_lost_node_and_its_failures_are_one_notice_and_it_resolves_when_the_host_returns(
    yarn, pipeline, hook, alerting
):
    node, apps = yarn.nodes[0], [yarn.submit(), yarn.submit()]
    for app in apps:
        node.launch(app, 1)
    alerting()
    node.become("LOST")
    for app in apps:
        yarn.finish(app, "FAILED", diagnostics=LOST)
    pipeline.poll(times=2)
    assert hook.told() == [("firing", "node_lost", "app_failed", "app_failed")]

    yarn.restart(recovery=True)
    node.listed = False
    pipeline.poll(after=400, times=3)
    assert hook.told()[1:] == [("firing", "rm_restarted")]
    node.row["id"], node.listed = "worker1.example.com:9999", True
    node.become("RUNNING")
    pipeline.poll(times=2)
    assert hook.told()[2:] == [("resolved", "node_lost")]


def waiting(yarn, livy):
    app = yarn.submit(
        "ACCEPTED", diagnostics="[now] Application is not yet activated. Queue's AM resource limit exceeded."
    )
    return "am_limit", lambda: app.update(state="RUNNING", diagnostics="")


def running(yarn, livy):
    app = yarn.submit()
    return app["id"], lambda: yarn.finish(app)


def draining(yarn, livy):
    app, yarn.queues["root.default"]["state"] = yarn.submit(), "DRAINING"
    return app["id"], lambda: yarn.finish(app) and yarn.queues["root.default"].update(state="STOPPED")


def localizing(yarn, livy):
    container = yarn.nodes[0].launch(yarn.submit(), 2, "LOCALIZING")
    return container["id"], lambda: container.update(state="RUNNING")


def unlaunched(yarn, livy):
    livy.entries["batches"].append({"id": 4, "state": "starting"})
    return "batch-4", livy.entries["batches"].clear


def unhealthy(yarn, livy):
    yarn.nodes[0].row |= {"state": "UNHEALTHY", "healthReport": "disks are full"}
    return "disks are full", lambda: yarn.nodes[0].become("RUNNING")


def leaked(yarn, livy):
    entry, _ = livy.launch(yarn, state="dead")
    return "yarnline kill", lambda: entry.update(state="running")


def silent(yarn, livy):
    livy.fault = lambda path: (500, b"")
    return "HTTP 500", lambda: setattr(livy, "fault", None)


CONDITIONS = {
    "app_waiting": waiting,
    "app_running": running,
    "queue_draining": draining,
    "container_localizing": localizing,
    "livy_submission_lost": unlaunched,
    "node_unhealthy": unhealthy,
    "app_leaked": leaked,
    "source_down": silent,
}


@pytest.mark.parametrize("rule", CONDITIONS)
def test_a_condition_alerts_once_outlasts_blindness_and_resolves_once(yarn, livy, pipeline, hook, alerting, rule):
    alerting(f'[livy]\nservers = ["{livy.url}"]\n[leaks]\napp_after = "1s"\n[alerts.{rule}]\nafter = "20s"')
    said, mend = CONDITIONS[rule](yarn, livy)
    pipeline.poll(after=5, times=3)
    assert hook.notices == []
    pipeline.poll(after=5, times=6)
    yarn.fault = lambda path: (500, b"")
    pipeline.restart()
    pipeline.poll(after=6, times=3)
    yarn.fault = None
    assert hook.told() == [("firing", rule)]
    assert said in str(hook.notices[0]["alerts"][0]["annotations"])
    mend()
    pipeline.poll(after=5, times=3)
    assert hook.told() == [("firing", rule), ("resolved", rule)]


def test_why_an_app_waited_is_kept(yarn, pipeline):
    _, start = waiting(yarn, None)
    pipeline.poll(times=2)
    start()
    pipeline.poll()
    assert [(app["state"], app["waiting_reason"]) for app in pipeline.ask("apps")] == [("RUNNING", "am_limit")]


def test_a_cluster_out_of_reach_is_one_alert_and_a_silent_pipeline_another(yarn, pipeline, hook, alerting):
    alerting()
    for server in (yarn, *yarn.nodes):
        server.fault = lambda path: (500, b"")
    pipeline.poll(after=10, times=8)
    assert hook.told() == [("firing", "source_down")]
    yarn.time += 200_000
    pipeline.alert()
    assert hook.told()[1:] == [("firing", "pipeline_lagging")]


@pytest.mark.parametrize(("apps", "spread", "alerts"), [(5, False, 1), (1, False, 0), (10, True, 0)])
def test_a_host_is_blamed_only_for_many_apps_failing_there_alone(yarn, pipeline, alerting, apps, spread, alerts):
    yarn.nodes += [NodeManager("worker3"), NodeManager("worker4")]
    alerting()
    for app in [yarn.submit() for _ in range(apps)]:
        for number in range(8):
            yarn.nodes[number % 4 if spread else 0].launch(app, number + 1, "DONE", exitCode=1)
    pipeline.poll()
    assert [alert["entities"] for alert in pipeline.ask("alerts")] == [["worker1.example.com"]] * alerts


def test_a_rule_can_be_filtered_and_given_another_severity(yarn, pipeline, alerting):
    alerting('[alerts.app_failed]\nqueue = "etl"\nseverity = "critical"\nunless = { tag = ["test", "dev"] }')
    wanted = fail(yarn, queue="root.etl.daily")
    fail(yarn, queue="root.etl.daily", applicationTags="dev")
    fail(yarn)
    pipeline.poll()
    assert [(alert["entities"], alert["severity"]) for alert in pipeline.ask("alerts")] == [
        ([wanted["id"]], "critical")
    ]


def test_a_silence_holds_back_notices_until_it_expires_and_is_audited(yarn, pipeline, hook, alerting, monkeypatch):
    monkeypatch.setattr(CLOCK, "now", yarn.now)
    alerting()
    assert pipeline.cli("silence").returncode == pipeline.cli("silence", "--rule", "node_sick").returncode == 2
    pipeline.cli("silence", "--rule", "app_failed", "--rule", "node_unhealthy", "--for", "30s", "--reason", "upgrade")
    fail(yarn)
    unhealthy(yarn, None)
    pipeline.poll(after=5, times=2)
    assert (hook.notices, {alert["state"] for alert in pipeline.ask("alerts")}) == ([], {"silenced"})
    pipeline.poll(after=5, times=5)
    assert (hook.told(), pipeline.ask("silences")) == ([("firing", "node_unhealthy")], [])
    pipeline.cli("silence", "--everything")
    assert [pipeline.cli("silence", "--end", 2).returncode for _ in range(2)] == [0, 1]
    own = [(row["action"], row["detail"]) for row in pipeline.ask("audit") if "silence" in row["action"]]
    assert own == [("silence", "upgrade"), ("silence", ""), ("unsilence", "")]


def test_a_hosts_silence_can_be_planned_and_covers_masters_that_crash_there(
    yarn, pipeline, hook, alerting, monkeypatch
):
    def crash():
        app = yarn.submit()
        said = f"AM Container for {yarn.attempts[app['id']][0]['appAttemptId']} exited with  exitCode: 134"
        yarn.finish(app, "FAILED", diagnostics=said)
        pipeline.poll(after=15, times=2)
        return "app_failed", app["id"]

    monkeypatch.setattr(CLOCK, "now", yarn.now)
    alerting()
    assert "is in the past" in pipeline.cli("silence", "--host", "worker1", "--from", "1h ago").stderr
    pipeline.cli("silence", "--host", "worker1", "--from", "12:01")
    assert [row["since"] for row in pipeline.ask("silences")] == ["2026-03-01T12:01:00.000Z"]
    before = crash()
    pipeline.poll(after=15, times=3)
    crash()
    other = "app_failed", fail(yarn)["id"]
    pipeline.poll(after=15, times=2)
    assert hook.subjects() == [before, other]


@pytest.mark.real
def test_a_lost_connection_is_not_put_down_to_the_rules(yarn, postgres, caplog, monkeypatch):
    def cut_off(rule, cluster):
        cluster.reader.connection.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")

    with closing(Pipeline(yarn, postgres.new())) as pipeline:
        pipeline.poll()
        monkeypatch.setattr(rule_types()["node_lost"], "evaluate", cut_off)
        with pytest.raises(StoreError):
            pipeline.poll()
    assert "Cannot check" not in caplog.text


def test_the_last_word_on_a_flapping_node_is_the_true_one(yarn, pipeline, hook, alerting):
    alerting()
    for state in ("UNHEALTHY", "RUNNING", "UNHEALTHY", "RUNNING", "UNHEALTHY"):
        yarn.nodes[0].become(state)
        pipeline.poll()
    pipeline.poll(after=5, times=5)
    assert [status for status, _ in hook.told()] == ["firing", "resolved", "firing"]


def test_a_burst_of_failures_is_explained_before_it_is_announced(yarn, pipeline, hook, alerting):
    alerting()
    yarn.nodes[0].logs = {
        "stdout": "noise\n" * 2000 + "Traceback (most recent call last):\n" + "  File x\n" * 400 + "KeyError"
    }
    for _ in range(50):
        fail(yarn, "")
    pipeline.poll()
    assert [alert["labels"]["cause"] for alert in hook.notices[0]["alerts"]] == ["user_code"] * 50


def test_a_queue_that_a_restart_calls_stopped_is_draining_while_its_app_runs(yarn, pipeline, hook, alerting):
    alerting('[alerts.queue_draining]\nafter = "20s"\n[alerts.rm_restarted]\nenabled = false')
    _, mend = draining(yarn, None)
    pipeline.poll(after=5, times=6)
    yarn.restart(recovery=True)
    yarn.queues["root.default"]["state"] = "STOPPED"
    pipeline.poll(after=5, times=3)
    assert hook.told() == [("firing", "queue_draining")]
    mend()
    pipeline.poll()
    assert hook.told()[1:] == [("resolved", "queue_draining")]


def test_an_unexplained_failure_waits_briefly_for_its_logs_and_holds_up_no_other(yarn, pipeline, hook, alerting):
    alerting()
    yarn.nodes[0].logs = {"stdout": "Traceback (most recent call last):\n  File x\nKeyError"}
    explained, slow = fail(yarn), fail(yarn, "")
    yarn.time += 1000
    observation = pipeline.read()
    pipeline.apply(replace(observation, reads=[read for read in observation.reads if read.source != "nm/logs"]))
    pipeline.alert()
    assert hook.subjects() == [("app_failed", explained["id"])]
    yarn.time += 4000
    pipeline.apply(observation)
    pipeline.alert()
    assert hook.notices[1]["commonLabels"].items() >= {"app_id": slow["id"], "cause": "user_code"}.items()

    yarn.nodes[0].logs = {}
    fail(yarn, "")
    pipeline.poll(times=4)
    assert hook.notices[2]["commonLabels"]["cause"] == "unknown"


@pytest.mark.parametrize("name", ["etl", "finance.etl", "finance", "daily", "root.etl", "root"])
def test_a_queues_name_means_the_same_in_a_match_as_in_a_query(yarn, pipeline, hook, name):
    yarn.queues |= {"root.finance": queue(0), "root.finance.etl": queue(100)}
    pipeline.configure(f'[[receivers]]\nwebhook = "{hook.url}"\nmatch = {{ queue = "{name}" }}')
    pipeline.poll()
    for path in ("root.etl.daily", "root.finance.etl", "root.default"):
        fail(yarn, queue=path)
    pipeline.poll()
    pipeline.cli("silence", "--queue", name)
    silenced = [alert["entities"][0] for alert in pipeline.ask("alerts") if alert["state"] == "silenced"]
    assert sorted(silenced) == [app for _, app in hook.subjects()] == sorted(pipeline.ids("apps", "--queue", name))


@pytest.mark.parametrize("statement", [None, "SELECT no_such_column FROM apps"])
def test_a_rule_that_raises_costs_only_itself(yarn, pipeline, hook, alerting, monkeypatch, statement):
    def broken(reader, since):
        return reader.connection.exec_driver_sql(statement) if statement else 1 / 0

    alerting()
    monkeypatch.setattr("store.reading.lookups.failures_by_host", broken)
    yarn.nodes[1].become("LOST")
    fail(yarn)
    pipeline.poll(times=3)
    assert [rule for rule, _ in hook.subjects()] == ["app_failed", "node_lost"]
    assert [(row["entity"], row["times"]) for row in pipeline.ask("dead-letters")] == [("host_failing", 1)]
    assert "Removed 1 dead letter." in pipeline.cli("dead-letters", "--clear").stdout
    assert "set aside" not in pipeline.cli("doctor", "--rm", yarn.url).stdout


@pytest.mark.parametrize(("hook_name", "alerts"), [("must_wait", ["app_failed"]), ("is_triggered_by", [])])
def test_a_fault_in_an_event_rule_costs_neither_the_event_nor_other_alerts(
    yarn, pipeline, monkeypatch, hook_name, alerts
):
    monkeypatch.setattr(f"yarnline.alerts.rules.app_failed.AppFailed.{hook_name}", lambda *_: 1 / 0)
    pipeline.poll()
    app = yarn.finish(yarn.submit(), "FAILED")
    yarn.nodes[1].become("LOST")
    pipeline.poll()
    assert pipeline.app(app)["outcome"] == "failed"
    assert sorted(alert["rule"] for alert in pipeline.ask("alerts")) == [*alerts, "node_lost"]
