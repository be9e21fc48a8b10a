"""The planner's and the auditor's questions."""

import random
from contextlib import closing
from itertools import pairwise

import pytest

from tests import pushes
from tests.conftest import START
from tests.pipeline import Pipeline, Store, ms

HOUR = 3_600_000


@pytest.fixture
def day(yarn, pipeline):
    """Four hours. `long` runs throughout and is moved half way; the others come and go."""
    long = yarn.submit(user="ann", applicationTags="a,b", preemptedMemorySeconds=0)
    for step in range(1, 9):
        long |= {"memorySeconds": step * 1001, "vcoreSeconds": step * 7, "preemptedMemorySeconds": step * 11}
        long["queue"] = "root.default" if step < 4 else "root.etl.daily"
        short = yarn.submit(user="bob", applicationType="SPARK", startedTime=yarn.now() + 5)
        container = yarn.nodes[0].launch(short, 2, "DONE", exitCode=0)
        if step == 2:
            yarn.attempts[short["id"]][0]["appAttemptState"] = "FAILED"
            yarn.add_attempt(short, "RUNNING")["startTime"] = yarn.now() + 305
        state = {3: "FAILED", 5: "KILLED"}.get(step, "FINISHED")
        yarn.finish(short, state, finishedTime=yarn.now() + 1005, memorySeconds=100)
        pipeline.poll(after=1800)
    return long, short, container


def totals(pipeline, by, *words, of="memory_mb_seconds"):
    found = {}
    for row in pipeline.ask("usage", "--by", by, *words):
        found[row[by]] = found.get(row[by], 0) + row[of]
    return found


def test_usage_by_each_key(pipeline, day):
    assert totals(pipeline, "user") == {"ann": 8008, "bob": 800}
    assert totals(pipeline, "type", of="apps") == {"YARN": 1, "SPARK": 8}
    assert totals(pipeline, "tag") == {"a": 8008, "b": 8008, None: 800}
    assert totals(pipeline, "queue") == {"root": 8808, "root.default": 4804, "root.etl": 4004, "root.etl.daily": 4004}
    assert totals(pipeline, "queue", of="apps") == {"root": 9, "root.default": 9, "root.etl": 1, "root.etl.daily": 1}
    assert totals(pipeline, "user", "--queue", "etl") == {"ann": 4004}
    ann, bob = pipeline.ask("usage", "--gb-hour-price", 3600, "--vcore-hour-price", 36)
    assert [bob[f"{waste}_mb_seconds"] for waste in ("failed", "killed", "retried")] == [100, 100, 30]
    assert (ann["preempted_mb_seconds"], ann["cost"]) == (88, pytest.approx(8008 / 1024 + 0.56))
    assert "counts as one vcore" in pipeline.cli("usage", "--vcore-hour-price", 1).stderr


@pytest.mark.parametrize("figure", ["memory_mb_seconds", "vcore_seconds", "preempted_mb_seconds", "retried_mb_seconds"])
def test_adjoining_windows_add_up_exactly(pipeline, day, figure):
    chance = random.Random(7)
    cuts = sorted(
        [
            START - 1,
            START + HOUR // 2 + 200,
            START + HOUR + 1005,
            START + 5 * HOUR,
            *(START + chance.randrange(4 * HOUR) for _ in range(5)),
        ]
    )
    whole = totals(pipeline, "queue", of=figure)
    parts = [
        totals(pipeline, "queue", "--since", since, "--until", until, of=figure) for since, until in pairwise(cuts)
    ]
    assert {key: sum(part.get(key, 0) for part in parts) for key in whole} == whole
    assert totals(pipeline, "queue", "--per", "hour", "--tz", "Asia/Kathmandu", of=figure) == whole


