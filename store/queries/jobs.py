"""List jobs: the recurring work that apps are runs of."""

import json
import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from statistics import median_low
from typing import Final

from store.database import AnyRow
from store.queries import apps as app_query
from store.reading.answers import Answer, listed
from store.reading.columns import (
    CLUSTER,
    INTEGER,
    MB_SECONDS,
    MILLISECONDS,
    MONEY,
    NUMBER,
    SHARE,
    TEXT,
    TIME,
    Cell,
    Record,
    pick,
)
from store.reading.filters import WHOSE, Filters, switch
from store.reading.jobs import Job, jobs
from store.reading.query import query
from store.reading.reader import Reader
from store.schema import readings
from yarnmodel.times import duration
from yarnmodel.units import DAY_MS

REGRESSED: Final = 1.5
"""From this `regression` on, the pages point a job out."""
_RUNS: Final = 31
_FEWEST_FOR_A_SCHEDULE: Final = 4
# A run that takes 20 s in place of 5 s is no regression to speak of, so these are added to both sides of each ratio.
_NOISE: Final = {"duration_ms": 60_000, "memory_mb_seconds": 60 * 2048}
_COMPARED: Final = (
    MILLISECONDS("duration_ms", "From launch to end"),
    MILLISECONDS("wait_ms"),
    MB_SECONDS("memory_mb_seconds"),
    MONEY("cost", "At the settings' price for its last queue"),
)
COLUMNS: Final = (
    CLUSTER,
    TEXT("job"),
    TEXT("user"),
    INTEGER("runs", "Those that started in the window. The rest is from the last 31 of them"),
    TEXT("schedule", "Like 'every 1d', if the runs start that regularly"),
    MILLISECONDS("period_ms"),
    SHARE("success_rate", "Of those that have ended"),
    NUMBER(
        "regression", "The latest run's duration or allocation over the usual, whichever is more; damped for short runs"
    ),
    TEXT("latest_app", "The last that has ended, or a live one that has already run longer than usual"),
    TIME("latest_started_at"),
    TEXT("latest_outcome"),
    *(each._replace(name=f"latest_{each.name}") for each in _COMPARED),
    *(
        each._replace(name=f"usual_{each.name}", help="The median of the other runs that succeeded")
        for each in _COMPARED
    ),
    SHARE("waste", "The part of their memory that the measured containers did not use"),
    SHARE("measured_share"),
)


@query(
    "jobs",
    "list jobs, those whose latest run was slower or dearer than usual first",
    filters=(*WHOSE, "since", "until", switch("all", "also those that ran only once, over a day ago")),
    columns=COLUMNS,
    table=(
        Cell("JOB", "job", elastic=True),
        Cell("USER", "user", 3, elastic=True),
        Cell("RUNS", "runs"),
        Cell("SCHEDULE", "schedule", 5),
        Cell("SUCCESS", "success_rate", 2),
        Cell("OF USUAL", "regression", show="{:.0%}".format),
        Cell("LATEST", "latest_started_at", 4),
        Cell("TOOK", "latest_duration_ms"),
        Cell("USUALLY", "usual_duration_ms"),
        Cell("WAITED", "latest_wait_ms", 7),
        Cell("GB-HOURS", "latest_memory_mb_seconds", 6),
        Cell("COST", "latest_cost", 3),
        Cell("WASTE", "waste", 1),
    ),
    footnote="Jobs that ran only once, over a day ago, are listed with --all or --since.",
)
def list_jobs(reader: Reader, filters: Filters) -> Answer:
    """Jobs that have not run in the last week, or in two of their periods, come after the others."""
    figures = readings.c["at", "memory_mb_seconds", "vcore_seconds", "measured_mb_ms", "used_mb_ms", "resource_seconds"]
    records = [_record(reader, job) for job in jobs(reader, filters, _RUNS, *figures)]
    newest = max((record["latest_started_at"] for record in records), default=0)

    def rank(job: Record) -> list[int | float | str]:
        dormant = newest - job["latest_started_at"] > max(7 * DAY_MS, 2 * (job["period_ms"] or 0))
        return [int(dormant), -float(job["regression"] or 0), -job["latest_started_at"]]

    return listed(records, key=lambda job: [job["cluster"], job["job"], job["user"] or ""], rank=rank)


