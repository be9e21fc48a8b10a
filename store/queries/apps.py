"""List applications."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Final

from sqlalchemy import BigInteger, ColumnElement, Text, exists, false, func, literal, or_, select

from store import journal, schema
from store.archive.scope import Scope
from store.database import AnyRow, AnySelect, literal_rows
from store.reading.answers import Answer, By, newest_first, selected
from store.reading.columns import (
    CLUSTER,
    INTEGER,
    MB,
    MB_SECONDS,
    NUMBER,
    OBJECT,
    SHARE,
    TEXT,
    TEXTS,
    TIME,
    Cell,
    Record,
    pick,
)
from store.reading.curves import curves
from store.reading.filters import END_OF_TIME, WHEN, WHOSE, WHY, Filter, Filters, switch
from store.reading.query import query
from store.reading.reader import Reader, among, contains
from store.schema import aggregates, apps, readings
from store.spans import LIVE, overlapping
from store.words import ids_of
from yarnmodel.causes import CAUSES
from yarnmodel.errors import FilterError, NotFound
from yarnmodel.ids import Kind
from yarnmodel.states import END_STATES, in_queue

_FIGURES: Final = ("memory_mb_seconds", "vcore_seconds", "progress", "allocated_mb", "allocated_vcores")
USED: Final = (
    MB_SECONDS("used_mb_seconds", "What the containers that were measured really used. It is not extrapolated"),
    MB_SECONDS("measured_mb_seconds", "What those containers were allocated"),
    SHARE("measured_share", "That, as a part of memory_mb_seconds"),
    NUMBER("cpu_seconds", "What those containers used"),
    OBJECT("resource_seconds", "By name, what was allocated of each further resource, such as yarn.io/gpu"),
)
COLUMNS: Final = (
    CLUSTER,
    TEXT("id", "YARN's id"),
    TEXT("name"),
    TEXT("user"),
    TEXT("queue", "The full path, unless the app was never polled or YARN's name for it is ambiguous"),
    TEXT("type", "Like SPARK or MAPREDUCE"),
    TEXTS("tags"),
    INTEGER("priority"),
    TEXT("state", "YARN's state as last seen, or GONE if the app disappeared"),
    TEXT("final_status", "The ApplicationMaster's verdict"),
    TEXT("outcome", "Null while live; then succeeded, failed, killed, ended (a service's clean stop) or unknown"),
    TEXT("cause", "Why it failed or was killed, like physical_memory, or unknown"),
    TIME("started_at", "When it was submitted"),
    TIME("launched_at", "When its ApplicationMaster was launched"),
    TIME("finished_at"),
    TEXT("finish_precision", "Whether finished_at was reported or observed"),
    MB_SECONDS("memory_mb_seconds", "Allocated, not consumed"),
    INTEGER("vcore_seconds"),
    NUMBER("progress", "In percent"),
    MB("allocated_mb", "What it holds now"),
    INTEGER("allocated_vcores"),
    TEXT(
        "waiting_reason",
        "The last limit that held it in ACCEPTED: am_limit, app_limit, user_limit, no_room or no_nodes",
    ),
    TEXT("killed_by"),
    TEXT("livy_id", "Its Livy entry, like batch-7"),
    TEXT("livy_owner", "Who owns it, as Livy says"),
    TEXT("livy_state", "Livy's view of its state, or GONE"),
    TEXT("job", "Its name without dates, counters and UUIDs. A session, such as Hive's, has none"),
    TEXT("cause_line", "The line that decided the cause"),
    TEXT("blame", "Whose fault it was: job, platform, dependency, person or unknown"),
    TEXT("signature", "Its root exception and message, without ids, hosts, paths and numbers"),
    *USED,
)


def used_of_measured(row: Record) -> str | None:
    """For a table: how much of their memory the measured containers used."""
    return f"{row['used_mb_seconds'] / row['measured_mb_seconds']:.0%}" if row["measured_mb_seconds"] else None


NO_SIGNATURE: Final = "(none)"
SORTS: Final = ("started_at", "finished_at", "duration", "memory_mb_seconds", "vcore_seconds", "name", "user", "queue")


@query(
    "apps",
    "list applications, newest first",
    filters=(
        *WHOSE,
        "name",
        "state",
        "outcome",
        *WHY,
        "exact_signature",
        switch("failures", "those that `failures` counts, the latest first; a window is then of when they ended"),
        "node",
        "search",
        Filter("sort", "COLUMN", f"{', '.join(SORTS)}; largest first, or names from A"),
        *WHEN,
    ),
    columns=COLUMNS,
    table=(
        Cell("ID", "id"),
        Cell("NAME", "name", elastic=True),
        Cell("USER", "user", 2, elastic=True),
        Cell("QUEUE", "queue", 4, elastic=True),
        Cell("TYPE", "type", 7, elastic=True),
        Cell("STATUS", lambda app: app["outcome"] or app["state"] or "not seen", status=True),
        Cell("CAUSE", lambda app: None if app["cause"] == "unknown" else app["cause"], 1, elastic=True),
        Cell("STARTED", "started_at", 3),
        Cell("TOOK", ("started_at", "finished_at"), 2),
        Cell("GB-HOURS", "memory_mb_seconds", 6),
        Cell("USED", used_of_measured, 8),
    ),
    loses_pruned=["apps"],
)
def list_apps(reader: Reader, filters: Filters, sort: str = "", failures: bool = False) -> Answer:
    statement, records = _chosen(reader, filters, failures), partial(records_for, reader, filters=filters)
    order = [By(apps.c.failed_at, descending=True)] if failures and not sort else _order(filters, sort or "started_at")
    if not (order or failures):
        return newest_first(reader, apps, statement, filters, records)
    statement, order = statement.where(_in_window(filters, failures)), order or [By(apps.c.live_from, descending=True)]
    return selected(reader, statement, [*order, By(apps.c.aggregate, descending=True)], records, filters.at is not None)


def totals(reader: Reader, filters: Filters, most: int) -> tuple[int, int]:
    """How many apps the list has, counting no further than `most`, and the sum of their memory_mb_seconds."""
    if filters.at is not None:
        amounts = [app["memory_mb_seconds"] or 0 for app in list_apps(reader, filters, **filters.own).rows(most)]
        return len(amounts), sum(amounts)
    failures = filters.own.get("failures", False)
    some = _chosen(reader, filters, failures).where(_in_window(filters, failures)).limit(most)
    some = some.with_only_columns(readings.c.memory_mb_seconds, maintain_column_froms=True)
    count, amount = reader.connection.execute(select(func.count(), func.sum(some.subquery().c[0]))).one()
    return count, int(amount or 0)


def _chosen(reader: Reader, filters: Filters, failures: bool) -> AnySelect:
    failed = [apps.c.failed_at.is_not(None)] if failures else []
    return everything().where(reader.in_cluster(), apps.c.pruned.is_(None), *matching(reader, filters), *failed)


def _in_window(filters: Filters, failures: bool) -> ColumnElement[bool]:
    if failures and filters.at is None:
        return (apps.c.failed_at >= (filters.since or 0)) & (apps.c.failed_at < (filters.until or END_OF_TIME))
    return overlapping(apps, *filters.window)


def everything() -> AnySelect:
    """The rows that `records_of` reads."""
    shown = [column for column in apps.c if column.name not in ("diagnostics", "logs")]
    statement = select(
        *shown,
        aggregates.c.name.label("id"),
        aggregates.c.cluster,
        readings.c.at,
        readings.c.livy_state,
        *readings.c[(*_FIGURES, "measured_mb_ms", "used_mb_ms", "cpu_ms", "resource_seconds")],
    )
    return statement.join_from(apps, aggregates, aggregates.c.id == apps.c.aggregate).outerjoin(
        readings, readings.c.aggregate == apps.c.aggregate
    )


def find_app(reader: Reader, app_id: str | None) -> AnyRow:
    if app_id is None:
        raise FilterError("app", "it is missing. Say which app")
    rows = reader.connection.execute(everything().where(aggregates.c.name == app_id, reader.in_cluster())).all()
    if not rows:
        raise NotFound(f"The store has no {app_id}.", see="apps")
    if len(rows) > 1:
        names = ", ".join(sorted(reader.clusters[row.cluster].name for row in rows))
        raise FilterError("cluster", f"{app_id} is in several clusters ({names}). Choose one")
    if rows[0].pruned:
        raise NotFound(f"{app_id} has been pruned, and only a summary is left.", see="events", entity=app_id)
    return rows[0]


def records_of(reader: Reader, rows: Sequence[AnyRow]) -> list[Record]:
    return [_record(reader, found) for found in reader.words.decode(apps, rows)]


def with_aggregates(reader: Reader, numbers: Sequence[int]) -> dict[int, Record]:
    wanted = literal_rows(reader.connection, ["aggregate"], [[number] for number in numbers])
    rows = reader.connection.execute(everything().where(apps.c.aggregate == wanted.c.aggregate)).all()
    return {row.aggregate: record for row, record in zip(rows, records_of(reader, rows), strict=True)}


def by_id(reader: Reader, ids: Iterable[str]) -> dict[str, Record]:
    """Those of these apps that the reader's one cluster has."""
    return {app["id"]: app for app in with_aggregates(reader, reader.aggregates_named(*set(ids))).values()}


