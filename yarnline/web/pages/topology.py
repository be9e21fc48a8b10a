"""Queues, nodes, services and leaks."""

from dataclasses import replace

from store.reading.columns import Record
from store.reading.filters import END_OF_TIME
from store.reading.query import queries
from yarnline.web import charts
from yarnline.web.pages.alerts import with_apps
from yarnline.web.pages.request import Listing, PageRequest
from yarnline.web.sentences import told
from yarnmodel.errors import NotFound
from yarnmodel.states import GONE
from yarnmodel.units import DAY_MS, HOUR_MS


def queue(request: PageRequest, name: str) -> Record:
    window, family = request.window(6 * HOUR_MS), request.rows("queues", queue=name)
    if not family:
        raise NotFound(f"There is no queue {name!r}. The overview lists them all.")
    path, asked = family[0]["path"], request.times()
    parts = [each["path"] for each in family if each["parent"] == path] or [path]
    return {
        "queue": family[0],
        "family": request.part_of(family[1:], "queues"),
        "window": window,
        "chart": charts.levels(request.rows("levels", queue=path, **window), [path], parts, window),
        "users": request.listing("usage", "users", 10, by="user", queue=path, **window),
        "changes": request.listing("queue-changes", "changes", 5, queue=path, since=asked.since, until=asked.until),
        "events": _history(request, [path]),
    }


def node(request: PageRequest, name: str) -> Record:
    window, nodes = request.window(6 * HOUR_MS), request.rows("nodes", node=name)
    if not nodes:
        raise NotFound(f"There is no node on {name!r}. See them all under Nodes.")
    ids = [each["id"] for each in nodes]
    return {
        "host": nodes[0]["host"],
        "nodes": request.part_of(nodes, "nodes", 10),
        "window": window,
        "chart": charts.levels(request.rows("levels", node=name, **window), ids, ids, window),
        "events": _history(request, ids),
    }


def _history(request: PageRequest, entities: list[str]) -> Listing:
    """Newest first, in the time that the address chooses, or else in all."""
    asked = request.times()
    rows = [
        row for each in entities for row in request.rows("events", entity=each, since=asked.since, until=asked.until)
    ]
    part = request.part_of(sorted(rows, key=lambda event: event["at"])[::-1], "history")
    return replace(part, rows=told(request.reader, part.rows))


def nodes(request: PageRequest) -> Record:
    request.note("nodes", chosen := request.in_address("nodes"))
    every = sorted(
        request.rows("nodes", **chosen), key=lambda node: (node["state"] == GONE, node["state"] == "RUNNING")
    )
    running = [node for node in every if node["state"] == "RUNNING"]
    return {
        "nodes": replace(request.part_of(every, "nodes", 200), query="nodes", export=request.export("nodes", chosen)),
        "states": [node["state"] for node in every],
        "totals": {
            name: sum(node[name] or 0 for node in running) for name in ("allocated_mb", "capacity_mb", "containers")
        },
    }


def services(request: PageRequest) -> Record:
    filters = request.filters("services", request.in_address("services"))
    live = queries()["services"].answer(request.reader, filters.set(since=END_OF_TIME)).rows(None)
    earlier = request.listing("services", "runs", name=filters.name)
    return {"live": request.part_of(sorted(live, key=lambda run: not run["degraded_at"]), "live", 20), "runs": earlier}


def leaks(request: PageRequest) -> Record:
    since, app = request.window(7 * DAY_MS, from_first_run=False)["since"], request.given.get("app")
    past = request.rows("leaks", since=since, app=app)
    found = {
        "leaks": request.listing("leaks", "leaks", app=app),
        "suspected": request.listing("leaks", "suspected", 20, suspected=True, app=app),
        "resolved": request.part_of([leak for leak in past if leak["resolved_at"]], "resolved", 20),
    }
    return {"since": since} | {name: replace(part, rows=with_apps(request, part.rows)) for name, part in found.items()}