def test_periods_follow_the_chosen_zones_clocks(yarn, pipeline):
    yarn.finish(yarn.submit(), finishedTime=START + 40 * 24 * HOUR, memorySeconds=40 * 24 * 3600)
    pipeline.poll(after=41 * 86_400)
    berlin = ("--tz", "Europe/Berlin", "--since", "2026-03-28", "--until")
    days = pipeline.ask("usage", "--per", "day", *berlin, "2026-03-31")
    assert [row["memory_mb_seconds"] // 3600 for row in days] == [24, 23, 24]
    months = pipeline.ask("usage", "--per", "month", *berlin, "2026-05-01")
    assert [row["since"] for row in months] == ["2026-03-27T23:00:00.000Z", "2026-03-31T22:00:00.000Z"]


def test_leaked_memory_is_counted_for_the_apps_user(yarn, pipeline):
    pipeline.configure('[leaks]\ncontainer_after = "1s"')
    yarn.nodes[0].launch(yarn.finish(yarn.submit()), 2)
    pipeline.poll(after=5, times=5)
    assert totals(pipeline, "user", "--per", "7s", of="leaked_mb_seconds") == {"alice": 512 * 20}


def test_capacity_is_averaged_over_the_time_that_was_seen(yarn, pipeline):
    size = {"effectiveMinResource": {"memory": 1000}, "effectiveMaxResource": {"memory": 4000}}
    for used, pending in [(0, 0), (4000, 500), (2000, 0), (2000, 0)]:
        use = {"used": {"memory": used}, "pending": {"memory": pending}}
        yarn.queues["root.default"] |= {
            "capacities": {"queueCapacitiesByPartition": [size, size | {"partitionName": "gpu"}]},
            "resources": {"resourceUsagesByPartition": [use]},
        }
        pipeline.poll(after=15)
    pipeline.poll(after=3600)
    (row,) = pipeline.ask("capacity", "--queue", "default", "--label", "default", "--until", "now")
    assert (row["seen_seconds"], row["allocated_mb"], row["peak_allocated_mb"], row["peak_pending_mb"]) == (
        45,
        2000,
        4000,
        500,
    )
    assert (row["borrowing_seconds"], row["memory_bound_seconds"], row["am_bound_seconds"]) == (30, 15, 0)
    assert [row["label"] for row in pipeline.ask("capacity", "--queue", "default")] == ["", "gpu"]
    whole = pipeline.ask("capacity", "--at", START + 20_000)[0]
    assert (whole["queue"], whole["capacity_mb"], whole["physical_mb"]) == (None, 16384, 1800)


def test_waits_and_who_had_the_capacity_meanwhile(yarn, pipeline):
    hog, other = yarn.submit(), yarn.submit(queue="root.etl.daily")
    waiters = [yarn.submit("ACCEPTED", diagnostics="Queue's AM resource limit exceeded") for _ in range(20)]
    pipeline.poll()
    hog["memorySeconds"], other["memorySeconds"] = 4096 * 40, 8192 * 40
    for seconds, app in enumerate(waiters, 1):
        app |= {"state": "RUNNING", "launchTime": START + 1000 * seconds}
    pipeline.poll(after=38)
    (row,) = pipeline.ask("waits", "--queue", "default")
    assert [row[name] for name in ("apps", "median_ms", "p95_ms", "longest_ms", "never_launched")] == [
        21,
        10_500,
        19_000,
        20_000,
        1,
    ]
    blockers = pipeline.ask("blockers", "--app", waiters[-1]["id"])
    assert [(row["id"], row["average_mb"], row["waiting_reason"]) for row in blockers] == [
        (hog["id"], 4096, "am_limit"),
    ]


def test_failures_are_grouped_and_a_job_is_set_against_its_runs(yarn, pipeline):
    for night in range(3):
        yarn.finish(yarn.submit(name=f"load 2026-02-0{night}"), finishedTime=yarn.now() + 1000 * (night + 1))
        yarn.finish(yarn.submit(name="other"), "FAILED", diagnostics="java.lang.OutOfMemoryError" * bool(night))
        pipeline.poll(after=10)
    yarn.submit(name="load 2026-02-03", startedTime=yarn.now() - 1)
    tonight = yarn.submit(name="load 2026-02-03")
    pipeline.poll(after=10)
    assert [(row["cause"], row["node"], row["apps"]) for row in pipeline.ask("failures", "--by", "cause,node")] == [
        ("jvm_memory", "worker1.example.com", 2),
        ("unknown", "worker1.example.com", 1),
    ]
    runs = pipeline.ask("runs", "--app", tonight["id"])
    assert [(run["duration_ratio"], run["overlaps"]) for run in runs] == [
        (5, True),
        (5, True),
        (1.5, False),
        (1, False),
        (0.5, False),
    ]


def test_the_audit_and_the_changes_between_two_instants(yarn, pipeline):
    steady, victim = yarn.submit(), yarn.submit(user="bob")
    pipeline.poll()
    before = yarn.now()
    victim |= {"queue": "root.etl.daily"}
    yarn.queues["root.default"]["capacity"], yarn.queues["root.etl"]["state"] = 40, "DRAINING"
    pipeline.poll()
    yarn.time += 500
    yarn.finish(victim, "KILLED", diagnostics="Application x was killed by user eve at 10.0.0.9")
    yarn.queues["root.etl"]["state"] = "RUNNING"
    pipeline.poll()

    rows = [
        (row["actor"], row["action"], row["entity"]) for row in pipeline.ask("audit") if row["entity"] != "root.etl"
    ]
    assert sorted(rows[:2]) == [("alice", "app_submitted", steady["id"]), ("bob", "app_submitted", victim["id"])]
    assert set(rows[2:4]) == {(None, "app_moved", victim["id"]), (None, "queue_changed", "root.default")}
    assert rows[4:] == [("eve", "app_killed", victim["id"])]
    assert "at 10.0.0.9" in pipeline.ask("audit", "--user", "eve")[0]["detail"]
    changes = [
        (row["entity"], row["from"], row["to"], row["before"].get("capacity"))
        for row in pipeline.ask("changes", "--since", before)
    ]
    assert changes == [("root.default", "RUNNING", "RUNNING", 50), (victim["id"], "RUNNING", "KILLED", None)]
    then = pipeline.ask("cluster", "--at", before)
    assert (len(then["apps"]), len(then["nodes"]), then["capacity_mb"], len(pipeline.ask("cluster")["apps"])) == (
        2,
        2,
        16384,
        1,
    )


def test_pruning_keeps_usage_and_what_is_live_and_revives_nothing(yarn, pipeline, day):
    long, last, container = day
    running = yarn.nodes[1].launch(long, 9)
    pipeline.poll()
    questions = [("usage", "--by", by, "--per", "hour", "--until", "now") for by in ("user", "queue", "tag")]
    before = [pipeline.ask(*question) for question in questions]
    assert pipeline.cli("prune").returncode == 2
    ages = ("--keep-containers", "1h", "--keep-apps", "2h")
    assert "Would remove 6 containers and 5 apps" in pipeline.cli("prune", *ages, "--dry-run").stdout
    assert "Removed 6 containers and 5 apps" in pipeline.cli("prune", *ages).stdout
    events = pipeline.ask("events")

    pipeline.restart()
    pipeline.poll(after=0)
    pipeline.verify()
    assert pipeline.cli("rebuild").returncode == 0
    assert [pipeline.ask(*question) for question in questions] == before
    assert pipeline.ask("events") == events
    assert (len(pipeline.ask("apps")), pipeline.app(last)["outcome"]) == (4, "succeeded")
    assert {running["id"], container["id"]} < set(pipeline.ids("containers"))
    assert "have been pruned" in pipeline.cli("apps", "--at", START + 10).stderr
    assert "has been pruned" in pipeline.cli("app", list(yarn.apps)[1]).stderr
    pruned = {gap["source"]: ms(gap["until"]) for gap in pipeline.ask("gaps") if "pruned" in gap["source"]}
    assert pruned == {"pruned:apps": yarn.now() - 2 * HOUR, "pruned:containers": yarn.now() - HOUR}
    assert "Removed 0 containers and 0 apps" in pipeline.cli("prune", *ages).stdout


def test_pruning_spares_an_open_leak(yarn, pipeline):
    pipeline.configure('[leaks]\ncontainer_after = "1s"')
    yarn.nodes[0].launch(app := yarn.finish(yarn.submit()), 2)
    pipeline.poll(times=4)
    pipeline.cli("prune", "--keep-apps", "0s")
    assert len(pipeline.app(app)["leaks"]) == len(pipeline.app(app)["containers"]) == 1


def test_a_backup_is_a_whole_store_that_records_on(yarn, pipeline, day, tmp_path):
    copy = Store(tmp_path / "copy.db")
    done = pipeline.cli("backup", copy.db)
    if not pipeline.database.path:
        assert (done.returncode, "pg_dump" in done.stderr, "postgres:***@" in done.stderr) == (2, True, True)
        return
    assert (copy.ask("events"), (tmp_path / "copy.db").stat().st_mode & 0o777) == (pipeline.ask("events"), 0o600)
    assert pipeline.cli("backup", copy.db).returncode == 1
    yarn.finish(day[0])
    assert copy.cli("run", "--once", "--rm", yarn.url).returncode == 0
    assert copy.app(day[0])["outcome"] == "succeeded"
    copy.verify()


@pytest.mark.skipif("config.option.archived", reason="the views leave out what is archived")
def test_the_sql_views_agree_with_the_queries(yarn, pipeline, day):
    yarn.nodes[0].launch(day[0], 1, id=day[0]["id"].replace("application", "container_e123") + "_101_1000001")
    pipeline.poll()
    with pipeline.database.reading() as connection:
        for view, names in {
            "apps": "id user queue outcome memory_mb_seconds",
            "containers": "id app_id node exit_code",
        }.items():
            rows = connection.exec_driver_sql(f"SELECT * FROM yarn_{view}").mappings().all()
            listed = pipeline.ask(view)
            assert {tuple(map(row.get, names.split())) for row in rows} == {
                tuple(map(row.get, names.split())) for row in listed
            }
            assert {str(row["started_at"])[:19] for row in rows} == {
                row["started_at"][:19].replace("T", " ") for row in listed
            }
        capacity = "SELECT capacity_mb FROM yarn_levels WHERE kind = 'cluster'"
        assert set(connection.exec_driver_sql(capacity).scalars()) == {16384}


def test_only_the_very_containers_that_were_pruned_stay_away(yarn, pipeline):
    app, node = yarn.submit(), yarn.nodes[0]
    named = {number: app["id"].replace("application", "container_e5000") + f"_01_{number:06d}" for number in range(10)}
    node.launch(app, 5, id=named[5])
    pipeline.poll()
    node.containers.clear()
    node.launch(app, 9, "DONE", id=named[9], exitCode=0)
    pipeline.poll()
    long_ago = yarn.now()
    pipeline.poll(after=7200)
    assert "Removed 2 containers" in pipeline.cli("prune", "--keep-containers", "1h").stdout
    node.launch(app, 3, "DONE", id=named[3], exitCode=7)
    pipeline.poll()
    pipeline.push(*(pushes.completed(named[number], yarn.now(), -104) for number in (2, 5)))
    pipeline.push(pushes.completed(named[9], long_ago))
    codes = {row["id"]: row["exit_code"] for row in pipeline.ask("containers")}
    assert codes == {named[2]: -104, named[3]: 7, named[5]: -104}


def test_a_poll_corrects_an_app_that_was_pruned_as_unknown(yarn, pipeline):
    app = yarn.submit(memorySeconds=5)
    pipeline.poll()
    del yarn.apps[app["id"]]
    pipeline.poll()
    pipeline.poll(after=7200)
    pipeline.cli("prune", "--keep-apps", "1h")
    yarn.apps[app["id"]] = yarn.finish(app, "FAILED", finishedTime=START + 3000, memorySeconds=9)
    pipeline.restart()
    pipeline.poll(times=2)
    assert (totals(pipeline, "user", of="failed_mb_seconds"), pipeline.ask("apps")) == ({"alice": 9}, [])


def test_the_clusters_totals_outlast_the_recording(yarn, pipeline):
    pipeline.poll()
    yarn.time += HOUR
    cluster = pipeline.ask("cluster")
    assert (cluster["capacity_mb"], cluster["physical_mb"], len(cluster["gaps"])) == (16384, 1800, 3)


def test_recording_began_with_the_first_push_to_any_cluster(yarn, pipeline):
    with closing(Pipeline(yarn, pipeline.db, "west")) as west:
        for each in (pipeline, west):
            each.push(pushes.created("application_1_0001", yarn.now()))
            yarn.time += HOUR
    assert "Recording began at 2026-03-01T12:00" in pipeline.cli("apps", "--until", START - 1).stderr
