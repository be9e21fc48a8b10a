"""The timeline, the rows that its script draws, and the panel beside it."""

from dataclasses import replace
from typing import Annotated, Final

import msgspec
from fastapi import Response

from store.queries.containers import ENDING
from store.reading.columns import Record
from store.reading.filters import read_filters
from store.timeline.happenings import happenings
from store.timeline.tree import Tree, View
from yarnline.web.pages.alerts import with_apps
from yarnline.web.pages.request import ROWS, PageRequest
from yarnline.web.sentences import told
from yarnmodel.errors import FilterError
from yarnmodel.observations import NM_PREFIX
from yarnmodel.units import HOUR_MS

_MOST_MARKS: Final = 200


def timeline(request: PageRequest) -> Record:
    window, at = request.window(HOUR_MS), request.instant("at")
    if at is not None and not request.given.keys() & {"since", "until"} and not window["since"] <= at <= request.end:
        return {"window": {"since": max(at - HOUR_MS // 2, 0), "until": at + HOUR_MS // 2}}
    margin = 0 if "until" in request.given else (window["until"] - window["since"]) // 12
    return {"window": window | {"until": window["until"] + margin}}


def lifetimes(request: PageRequest) -> Response:
    given, window = request.given, request.window(HOUR_MS)
    asked = read_filters(("app", "queue", "node", "search", "user", ENDING), given, request.now)
    try:
        folds = msgspec.json.decode(given.get("folds", "{}"), type=dict[str, Annotated[int, msgspec.Meta(ge=0)]])
    except msgspec.DecodeError:
        raise FilterError("folds", "it is damaged. Press Reset") from None
    view = View(given.get("by") == "node", asked.own.get("ending", ()), folds)
    last_read = request.last_read or request.now
    marks = request.rows("events", _MOST_MARKS + 1, kind="cluster,queue,leak", **window)
    news = [
        each
        for each in marks[-_MOST_MARKS:]
        if each["to"] == "LEAKED" or (each["kind"] != "leak" and (each["from"] or not each["to"]))
    ]
    found = {
        "rows": list(Tree(request.reader, replace(asked, own={}).set(**window), view, last_read).rows()),
        "now": request.now,
        "last_read": last_read,
        "marks": [
            {name: each[name] for name in ("at", "kind", "entity", "sentence")} for each in told(request.reader, news)
        ],
        "marks_since": marks[1]["at"] if len(marks) > _MOST_MARKS else None,
        "gaps": [
            gap for gap in request.rows("gaps", **window) if not gap["source"].startswith((NM_PREFIX, "livy", "rm/"))
        ],
    }
    return Response(msgspec.json.encode(found), media_type="application/json")


def panel(request: PageRequest) -> Record:
    """What happened in a range, or the cluster at an instant; and one row's record."""
    ends = [at for at in map(request.instant, ("at", "to")) if at is not None]
    entity = request.given.get("row")
    record = request.listing("events", "record", entity=entity) if entity else None
    found: Record = {"at": min(ends, default=None), "to": max(ends) if ends[1:] else None, "record": record}
    if record:
        record.rows = told(request.reader, record.rows)
    if not ends or min(ends) > request.now:
        return found
    if ends[1:]:
        return found | _range(request, min(ends), min(max(ends), request.now) + 1)
    request.note("apps", when := {"at": ends[0]})
    if record and record.rows and record.rows[0]["kind"] == "node":
        ran = request.listing("containers", "ran", node=entity, **when)
        return found | {"ran": replace(ran, rows=with_apps(request, ran.rows))}
    leaves = [queue for queue in request.rows("queues", **when) if queue["leaf"]]
    leaves.sort(key=lambda queue: (queue["state"] == "RUNNING", -(queue["allocated_mb"] or 0)))
    found |= {name: request.rows(name, **when) for name in ("nodes", "leaks")}
    return found | {
        "queues": request.part_of(leaves, "queues", 10),
        "apps": request.part_of(request.rows("apps", **when), "apps"),
    }


def _range(request: PageRequest, since: int, until: int) -> Record:
    request.note("apps", {"since": since, "until": until})
    most = request.start_of("events") + ROWS + 1
    rows = happenings(request.reader, since, until, "failures" in request.given, most)
    part = request.part_of(rows, "events", whole=len(rows) < most)
    return {"happened": replace(part, rows=told(request.reader, part.rows))}
