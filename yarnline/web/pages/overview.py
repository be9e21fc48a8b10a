"""The morning review."""

import time

from store.queries.jobs import REGRESSED
from store.reading import lookups, topology
from store.reading.columns import Record
from yarnline.alerts.rules.jobs import JobDeadline, JobMissing
from yarnline.web import charts
from yarnline.web.pages.alerts import with_apps
from yarnline.web.pages.request import PageRequest
from yarnmodel.observations import NM_PREFIX, RM
from yarnmodel.records import is_daemon
from yarnmodel.states import GONE
from yarnmodel.units import DAY_MS, HOUR_MS

_reviews: dict[tuple[object, ...], tuple[float, Record]] = {}


def overview(request: PageRequest) -> Record:
    window, day = request.window(6 * HOUR_MS), {"since": max(request.end - DAY_MS, 0)}
    queues = [queue for queue in request.rows("queues") if queue["state"] != GONE]
    top = [queue["path"] for queue in queues if queue["parent"] == "root" or (queue["leaf"] and not queue["parent"])]
    leaves = [queue["path"] for queue in queues if queue["leaf"]]
    alerts = sorted(request.rows("alerts"), key=lambda alert: (alert["state"] != "firing", alert["severity"]))
    of_rule: dict[str, list[Record]] = {}
    for alert in alerts:
        of_rule.setdefault(alert["rule"], []).append(alert)
    deadlines = {rule.title for rule in request.settings.rules if isinstance(rule, JobDeadline | JobMissing)}
    return {
        "day": day,
        "alerts": len(alerts),
        "rules": with_apps(request, [each[0] | {"alike": len(each) - 1} for each in of_rule.values()]),
        "leaks": with_apps(request, request.rows("leaks"), most=5),
        "signatures": request.rows("failures", by="signature", **day, until=request.end + 1),
        "failed": request.rows("apps", 5, failures=True, **day, until=request.end + 1),
        "missed": [alert for alert in request.rows("alerts", **day) if alert["rule"] in deadlines],
        "queues": request.part_of(queues, "queues", 25),
        "nodes": [group for group in topology.count_nodes(request.reader) if group["state"] != GONE],
        "chart": charts.levels(
            request.rows("levels", **window), ["cluster"], leaves if len(leaves) <= 7 else top, window
        ),
        "freshness": _freshness(request),
        "review": _review(request, day),
    }


def _review(request: PageRequest, day: Record) -> Record:
    """It reads every job, so it is made again only so often that it takes a hundredth of the time."""
    key, began = (request.settings.db, request.cluster), time.monotonic()
    if (kept := _reviews.get(key)) and began < kept[0] and abs(kept[1]["at"] - request.end) < HOUR_MS:
        return kept[1]
    lately = [
        job for job in request.rows("jobs") if job["latest_started_at"] + job["latest_duration_ms"] >= day["since"]
    ]
    wasting = [row for row in request.rows("usage", by="job,user", **day) if (row["unused_mb_seconds"] or 0) > 0]
    found = {
        "at": request.end,
        "regressed": [job for job in lately if (job["regression"] or 0) >= REGRESSED],
        "waste": sorted(wasting, key=lambda row: -row["unused_mb_seconds"])[:5],
    }
    _reviews[key] = began + 100 * (time.monotonic() - began), found
    return found


def _freshness(request: PageRequest) -> list[Record]:
    """The NodeManagers count as one, at their oldest."""
    found: dict[str, Record] = {}
    for name, source in sorted(
        lookups.source_states(request.reader).items(), key=lambda item: (item[0] != RM, item[0])
    ):
        if is_daemon(name) and source.covered_until:
            label = "NodeManagers" if name.startswith(NM_PREFIX) else "ResourceManager" if name == RM else name
            row = found.setdefault(
                label, {"name": label, "at": source.covered_until, "count": 0, "behind": 0, "error": None}
            )
            row |= {
                "at": min(row["at"], source.covered_until),
                "count": row["count"] + 1,
                "error": row["error"] or source.error,
            }
            row["behind"] += bool(source.gap(name, request.now))
    return list(found.values())
