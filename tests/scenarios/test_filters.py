"""Every filter of every query narrows as the manual says, with and without --at."""

import random
from contextlib import closing

import pytest

from store.reading.query import queries
from tests.conftest import START
from tests.pipeline import Pipeline, ms
from tests.simulator import Yarn, queue
from yarnmodel.ids import Kind

pytestmark = pytest.mark.slow

QUEUES = ("root.default", "root.etl.daily", "root.finance.etl")
BELOW = {
    "etl": "root.etl",
    "daily": "root.etl.daily",
    "finance.etl": "root.finance.etl",
    "root.finance": "root.finance",
}
NOT_FILTERS = {
    "period",
    "sort",
    "by",
    "per",
    "tz",
    "gb_hour_price",
    "vcore_hour_price",
    "all",
    "suspected",
    "at",
    "row",
    "failures",
    "part",
}
FAULTS = ("java.lang.OutOfMemoryError", "java.net.ConnectException")
ROUNDS = 30


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.real)])
def store(request, tmp_path_factory):
    db = (
        tmp_path_factory.mktemp("filters") / "db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new()
    )
    chance, live = random.Random(12), []
    with closing(Yarn(START)) as yarn, closing(Pipeline(yarn, db)) as pipeline:
        yarn.queues |= {"root.finance": queue(0), "root.finance.etl": queue(100)}
        pipeline.configure('[leaks]\ncontainer_after = "1s"')
        for step in range(ROUNDS):
            app = yarn.submit(
                chance.choice(["ACCEPTED", "RUNNING"]),
                user=chance.choice(["ann", "bob"]),
                name=chance.choice(["Nightly load", "report"]),
                queue=chance.choice(QUEUES),
                applicationType=chance.choice(["SPARK", "yarn-service"]),
                applicationTags=chance.choice(["a", "a,b", "ab"]),
            )
            live.append((app, chance.choice(yarn.nodes).launch(app, 2, chance.choice(["RUNNING", "LOCALIZING"]))))
            for app, container in list(live):
                app["memorySeconds"] += 1000
                if chance.random() < 0.1:
                    app["queue"] = chance.choice(QUEUES)
                elif chance.random() < 0.2:
                    state, why = chance.choice([("FINISHED", ""), ("FAILED", FAULTS[step % 2]), ("KILLED", "")])
                    yarn.finish(app, state, diagnostics=why)
                    container |= {"state": "DONE", "exitCode": chance.choice([0, 3])} if chance.random() < 0.8 else {}
                    live.remove((app, container))
            yarn.queues["root.etl.daily"]["state"] = "STOPPED" if step > ROUNDS // 2 else "RUNNING"
            yarn.nodes[1].become("UNHEALTHY" if step % 10 > 4 else "RUNNING")
            if step == 24:  # The containers that have leaked so far end.
                for node in yarn.nodes:
                    node.containers = {each["id"]: each for _, each in live if each["id"] in node.containers}
            pipeline.poll(after=60 if step == 20 else 4)
        if request.config.getoption("archived"):
            pipeline.archive(tmp_path_factory.mktemp("archive"))
        pipeline.apps, pipeline.containers = (
            {row["id"]: row for row in pipeline.ask(name)} for name in ("apps", "containers")
        )
        yield pipeline


def app_of(row):
    entity = row.get("app_id") or row.get("entity") or row["id"]
    return "application_" + "_".join(entity.split("_")[1:3])


def life(query, row):
    """From when until when the row counts."""
    if query in ("events", "audit", "queue-changes"):
        return ms(row["at"]), ms(row["at"]) + 1
    start = ms(row.get("started_at") or row["since"])
    end = row.get("finished_at") or row.get("resolved_at") or row.get("until")
    return start, max(ms(end), start + 1) if end else 2**60


def on_host(store, query, row, host):
    if query != "apps":
        return (row.get("node") or row.get("id") or row["entity"]).startswith(host)
    nodes = [each["node"] for each in store.containers.values() if each["app_id"] == row["id"]]
    return any(node.startswith(host) for node in [*nodes, "worker1.example.com"])  # Every master is on worker1.