def period_of(starts: list[int]) -> int | None:
    """The time between runs, if most come that long, or a few times that long, after the one before."""
    gaps = [later - earlier for earlier, later in pairwise(sorted(starts))]
    if len(starts) < _FEWEST_FOR_A_SCHEDULE or (usual := median_low(gaps)) < 55_000:
        return None
    rounded = (unit * round(usual / unit) for unit in (DAY_MS, 3_600_000, 300_000, 60_000))
    period = next((each for each in rounded if abs(each - usual) <= usual / 20), usual)
    on_time = sum(abs(gap - period * min(max(round(gap / period), 1), 4)) <= period / 10 for gap in gaps)
    return period if on_time >= 0.75 * len(gaps) else None


def _record(reader: Reader, job: Job) -> Record:
    text = reader.words.text
    ended = [run for run in job.latest if run.live_until is not None]
    succeeded = [run for run in ended if run.outcome and text(run.outcome) == "succeeded"]

    def cost(run: AnyRow) -> float | None:
        if not reader.billing.prices or run.memory_mb_seconds is None:
            return None
        price = reader.billing.price_of(
            run.queue and text(run.queue), run.label and text(run.label), run.live_from, reader.queues
        )
        others = json.loads(run.resource_seconds or "{}")
        return round(price.of(run.memory_mb_seconds, run.vcore_seconds or 0, others), 6) if price else None

    measures: dict[str, Callable[[AnyRow], float | None]] = {
        "duration_ms": _duration,
        "wait_ms": lambda run: run.launched_at and max(run.launched_at - run.live_from, 0),
        "memory_mb_seconds": lambda run: run.memory_mb_seconds,
        "cost": cost,
    }
    latest = job.latest[0]
    if ended and latest is not ended[0] and _duration(latest) <= (_usual(map(_duration, succeeded)) or 0):
        latest = ended[0]
    record: Record = {"cluster": job.cluster, "job": job.name, "user": job.user, "runs": job.runs}
    for name, measure in measures.items():
        record[f"latest_{name}"] = measure(latest)
        record[f"usual_{name}"] = _usual(measure(run) for run in succeeded if run is not latest)
    known = [name for name in _NOISE if None not in (record[f"latest_{name}"], record[f"usual_{name}"])]
    ratios = ((record[f"latest_{name}"] + _NOISE[name]) / (record[f"usual_{name}"] + _NOISE[name]) for name in known)
    period = period_of([run.live_from for run in job.latest])
    allocated = sum(run.memory_mb_seconds or 0 for run in ended)
    measured, used = (sum(getattr(run, name) or 0 for run in ended) for name in ("measured_mb_ms", "used_mb_ms"))
    record |= {
        "schedule": period and f"every {re.sub(r' 0+[a-z]$', '', duration(period))}",
        "period_ms": period,
        "success_rate": round(len(succeeded) / len(ended), 4) if ended else None,
        "regression": max((round(ratio, 3) for ratio in ratios), default=None),
        "latest_app": latest.id,
        "latest_started_at": latest.live_from,
        "latest_outcome": latest.outcome and text(latest.outcome),
        "waste": round(max(1 - used / measured, 0), 4) if measured else None,
        "measured_share": app_query.real_use(allocated, measured // 1000, None, None)["measured_share"],
    }
    return pick(COLUMNS, record)


def _duration(run: AnyRow) -> int:
    end: int = run.live_until or run.at
    return max(end - (run.launched_at or run.live_from), 0)


def _usual(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median_low(known) if known else None
