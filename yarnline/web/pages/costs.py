"""Usage, the apps behind its figures, and jobs."""

from dataclasses import replace
from typing import Final

from store.queries.usage import list_usage
from store.reading import lookups
from store.reading.columns import Record
from store.tally import column_of
from yarnline.web import charts
from yarnline.web.pages.request import PageRequest
from yarnmodel.errors import FilterError, NotFound
from yarnmodel.units import DAY_MS, HOUR_MS

_CHARTED_RUNS: Final = 100


def usage(request: PageRequest) -> Record:
    window = request.window(30 * DAY_MS, from_first_run=False)
    given = {"by": "user"} | request.in_address("usage") | window
    filters = request.filters("usage", given)
    key, *more = filters.own["by"]
    if more:
        raise FilterError("by", "this page takes one key. For two, use the API or the command line")
    request.note("usage", given)
    whole = list_usage(request.reader, replace(filters, per=None), **{**filters.own, "by": ()})
    charted = window | {"since": min(max(window["since"], lookups.first_app(request.reader) or 0), window["until"] - 1)}
    per = given.get("per") or _fitting(window["until"] - charted["since"])
    return {
        "by": column_of(key),
        "key": key,
        "rows": request.listing("usage", "rows", 100, lambda row: row["since"], **given),
        "total": next(whole.rows(None), None),
        "window": window,
        "bill": request.export("bill", {name: value for name, value in given.items() if name != "by"}),
        "chart": charts.usage(request.rows("usage", **given | charted | {"per": per}), column_of(key)),
    }


def _fitting(span: int) -> str:
    longer = (("month", 100 * DAY_MS), ("day", 3 * DAY_MS), ("hour", 3 * HOUR_MS))
    return next((name for name, least in longer if span > least), f"{max(span // 20_000, 1)}s")


def charges(request: PageRequest) -> Record:
    """Each app's share of a figure of the usage page."""
    window = request.window(30 * DAY_MS, from_first_run=False)
    request.note("charges", given := request.in_address("charges") | window)
    part, rows = request.filters("charges", given).own.get("part", "memory"), request.rows("charges", **given)
    figure = f"{part}_mb_seconds"
    costs = [row["cost"] for row in rows if row["cost"] is not None]
    return {
        "rows": replace(request.part_of(rows, "rows", 100), query="charges", export=request.export("charges", given)),
        "part": part,
        "figure": figure,
        "apps": len({row["id"] for row in rows}),
        "total": sum(row[figure] for row in rows),
        "cost": sum(costs) if costs and part == "memory" else None,
        "window": window,
    }


def jobs(request: PageRequest) -> Record:
    chosen = request.in_address("jobs")
    sized = {name: value for name, value in chosen.items() if name != "all"}
    return {
        "jobs": request.listing("jobs", "jobs", **chosen),
        "sizing": request.listing("sizing", "sizing", 10, **sized),
    }


def job(request: PageRequest) -> Record:
    given = {name: request.given.get(name) for name in ("job", "user", "since", "until")}
    if not (given["job"] and request.rows("jobs", job=given["job"], user=given["user"])):
        raise NotFound("There is no such job. See them all under Jobs.")
    request.note("apps", given)
    latest = request.rows("apps", _CHARTED_RUNS, **given)
    return {
        "summaries": request.rows("jobs", **given),
        "advice": request.rows("sizing", **given),
        "runs": request.listing("apps", "cursor", **given),
        "charted": len(latest),
        "durations": charts.durations(latest, request.end),
        "use": charts.real_use(latest),
    }
