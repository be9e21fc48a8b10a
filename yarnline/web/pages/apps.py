"""Apps, their containers and their failures."""

from dataclasses import replace
from typing import Final

from store.queries import apps as app_query
from store.reading.columns import Record
from yarnline.answers.objects import app_id_in, whole_app
from yarnline.web import charts
from yarnline.web.pages.alerts import with_apps
from yarnline.web.pages.request import PageRequest
from yarnline.web.pages.search import Redirect, cluster_with
from yarnline.web.sentences import told
from yarnmodel.causes import CAUSES
from yarnmodel.errors import NotFound
from yarnmodel.units import DAY_MS

_MOST_COUNTED: Final = 20_000
_MOST_CONTAINERS_COUNTED: Final = 2_000


def apps(request: PageRequest) -> Record:
    listing = request.listing("apps", "cursor", **(chosen := request.in_address("apps")))
    request.note("apps", chosen)
    if listing.total == len(listing.rows):
        count, amount = listing.total, sum(app["memory_mb_seconds"] or 0 for app in listing.rows)
    else:
        count, amount = app_query.totals(request.reader, request.filters("apps", chosen), _MOST_COUNTED + 1)
    counted = count <= _MOST_COUNTED
    return {
        "apps": replace(listing, total=count if counted else None),
        "chosen": chosen,
        "amount": amount,
        "most": _MOST_COUNTED,
    }


def app(request: PageRequest, name: str) -> Record | Redirect:
    app_id = app_id_in(name)
    if (cluster := cluster_with(request, lambda reader: reader.aggregates_named(app_id))) != request.cluster:
        return Redirect(f"apps/{app_id}", {"cluster": cluster})
    found = whole_app(request.reader, app_id, request.now, most_containers=20)
    request.notes += found["notes"]
    found["leaks"] = [leak | {"app": found} for leak in found["leaks"]]
    start = found["started_at"] or found["events"][0]["at"]
    over = found["finished_at"] and "live" not in found["container_counts"]
    end = max(found["finished_at"], found["container_summary"].last_end) if over else request.end
    margin, asked = max((end - start) // 30, 500), request.times()
    story = request.part_of(found["events"], "story")
    return {
        "app": found,
        "window": {"since": asked.since or start - margin, "until": asked.until or max(end, start) + 4 * margin},
        "blockers": request.listing("blockers", "blockers", 8, app=app_id) if found["waiting_reason"] else None,
        "story": replace(story, rows=told(request.reader, story.rows)),
    }


def containers(request: PageRequest) -> Record:
    listing = request.listing("containers", "cursor", **(chosen := request.in_address("containers")))
    request.note("containers", chosen)
    count = listing.total or len(request.rows("containers", _MOST_CONTAINERS_COUNTED + 1, **chosen))
    total = count if count <= _MOST_CONTAINERS_COUNTED else listing.total
    return {
        "containers": replace(listing, rows=with_apps(request, listing.rows), total=total),
        "most": _MOST_CONTAINERS_COUNTED,
    }


def failures(request: PageRequest) -> Record:
    window = request.window(DAY_MS, from_first_run=False)
    request.note("failures", given := request.in_address("failures") | window | {"by": "signature"})
    total = sum(row["apps"] for row in request.rows("failures", **given | {"by": "type"}))
    return {
        "signatures": request.listing("failures", "signatures", **given),
        "window": window,
        "total": total,
        "narrowed": _narrowing(request) | window,
    }


def _narrowing(request: PageRequest) -> Record:
    """The filters that the list of failures and the page of one signature share."""
    return {
        name: value for name, value in request.in_address("failures").items() if name not in ("by", "signature", "tz")
    }


def signature(request: PageRequest) -> Record:
    """When it struck, whom and where."""
    window = request.window(30 * DAY_MS, from_first_run=False)
    given = _narrowing(request) | {"exact_signature": request.given.get("signature", app_query.NO_SIGNATURE), **window}
    request.note("failures", given)
    summary = next(iter(request.rows("failures", by="signature", **given)), None)
    if not (summary or request.rows("apps", 1, exact_signature=given["exact_signature"])):
        raise NotFound("No failure has this signature. See those that there are under Failures.")
    minutes = request.rows("failures", by="minute", **given)
    return {
        "summary": summary,
        "narrowed": given,
        "advice": summary and summary["cause"] in CAUSES and CAUSES[summary["cause"]].advice,
        "window": window,
        "chart": charts.counts([(row["minute"], row["apps"]) for row in minutes], "failures"),
        "groups": {
            by: request.listing("failures", f"{by}s", 10, by=by, **given) for by in ("user", "job", "queue", "node")
        },
        "apps": request.listing("apps", "cursor", failures=True, **given),
    }