def cases(store):
    """For each filter, some values and what it means for a row to fit one. With --at, endings are the eventual ones."""
    times = [START + 30_001, START + 100_001, START + 160_001]
    some_apps = [row["app_id"] for row in store.ask("leaks", "--all")[:1] + store.ask("services")[-1:]]
    return {
        "user": (["ann", "an"], lambda query, row, user: row.get("user", row.get("actor")) == user),
        "queue": (
            BELOW,
            lambda query, row, name: f"{row.get('queue') or row.get('path') or row.get('entity')}.".startswith(
                f"{BELOW[name]}."
            ),
        ),
        "type": (["spark"], lambda query, row, kind: row["type"].lower() == kind),
        "tag": (["a", "b"], lambda query, row, tag: tag in row["tags"]),
        "name": (["NIGHT", "%"], lambda query, row, part: part.lower() in row["name"].lower()),
        "search": (["port", "bob"], lambda query, row, part: part in f"{row['name']} {row['user']}"),
        "state": (["running", "stopped,unhealthy"], lambda query, row, states: (row["state"] or "-").lower() in states),
        "outcome": (["failed,killed"], lambda query, row, some: (store.apps[row["id"]]["outcome"] or "-") in some),
        "cause": (["jvm_memory"], lambda query, row, cause: store.apps[row["id"]]["cause"] == cause),
        "blame": (["job"], lambda query, row, blame: store.apps[row["id"]]["blame"] == blame),
        "signature": (["memory"], lambda query, row, part: "Memory" in (store.apps[row["id"]]["signature"] or "")),
        "exact_signature": (
            ["OutOfMemoryError", "Memory"],
            lambda query, row, whole: store.apps[row["id"]]["signature"] == whole,
        ),
        "cause_line": (["JAVA.net"], lambda query, row, part: ".net." in (store.apps[row["id"]]["cause_line"] or "")),
        "job": (["report"], lambda query, row, job: store.apps.get(app_of(row), {}).get("job") == job),
        "ending": (["failed"], lambda query, row, ending: store.containers[row["id"]]["ending"] == ending),
        "exit_code": ([0, 3], lambda query, row, code: store.containers[row["id"]]["exit_code"] == code),
        "node": (["worker2", "worker1.example.com"], lambda query, row, host: on_host(store, query, row, host)),
        "app": (some_apps, lambda query, row, app: app_of(row) == app),
        "entity": (["root.etl.daily", some_apps[1]], lambda query, row, entity: row["entity"] == entity),
        "kind": (["queue", "app,container"], lambda query, row, kinds: row["kind"] in kinds.split(",")),
        "action": (["app_moved"], lambda query, row, action: row["action"] == action),
        "label": (["default", "gpu"], lambda query, row, label: (row["label"] or "default") == label),
        "since": (times, lambda query, row, since: life(query, row)[1] > since),
        "until": (times, lambda query, row, until: life(query, row)[0] < until),
    }


SUMS = {"usage": "memory_mb_seconds", "waits": "apps", "failures": "apps", "jobs": "runs"}
SUMS |= {"bill": "memory_mb_seconds", "charges": "memory_mb_seconds"}
# In these a window sets the periods, and `runs` and `blockers` are about one app. test_usage.py checks them.
SHAPING = {(query, name) for query in ("capacity", "levels", "changes") for name in ("since", "until")}
SHAPING |= {("sizing", each.name) for each in queries()["sizing"].filters}  # It chooses its runs as `jobs` does.
SHAPING |= {("runs", "app"), ("blockers", "app"), ("levels", "node")}
FILTERS = [
    (query, name)
    for query, declared in queries().items()
    for name in (each.name for each in declared.filters)
    if name not in NOT_FILTERS and (query, name) not in SHAPING
]


@pytest.mark.parametrize(("query", "name"), [each for each in FILTERS if each[0] not in SUMS])
def test_a_filter_keeps_exactly_the_rows_that_fit(store, query, name):
    (values, fits), narrowed, declared = cases(store)[name], False, [each.name for each in queries()[query].filters]
    present = (
        ("--all",) if "all" in declared else ("--since", START, "--kind", ",".join(Kind)) if query == "changes" else ()
    )
    instants = random.Random(name).sample(range(START, store.yarn.now()), 6) if "at" in declared else []
    for when in [present, *(("--at", at) for at in instants if name not in ("since", "until"))]:
        every = store.ask(query, *when)
        for value in values:
            kept = [row for row in every if fits(query, row, value)]
            assert store.ask(query, *when, f"--{name.replace('_', '-')}", value) == kept, (when, value)
            narrowed |= len(kept) < len(every)
    assert narrowed


@pytest.mark.parametrize(("query", "name"), [each for each in FILTERS if each[0] in SUMS])
def test_the_parts_that_a_filter_cuts_a_sum_into_add_up(store, query, name):
    def total(*words):
        return sum(row[SUMS[query]] for row in store.ask(query, *words))

    parts = {
        "user": [("--user", user) for user in ("ann", "bob")],
        "queue": [("--queue", path) for path in ("default", "etl", "finance")],
        "type": [("--type", kind) for kind in ("spark", "yarn-service")],
        "tag": [("--tag", tag) for tag in ("a", "ab")],
        "outcome": [("--outcome", outcome) for outcome in ("failed", "killed")],
        "cause": [("--cause", cause) for cause in ("jvm_memory", "service_unreachable")],
        "blame": [("--blame", blame) for blame in ("job", "dependency")],
        "signature": [("--signature", part) for part in ("Memory", "Connect")],
        "exact_signature": [("--exact-signature", whole) for whole in ("OutOfMemoryError", "ConnectException")],
        "cause_line": [("--cause-line", part) for part in ("java.lang", "java.net")],
        "job": [("--job", job) for job in ("Nightly load", "report")],
        **{side: [("--since", START + 60_001), ("--until", START + 60_001)] for side in ("since", "until")},
    }[name]
    whole, totals = (
        total("--outcome", "failed,killed") if name == "outcome" else total(),
        [total(*each) for each in parts],
    )
    assert (sum(totals), max(totals) < whole) == (whole, True)
