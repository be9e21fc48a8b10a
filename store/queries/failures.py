"""Count failures by what they share, and say which signatures are new or surging."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Final

from sqlalchemy import ColumnElement, bindparam, func, select

from store.database import AnyRow, AnySelect
from store.queries import apps as app_query
from store.reading import lookups
from store.reading.answers import Answer, listed
from store.reading.columns import INTEGER, MB_SECONDS, NUMBER, TEXT, TIME, Cell, Record
from store.reading.filters import END_OF_TIME, WHOSE, WHY, Filters, any_of
from store.reading.query import query
from store.reading.reader import Reader
from store.schema import apps, attempts, readings
from yarnmodel.ids import host_of
from yarnmodel.units import DAY_MS

GROUPS: Final = ("cause", "node", "user", "queue", "type", "minute", "blame", "signature", "job")
_USUAL_MS: Final = 28 * DAY_MS
_FEWEST_IN_A_SURGE: Final = 3
_TOTALS: Final = (
    INTEGER("apps"),
    MB_SECONDS("memory_mb_seconds"),
    TIME("first_at"),
    TIME("last_at"),
    TEXT("last_app"),
    INTEGER("users", "How many were hit"),
    INTEGER("jobs"),
)
_OF_SIGNATURES: Final = (
    TEXT("example", "This and the rest are given by signature. It is the cause_line of last_app"),
    TIME("first_seen_at", "In all the history"),
    NUMBER("usual_per_day", "In the 28 days before the window or, with no --since, before its last day"),
    TEXT("trend", "new, surging or usual; null with under a day of history to compare with"),
)
COLUMNS: Final = (
    TEXT("cause", "Only the columns that are grouped by are given; by signature, also cause and blame"),
    TEXT("node", "The host of the last ApplicationMaster"),
    *(TEXT(name) for name in ("user", "queue", "type")),
    TIME("minute"),
    *(TEXT(name) for name in ("blame", "signature", "job")),
    *_TOTALS,
    *_OF_SIGNATURES,
)


def _chosen_columns(by: tuple[str, ...] = ("cause",)) -> list[str]:
    more = ["cause", "blame", *(column.name for column in _OF_SIGNATURES)] if "signature" in by else []
    return list(dict.fromkeys([*by, *(column.name for column in _TOTALS), *more]))


@query(
    "failures",
    "count failures by cause, signature, blame, node, user, job, queue, type or minute, commonest first",
    filters=(
        any_of("by", f"what to group by: {', '.join(GROUPS)}", GROUPS),
        *WHOSE,
        "outcome",
        *WHY,
        "exact_signature",
        "since",
        "until",
    ),
    columns=COLUMNS,
    table=(
        Cell("TREND", "trend", show=lambda trend: "" if trend == "usual" else trend.upper()),
        *(
            Cell(name.upper(), name, int(name == "blame"), if_null="(none)", elastic=name == "signature")
            for name in GROUPS
        ),
        Cell("APPS", "apps"),
        Cell("USUAL A DAY", "usual_per_day", 3, show="{:.2g}".format),
        Cell("USERS", "users", 4),
        Cell("JOBS", "jobs", 4),
        Cell("GB-HOURS", "memory_mb_seconds", 6),
        Cell("FIRST SEEN", "first_seen_at", 5),
        Cell("LAST", "last_at", 7),
        Cell("LAST APP", "last_app", 2),
    ),
    loses_pruned=["apps"],
    chosen_columns=_chosen_columns,
)
def list_failures(reader: Reader, filters: Filters, by: tuple[str, ...] = ("cause",)) -> Answer:
    """A failure is an app that failed, or was killed though nobody asked. It counts in the window in which it ended.

    New and surging signatures come first.
    """
    groups: defaultdict[tuple[object, ...], list[AnyRow]] = defaultdict(list)
    for row in reader.connection.execute(_failures(reader, filters, by)).all():
        groups[row[: len(by)]].append(row)
    groups = _by_text(reader, by, groups)
    lasts = app_query.with_aggregates(reader, [rows[-1].aggregate for rows in groups.values()])
    recent_since = (
        filters.since if filters.since is not None else min(filters.until or END_OF_TIME, filters.now) - DAY_MS
    )
    records = []
    for key, rows in groups.items():
        last = lasts[rows[-1].aggregate]
        record = last | dict(zip(by, key, strict=True)) | {"last_app": last["id"], "example": last["cause_line"]}
        record |= {"apps": len(rows), "memory_mb_seconds": sum(row.memory_mb_seconds or 0 for row in rows)}
        record |= {"first_at": rows[0].at, "last_at": rows[-1].at, "users": len({row.whose for row in rows})}
        record["jobs"] = len({(row.whose, row.which_job or row.aggregate) for row in rows})
        record["lately"] = sum(row.at >= recent_since for row in rows)
        records.append(record)
    if "signature" in by:
        _add_trends(reader, filters, records, recent_since)
    return listed(
        ({name: record[name] for name in _chosen_columns(by)} for record in records),
        key=lambda group: [str(group[name]) for name in by],
        rank=lambda group: [int(group.get("trend") not in ("new", "surging")), -group["apps"], -group["last_at"]],
    )


def _failures(reader: Reader, filters: Filters, by: Collection[str]) -> AnySelect:
    """The rows begin with what they are grouped by, and come in the order in which they ended."""
    at = apps.c.live_until if filters.outcome else apps.c.failed_at
    master = select(attempts.c.node).where(attempts.c.aggregate == apps.c.aggregate).order_by(attempts.c.attempt.desc())
    special: dict[str, ColumnElement[int]] = {"node": master.limit(1).scalar_subquery(), "minute": at - at % 60_000}
    keys = (special[name] if name in special else apps.c[name] for name in by)
    statement = select(
        *keys, apps.c.aggregate, at.label("at"), apps.c.user.label("whose"), apps.c.job.label("which_job")
    )
    statement = statement.add_columns(readings.c.memory_mb_seconds).where(readings.c.aggregate == apps.c.aggregate)
    window = [at >= (filters.since or 0), at < (filters.until or END_OF_TIME)]
    spanning = app_query.conditions(reader, filters) if filters.outcome else app_query.matching(reader, filters)
    return statement.where(*window, *spanning, *reader.apps_in_cluster()).order_by(at, apps.c.aggregate)


def _by_text(
    reader: Reader, by: tuple[str, ...], groups: dict[tuple[object, ...], list[AnyRow]]
) -> defaultdict[tuple[object, ...], list[AnyRow]]:
    """Turn the words in the keys to text. The nodes of one host then come together."""

    def text(name: str, value: object) -> object:
        if not isinstance(value, int) or name == "minute":
            return value
        return host_of(reader.words.text(value)) if name == "node" else reader.words.text(value)

    merged: defaultdict[tuple[object, ...], list[AnyRow]] = defaultdict(list)
    for key, rows in groups.items():
        (together := merged[tuple(map(text, by, key))]).extend(rows)
        if len(together) > len(rows):
            together.sort(key=lambda row: row.at)
    return merged


def _add_trends(reader: Reader, filters: Filters, records: list[Record], since: int) -> None:
    until, began = min(filters.until or END_OF_TIME, filters.now), lookups.first_app(reader) or since
    days_before = min(since - began, _USUAL_MS) / DAY_MS
    same = [apps.c.signature == bindparam("signature"), apps.c.failed_at.is_not(None), *reader.apps_in_cluster()]
    first = select(apps.c.failed_at).where(*same).order_by(apps.c.failed_at).limit(1)
    earlier = apps.c.failed_at.between(since - _USUAL_MS, since - 1)
    whose = app_query.matching(reader, replace(filters, outcome=()))
    usual = (
        select(apps.c.signature, func.count())
        .where(earlier, *whose, *reader.apps_in_cluster())
        .group_by(apps.c.signature)
    )
    before = dict(reader.connection.execute(usual).all())
    for record in records:
        record["first_seen_at"] = reader.connection.scalar(first, {"signature": record["signature"]})
        record["usual_per_day"] = record["trend"] = None
        if days_before >= 1 and record["first_seen_at"]:
            rate = before.get(record["signature"], 0) / days_before
            surging = _is_surge(record["lately"], rate * (until - since) / DAY_MS)
            record["trend"] = "new" if record["first_seen_at"] >= since else "surging" if surging else "usual"
            record["usual_per_day"] = round(rate, 3)


def trend_of(reader: Reader, signature: str, at: int, within: int) -> tuple[str | None, int, float]:
    """At a failure with this signature: its trend, how many there were lately, and how many are usual in a day."""
    since, failed_at = at - within, apps.c.failed_at
    if (days_before := min(since - (lookups.first_app(reader) or since), _USUAL_MS) / DAY_MS) < 1:
        return None, 0, 0
    same = [apps.c.signature == signature, *reader.apps_in_cluster()]
    counting = select(func.count().filter(failed_at >= since), func.count().filter(failed_at < since))
    lately, before = reader.connection.execute(counting.where(*same, failed_at.between(since - _USUAL_MS, at))).one()
    if not (before or reader.connection.scalar(select(failed_at).where(*same, failed_at < since).limit(1))):
        return "new", lately, 0
    rate = before / days_before
    return "surging" if _is_surge(lately, rate * within / DAY_MS) else "usual", lately, rate


def _is_surge(count: int, expected: float) -> bool:
    """A surge is three times the usual number, and more than chance would give."""
    return count >= max(_FEWEST_IN_A_SURGE, 3 * expected, expected + 4 * math.sqrt(expected))