def records_for(reader: Reader, rows: list[AnyRow], filters: Filters) -> Iterator[Record | None]:
    """With `at`, each app as it was then, or None if it did not fit the filters that `conditions` cannot apply."""
    return iter(records_of(reader, rows)) if filters.at is None else _then(reader, rows, filters, filters.at)


def _record(reader: Reader, found: Record) -> Record:
    tags, until = found["tags"], found["live_until"]
    found |= {
        "cluster": reader.clusters[found["cluster"]].name,
        "tags": tags[1:-1].split(",") if tags else [],
        "finished_at": until,
        "finish_precision": None if until is None else "reported" if found["end_reported"] else "observed",
    }
    measured, used = (ms and ms // 1000 for ms in (found["measured_mb_ms"], found["used_mb_ms"]))
    found |= real_use(found["memory_mb_seconds"], measured, used, found["cpu_ms"])
    found["resource_seconds"] = json.loads(found["resource_seconds"] or "{}")
    if found["state"] == "GONE":
        found |= {"allocated_mb": None, "allocated_vcores": None}
    return pick(COLUMNS, found)


def real_use(allocated: int | None, measured: int | None, used: int | None, cpu_ms: int | None) -> Record:
    """The first four of USED. With nothing measured, nothing is known of use."""
    if not measured:
        return {"used_mb_seconds": None, "measured_mb_seconds": 0, "measured_share": 0.0, "cpu_seconds": None}
    share = min(round(measured / allocated, 4), 1.0) if allocated else None
    cpu = None if cpu_ms is None else cpu_ms / 1000
    return {"used_mb_seconds": used, "measured_mb_seconds": measured, "measured_share": share, "cpu_seconds": cpu}


def conditions(reader: Reader, filters: Filters) -> Iterator[ColumnElement[bool]]:
    yield overlapping(apps, *filters.window)
    yield from matching(reader, filters)


def matching(reader: Reader, filters: Filters) -> Iterator[ColumnElement[bool]]:
    """The conditions other than the window."""
    yield from (
        apps.c[name].in_(wanted) if wanted else false() for name, wanted in chosen_words(reader, filters).items()
    )
    if filters.tag:
        yield contains(apps.c.tags, f",{filters.tag},")
    for name in ("name", "signature", "cause_line"):
        if part := getattr(filters, name):
            yield contains(apps.c[name], part)
    if filters.exact_signature:
        yield apps.c.signature == (None if filters.exact_signature == NO_SIGNATURE else filters.exact_signature)
    if filters.search:
        texts = (
            aggregates.c.name,
            *apps.c["name", "tags", "cause_line", "diagnostics", "logs"],
            readings.c.diagnostics,
        )
        named = reader.matching_words(filters.search, lambda _: True)
        yield or_(*(contains(text, filters.search) for text in texts), apps.c.user.in_(named), apps.c.queue.in_(named))
    if filters.node:
        nodes = reader.nodes_on(filters.node)
        attempts, containers = schema.attempts.c, schema.containers.c
        there = select(containers.aggregate).where(containers.node.in_(nodes))
        archived = reader.archive.rows(there.group_by(containers.aggregate), _lives(reader, filters))
        yield or_(
            apps.c.aggregate.in_(there),
            apps.c.aggregate.in_(select(literal_rows(reader.connection, ["app"], [[row[0]] for row in archived]))),
            exists().where(attempts.aggregate == apps.c.aggregate, attempts.node.in_(nodes)),
        )
    for cause in (each for each in filters.cause if each not in CAUSES and not reader.in_any_case(each)):
        raise FilterError("cause", f"{cause!r} is none that the store has, nor one of: {', '.join(CAUSES)}")
    # With `at`, these still ask how the app came to end, though the row shows it live.
    for name in ("outcome", "cause", "blame"):
        if wanted := getattr(filters, name):
            yield reader.one_of(apps.c[name], wanted)
    if filters.at is None and filters.state:
        yield reader.one_of(apps.c.state, states := {state.upper() for state in filters.state})
        if not states & END_STATES[Kind.APP]:
            yield apps.c.magnitude == LIVE


def _lives(reader: Reader, filters: Filters) -> Scope:
    """Where the archived containers are of the apps in the filters' window."""
    if filters.window == (None, None) or not reader.archive.exists:
        return Scope(schema.containers)
    within = select(apps.c.aggregate).where(overlapping(apps, *filters.window))
    return Scope(schema.containers, aggregates=sorted(reader.connection.scalars(within)))


def chosen_words(reader: Reader, filters: Filters) -> dict[str, Sequence[int | str]]:
    """For an app's user, type and queue, the words that the filters allow; and its job."""
    chosen: dict[str, Sequence[int | str]] = {"job": [filters.job]} if filters.job else {}
    if filters.user:
        chosen["user"] = reader.connection.scalars(ids_of(filters.user)).all()
    if filters.type:
        chosen["type"] = reader.in_any_case(filters.type)
    if filters.at is None and (queue := reader.full_queue(filters.queue)) != "root":
        chosen["queue"] = reader.matching_words(queue.removeprefix("root."), lambda path: in_queue(path, queue))
    return chosen


def _order(filters: Filters, sort: str) -> list[By]:
    """Times and amounts go from the largest, and names from A. The usual order needs no key."""
    chosen = [name for name in SORTS if name.startswith(sort)]
    if len(chosen) != 1:
        raise FilterError("sort", f"{sort!r} is no column to sort by. Choose one of: {', '.join(SORTS)}")
    newest = By(apps.c.live_from, descending=True)
    match chosen[0]:
        case "started_at":
            return []
        case "finished_at":
            return [By(func.coalesce(apps.c.live_until, 0), descending=True), newest]
        case "duration":
            return [
                By(
                    func.coalesce(apps.c.live_until, literal(filters.now, BigInteger)) - apps.c.live_from,
                    descending=True,
                )
            ]
        case "name":
            return [By(func.lower(func.coalesce(apps.c.name, ""), type_=Text)), newest]
        case "user" | "queue" as name:
            text = select(schema.words.c.text).where(schema.words.c.id == apps.c[name]).scalar_subquery()
            return [By(func.coalesce(text, "")), newest]
        case name:
            return [By(func.coalesce(readings.c[name], -1), descending=True), newest]


def _then(reader: Reader, rows: list[AnyRow], filters: Filters, at: int) -> Iterator[Record | None]:
    """The apps as they were. One that no poll had shown yet has no state."""
    histories = journal.own_histories(reader.words, (row.aggregate for row in rows), Kind.APP)
    queue, curve_of = reader.full_queue(filters.queue), curves(reader, rows)
    for row, record in zip(rows, records_of(reader, rows), strict=True):
        then = histories[row.aggregate].until(at)
        fields = then.fields or histories[row.aggregate].events[0].fields
        if (
            then.ending
            or row.live_until == at
            or not (among(then.state, filters.state) and in_queue(fields.get("queue"), queue))
        ):
            yield None
            continue
        unknown = ("final_status", "outcome", "finished_at", "finish_precision", "killed_by", "livy_state", *WHY)
        used = curve_of[row.aggregate].at(at) if row.memory_mb_seconds is not None else (None, None)
        yield (
            record
            | dict.fromkeys((*unknown, *_FIGURES, *(column.name for column in USED)))
            | {
                "state": then.state,
                "queue": fields.get("queue"),
                "priority": fields.get("priority"),
                "waiting_reason": then.fields.get("waiting_reason"),
                "launched_at": row.launched_at if row.launched_at and row.launched_at <= at else None,
                "memory_mb_seconds": used[0],
                "vcore_seconds": used[1],
            }
        )
