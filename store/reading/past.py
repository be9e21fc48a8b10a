"""Read in bulk what a backtest needs of a long window, and no more."""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import chain
from typing import Final

from sqlalchemy import and_, exists, func, or_, select, text

from store import journal
from store.archive.scope import Scope
from store.queries import apps as app_query
from store.reading.columns import Record
from store.reading.filters import END_OF_TIME
from store.reading.reader import Reader
from store.reading.topology import rows_of
from store.schema import FAILED_EXIT, KIND_CODES, aggregates, apps, attempts, containers, events
from store.spans import lasting, overlapping
from yarnmodel.events import History
from yarnmodel.ids import Kind, host_of
from yarnmodel.observations import ATS, RM_LOG

_BATCH: Final = 2_000
_RECOVERY_MS: Final = 86_400_000  # An app that a restarted RM has recovered waits again, for at most about this long.


def long_apps(
    reader: Reader, since: int, until: int, at_least: int, waiting: bool
) -> Iterator[tuple[Record, int, History | None]]:
    """The apps that lived this long or, if `waiting`, may have waited this long; each with its end.

    A history is read only for an app that waited this long, was retried or moved, or lived through an RM restart.
    Any other was RUNNING in one queue from that age on.
    """
    waited = func.coalesce(apps.c.launched_at, apps.c.live_until, END_OF_TIME) - apps.c.live_from >= at_least
    retried = exists().where(attempts.c.aggregate == apps.c.aggregate, attempts.c.attempt > 1)
    restarts = (
        event.at
        for each in histories(reader, Kind.CLUSTER, since - _RECOVERY_MS, until)
        for event in each.events
        if "change" in event.fields and event.at > since - _RECOVERY_MS
    )
    recovered = (and_(apps.c.live_from < at, func.coalesce(apps.c.live_until, END_OF_TIME) > at) for at in restarts)
    eventful = or_(waited, retried, *recovered, *([] if waiting else [apps.c.deeds.is_not(None)]))
    query = app_query.everything().add_columns(eventful.label("eventful")).where(reader.in_cluster())
    query = query.where(apps.c.pruned.is_(None), *lasting(apps, since, until, at_least), *[eventful] * waiting)
    for rows in reader.connection.execute(query.execution_options(yield_per=_BATCH)).partitions():
        own = journal.own_histories(reader.words, (row.aggregate for row in rows if row.eventful), Kind.APP)
        for row, record in zip(rows, app_query.records_of(reader, rows), strict=True):
            unpolled = record["progress"] is None  # An app that an import left live may have ended long ago.
            end = row.live_until or (row.at if unpolled else END_OF_TIME)
            yield record | {"started_at": row.live_from, "allocated_mb": None}, end, own.get(row.aggregate)


def long_containers(reader: Reader, since: int, until: int, at_least: int, state: str) -> Iterator[History]:
    """Those that lived this long, and were in this state at some time."""
    row = containers.c
    same = (events.c.aggregate == row.aggregate, events.c.attempt == row.attempt, events.c.number == row.number)
    was = exists().where(*same, events.c.kind == KIND_CODES[Kind.CONTAINER], reader.one_of(events.c.state, [state]))
    query = select(row.aggregate, row.attempt, row.number).where(*lasting(containers, since, until, at_least))
    found = [tuple(key) for key in reader.connection.execute(query.where(was, *reader.containers_in_cluster()))]
    if long := {tuple(key) for key in reader.archive.rows(query, Scope(containers, since, until))}:
        apps = sorted({key[0] for key in long})
        in_state = select(*events.c["aggregate", "attempt", "number"]).where(reader.one_of(events.c.state, [state]))
        found += long & {tuple(key) for key in reader.archive.rows(in_state, Scope(events, aggregates=apps))}
    return _histories(reader, [journal.key_of(app, Kind.CONTAINER, *own) for app, *own in sorted(found)])


def failed_containers(reader: Reader, since: int, until: int) -> Iterator[tuple[int, str, int]]:
    """When each failed, in order, with its host and its app's aggregate."""
    row, host = containers.c, cache(lambda node: host_of(reader.words.text(node)))
    query = select(row.live_until, *containers.primary_key, row.node).order_by(row.live_until, *containers.primary_key)
    query = query.where(text(FAILED_EXIT), row.live_until.between(since, until), row.node.is_not(None))
    query = query.where(reader.one_of(row.ending + 0, ["failed"]))
    stored = reader.connection.execute(query.where(*reader.containers_in_cluster()).execution_options(yield_per=_BATCH))
    found = reader.archive.merged(
        chain.from_iterable(stored.partitions()), query, Scope(containers, since, until), tuple, False, True
    )
    return ((at, host(node), app) for at, app, _, _, node in found)


def histories(reader: Reader, kind: Kind, since: int, until: int, outcomes: Collection[str] = ()) -> Iterator[History]:
    """Those with an event in the window. Apps can be narrowed to those that ended in it with these outcomes."""
    if outcomes:
        query = select(apps.c.aggregate).where(overlapping(apps, since, until), *reader.apps_in_cluster())
        found = reader.connection.scalars(query.where(reader.one_of(apps.c.outcome, outcomes)))
        return _histories(reader, [journal.key_of(each, kind) for each in found])
    touched = select(*events.c[journal.ENTITY_COLUMNS]).where(events.c.at >= since, events.c.at < until).distinct()
    touched = touched.where(journal.of_kinds([kind]), events.c.aggregate + 0 == aggregates.c.id, reader.in_cluster())
    return _histories(reader, [(row[0], row[1], row[2], row[3]) for row in reader.connection.execute(touched)])


def nodes(reader: Reader) -> Iterator[History]:
    rows = reader.connection.execute(rows_of(reader, Kind.NODE)).all()
    return _histories(reader, [journal.key_of(row.aggregate, Kind.NODE) for row in rows])


def next_event(reader: Reader, kind: Kind, after: int) -> int | None:
    query = select(events.c.at).where(events.c.at > after, journal.of_kinds([kind]))
    return reader.connection.scalars(query.order_by(events.c.at).limit(1)).first()


def last_of_apps(reader: Reader, before: int) -> int | None:
    """When the last thing happened to an app before this time."""
    query = select(events.c.at).where(events.c.at < before, journal.of_kinds([Kind.APP]))
    query = query.where(events.c.aggregate + 0 == aggregates.c.id, reader.in_cluster())
    return reader.connection.scalars(query.order_by(events.c.at.desc()).limit(1)).first()


def was_imported(reader: Reader, since: int, until: int) -> bool:
    """Whether an import told of an app in this time."""
    query = select(events.c.at).where(events.c.at > since, events.c.at < until, journal.of_kinds([Kind.APP]))
    query = query.where(events.c.aggregate + 0 == aggregates.c.id, reader.in_cluster())
    return bool(reader.connection.scalar(query.where(reader.one_of(events.c.source, [RM_LOG, ATS])).limit(1)))


def _histories(reader: Reader, keys: list[journal.Key]) -> Iterator[History]:
    for start in range(0, len(keys), _BATCH):
        yield from journal.histories(reader.words, keys[start : start + _BATCH]).values()
