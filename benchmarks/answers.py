"""Time every query, with each of its filters, and every page: `python -m benchmarks.answers`.

The rows come from the queries' declarations, so a new query is timed too.
"""

import argparse
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from benchmarks.history import fill
from benchmarks.processes import memory_mb
from benchmarks.workload import HOUR_MS, QUEUES, START
from store.reading.query import queries
from tests.pipeline import YARNLINE, running, status_of
from tests.real.postgres import start_postgres
from tests.real.services import eventually, free_ports

END = START + 30 * 24 * HOUR_MS
LIMIT_S = 10
GIANT, USUAL, HOST = f"application_{END - HOUR_MS}_0001", f"application_{END - HOUR_MS}_0500", "worker0007"
DAY = {"since": END - 24 * HOUR_MS, "until": END}
EXAMPLES = {
    "at": [END - HOUR_MS // 2],
    "since": [END - HOUR_MS],
    "until": [END - 2 * HOUR_MS],
    "user": ["user77"],
    "queue": [QUEUES[40]],
    "type": ["TEZ"],
    "tag": ["team:team9"],
    "name": ["load-2a-"],
    "search": ["OutOfMemory"],
    "node": [HOST],
    "app": [USUAL, GIANT],
    "entity": [GIANT, QUEUES[0]],
    "state": ["RUNNING"],
    "outcome": ["failed"],
    "cause": ["jvm_memory"],
    "kind": ["queue", "app"],
    "ending": ["failed", "node_lost"],
    "exit_code": [-104],
    "action": ["app_moved"],
    "sort": ["memory"],
    "by": ["queue", "job"],
    "job": ["load-2a-table"],
    "blame": ["dependency"],
    "signature": ["OutOfMemory"],
    "exact_signature": ["OutOfMemoryError: Java heap space"],
    "failures": ["true"],
    "row": ["user=user77"],
    "per": ["hour"],
}
REQUIRED = {"blockers": {"app": USUAL}, "runs": {"app": USUAL}, "changes": {"since": END - 3 * HOUR_MS}}
WINDOWS = (DAY, {"since": END - HOUR_MS, "until": END})
TREES = ({}, {"folds": f'{{"{QUEUES[0]}": 1}}'}, {"app": GIANT}, {"by": "node"}, {"by": "node", "node": HOST})
TREES += ({"ending": "failed"}, {"by": "node", "user": "user77"})
PAGES = (
    *(
        "/",
        "/timeline",
        "/apps",
        f"/apps/{USUAL}",
        f"/apps/{GIANT}",
        f"/queues/{QUEUES[0]}",
        "/nodes",
        f"/nodes/{HOST}",
    ),
    *("/services", "/usage", "/leaks", "/alerts", f"/search?q={HOST}", f"/panel?at={EXAMPLES['at'][0]}", "/metrics"),
    *(
        "/containers",
        "/failures",
        "/jobs",
        "/job?job=load-2a-table",
        "/charges?row=user%3Duser77",
        "/rules",
        "/rules/app_failed",
    ),
    f"/signature?{urlencode({'signature': 'OutOfMemoryError: Java heap space'})}",
    *(f"/panel?at={window['since']}&to={END}" for window in WINDOWS),
    *(f"/lifetimes?{urlencode(window | tree)}" for window in WINDOWS for tree in TREES),
)


def cases():
    """Each is a title, the words of a command or None, and a path."""

    def case(name, given):
        words = [name, *(f"--{key.replace('_', '-')}={value}".removesuffix("=true") for key, value in given.items())]
        return " ".join(words), words, f"/api/v1/{name}?{urlencode(given)}"

    for name, query in queries().items():
        yield case(name, required := REQUIRED.get(name, {}))
        for each in query.filters:
            yield from (case(name, required | {each.name: value}) for value in EXAMPLES.get(each.name, ()))
    yield from (case("containers", {"node": HOST} | more) for more in ({"ending": "failed"}, {"at": EXAMPLES["at"][0]}))
    yield from (case(name, {"per": "day", "tz": "Europe/Berlin"}) for name in ("usage", "waits", "capacity"))
    yield from (case(name, {"by": by}) for name, by in (("failures", "signature"), ("bill", "tag:team,user")))
    yield from (case("cluster", given) for given in ({}, {"at": EXAMPLES["at"][0]}))
    yield from ((f"app {app}", ["app", app], f"/api/v1/apps/{app}") for app in (USUAL, GIANT))
    yield from ((path, None, path) for path in PAGES)


def timed(ask, *arguments):
    """The best of three, in ms. What takes a second is asked once."""
    taken = []
    while len(taken) < 3 and sum(taken) < 1:
        began = time.perf_counter()
        try:
            ask(*arguments)
        except (subprocess.TimeoutExpired, TimeoutError):
            return f"over {LIMIT_S} s"
        except urllib.error.HTTPError as error:
            return f"over {LIMIT_S} s" if error.code == 503 else f"HTTP {error.code}"
        taken.append(time.perf_counter() - began)
    return f"{min(taken) * 1000:,.0f}"


def measure(db, log, only, commands):
    def run(words):
        subprocess.run([*YARNLINE, *words, "--db", db], check=True, capture_output=True, timeout=LIMIT_S)

    def get(path):
        with urllib.request.urlopen(url + path) as reply:
            reply.read()

    url, settings = f"http://127.0.0.1:{free_ports(1)}", log.with_name("settings.toml")
    settings.write_text(f'query_limit = "{LIMIT_S}s"')
    with running("serve", "--db", db, "--listen", url[7:], "--config", settings, log=log) as server:
        eventually(lambda: status_of(f"{url}/healthz") == 200)
        print(f"{'HTTP, ms':>10}{'command, ms':>13}")
        for title, words, path in {case[0]: case for case in cases() if re.search(only, case[0])}.values():
            title = title.replace(GIANT, "GIANT").replace(USUAL, "APP")
            print(f"{timed(get, path):>10}{timed(run, words) if words and commands else '':>13}  {title}", flush=True)
        print(f"`serve` took at most {memory_mb(server.pid, peak=True):.0f} MB\n")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--db", action="append", help="a store to fill and keep (default: one of each database)")
    parser.add_argument("--hours", type=int, nargs="+", default=[24, 240, 744], help="of history")
    parser.add_argument("--kept-hours", type=int, default=240, help="of containers and levels")
    parser.add_argument("--only", default="", help="a regular expression for the rows to time")
    parser.add_argument("--no-commands", action="store_true", help="time HTTP alone")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for db in arguments.db or [f"{folder}/store.db", stack.enter_context(start_postgres()).new()]:
            for hours in arguments.hours:
                fill(db, END, hours, arguments.kept_hours)
                print(f"{'PostgreSQL' if '://' in db else 'SQLite'}, {hours} hours")
                measure(db, folder / "log", arguments.only, not arguments.no_commands)


if __name__ == "__main__":
    main()
