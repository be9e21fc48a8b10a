"""Remove old history. Usage, leaks, queues, nodes and whatever is live stay."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Final

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, select, update

from store import clusters, commits, journal, records, views
from store.archive import catalog
from store.bulk import delete_rows, upsert
from store.database import AnySelect, Database, literal_rows
from store.schema import (
    KIND_CODES,
    aggregates,
    apps,
    archive_files,
    archived_apps,
    attempts,
    containers,
    events,
    gauge_samples,
    horizons,
    leaks,
    readings,
    services,
    topology,
)
from store.words import Words
from yarnmodel.events import KEPT_WHEN_PRUNED, Event, History
from yarnmodel.ids import Kind
from yarnmodel.jobs import job_of
from yarnmodel.ledger import known
from yarnmodel.records import PrunedContainers

# Each batch is one transaction, which a recorder waits for.
_BATCH: Final = 1_000
_NODES_AT_ONCE: Final = 200
_ARCHIVED_APPS_AT_ONCE: Final = 50


def count(database: Database, cluster: clusters.Cluster, containers_before: int, apps_before: int) -> tuple[int, int]:
    """How many containers and apps `prune` would remove."""
    with database.reading() as connection:
        old = (
            _old_containers(cluster, containers_before, apps_before),
            _old_apps(cluster, containers_before, apps_before),
        )
        found = [connection.execute(select(func.count()).select_from(query.subquery())).scalar_one() for query in old]
        files = catalog.listed(connection, *_old_files(cluster, max(containers_before, apps_before)))
    return found[0] + sum(file.held for file in files if file.dataset == catalog.CONTAINERS), found[1]


def prune(
    database: Database,
    cluster: clusters.Cluster,
    containers_before: int,
    apps_before: int,
    now: int,
    files: bool = True,
) -> Iterator[tuple[int, int]]:
    """Remove what ended before these times, yielding the containers and apps of each batch.

    `files` is whether the archive's may go too.
    """
    with database.writing() as connection:
        reached = {"containers": max(containers_before, apps_before), "apps": apps_before}
        rows = [{"cluster": cluster.id, "kind": kind, "until": until} for kind, until in reached.items() if until > 0]
        upsert(
            connection,
            horizons,
            rows,
            'UPDATE SET "until" = excluded."until" WHERE excluded."until" > horizons."until"',
        )
    nodes = select(aggregates.c.id).join_from(topology, aggregates, aggregates.c.id == topology.c.aggregate)
    nodes = nodes.where(aggregates.c.kind == KIND_CODES[Kind.NODE], aggregates.c.cluster == cluster.id)
    with database.reading() as connection:
        old_sample = select(gauge_samples.c.period_end).where(*_old_samples(aggregates.c.id, reached["containers"]))
        numbers = connection.scalars(nodes.where(old_sample.correlate(aggregates).exists())).all()
    for start in range(0, len(numbers), _NODES_AT_ONCE):
        with database.writing() as connection:
            removing = delete(gauge_samples).where(*_old_samples(bindparam("node"), reached["containers"]))
            connection.execute(removing, [{"node": node} for node in numbers[start : start + _NODES_AT_ONCE]])
        yield 0, 0
    if files:
        yield from ((count, 0) for count in _prune_files(database, cluster, reached["containers"]))
    for old, remove, at in (
        (_old_containers(cluster, containers_before, apps_before), _prune_containers, reached["containers"]),
        (_old_apps(cluster, containers_before, apps_before), _prune_apps, now),
    ):
        while True:
            with database.reading() as connection:  # Locking holds up the recorder, so look first.
                if not connection.execute(old.limit(1)).all():
                    break
            with database.writing() as connection:
                versions = commits.Versions(0, 1, clusters.lock(connection, cluster.id, [0], 1)[0])
                keys = [tuple(row) for row in connection.execute(old.limit(_BATCH))]
                commits.add(connection, cluster.id, versions, commits.Touched(ended=remove(connection, keys, at)))
            yield (len(keys), 0) if remove is _prune_containers else (0, len(keys))


def _old_containers(cluster: clusters.Cluster, before: int, apps_before: int) -> AnySelect:
    """The containers of an old app go with it, whenever they were seen to end."""
    mine = (
        select(*containers.primary_key)
        .join(aggregates, aggregates.c.id == containers.c.aggregate)
        .where(aggregates.c.cluster == cluster.id, ~views.LEAKING)
    )
    by_age = mine.where(containers.c.live_from < before, containers.c.live_until < before)
    with_app = mine.where(containers.c.aggregate.in_(_old_apps(cluster, before, apps_before).correlate(None)))
    return select(by_age.union_all(with_app.where(containers.c.live_until >= before)).subquery())


def _old_apps(cluster: clusters.Cluster, containers_before: int, before: int) -> AnySelect:
    """An app waits for the archive's files that have its containers, which go whole."""
    parts, whose, files = containers.alias(), aggregates.alias(), archive_files.c
    later_file = archived_apps.c.file.in_(
        select(archive_files.c.id).where(files.until >= max(containers_before, before))
    )
    return (
        select(apps.c.aggregate)
        .join(whose, whose.c.id == apps.c.aggregate)
        .where(
            whose.c.cluster == cluster.id,
            apps.c.live_from < before,
            apps.c.live_until < before,
            apps.c.pruned.is_(None),
        )
        .where(~exists().where(parts.c.aggregate == apps.c.aggregate, parts.c.live_until.is_(None)))
        .where(~exists().where(archived_apps.c.aggregate == apps.c.aggregate, later_file).correlate(apps))
        .where(~exists().where(leaks.c.aggregate == apps.c.aggregate, leaks.c.resolved_at.is_(None)).correlate(apps))
    )


def _prune_containers(connection: Connection, keys: Sequence[tuple[int, ...]], before: int) -> set[journal.Key]:
    delete_rows(connection, containers, ("aggregate", "attempt", "number"), keys)
    removed = _delete_events(
        connection,
        journal.ENTITY_COLUMNS,
        [(aggregate, KIND_CODES[Kind.CONTAINER], *rest) for aggregate, *rest in keys],
    )
    by_app = {app: [key[1:] for key in group] for app, group in groupby(sorted(keys), itemgetter(0))}
    _mark(connection, by_app, before)
    return removed


def _old_files(cluster: clusters.Cluster, before: int) -> list[ColumnElement[bool]]:
    files = archive_files.c
    return [files.cluster == cluster.id, files.until < before, (files.held > 0) | (files.moved < files.rows)]


def _prune_files(database: Database, cluster: clusters.Cluster, before: int) -> Iterator[int]:
    """Empty the archive's files whose every row is old, without reading them. The next sweep deletes them."""
    with database.reading() as connection:
        files = catalog.listed(connection, *_old_files(cluster, before))
    for file in files:
        some = select(archived_apps.c.aggregate).filter_by(file=file.id).limit(_ARCHIVED_APPS_AT_ONCE).correlate(None)
        while True:
            with database.writing() as connection:
                versions = commits.Versions(0, 1, clusters.lock(connection, cluster.id, [0], 1)[0])
                held = catalog.holdings(
                    connection, archived_apps.c.file == file.id, archived_apps.c.aggregate.in_(some)
                )
                catalog.replace_holdings(
                    connection, [(each, each._replace(events=0, containers=set())) for each in held]
                )
                _count_as_pruned(connection, {each.aggregate: each.events for each in held})
                _mark(connection, {each.aggregate: each.containers for each in held}, before)
                catalog.change(connection, file.id, moved=file.rows, **{} if held else {"held": 0})
                gone = {
                    journal.key_of(each.aggregate, Kind.CONTAINER, *own) for each in held for own in each.containers
                }
                commits.add(connection, cluster.id, versions, commits.Touched(ended=gone))
            yield len(gone)
            if not held:
                break


def _mark(connection: Connection, by_app: Mapping[int, Iterable[tuple[int, ...]]], before: int) -> None:
    """Note on each app which of its containers went."""
    wanted = literal_rows(connection, ["aggregate"], [[app] for app in by_app])
    marks = []
    for app, packed in connection.execute(
        select(aggregates.c.id, aggregates.c.pruned_containers).join(wanted, wanted.c.aggregate == aggregates.c.id)
    ).all():
        so_far = records.PRUNED_CONTAINERS.decode(packed) if packed else PrunedContainers()
        added = so_far.adding(((attempt, number) for attempt, number in by_app[app]), before)
        marks.append({"which": app, "mark": msgspec.msgpack.encode(added)})
    if marks:
        marking = update(aggregates).where(aggregates.c.id == bindparam("which"))
        connection.execute(marking.values(pruned_containers=bindparam("mark")), marks)


def _prune_apps(connection: Connection, keys: Sequence[tuple[int, ...]], now: int) -> set[journal.Key]:
    """Each leaves one event: what usage is grouped by, and its totals."""
    words, numbers = Words(connection), [key[0] for key in keys]
    histories = journal.own_histories(words, numbers, Kind.APP)
    retried, wanted = journal.last_retries(words, numbers), literal_rows(connection, ["aggregate"], keys)
    query = select(*aggregates.c["id", "cluster", "last_seq"], readings.c.memory_mb_seconds, readings.c.vcore_seconds)
    found = connection.execute(
        query.join_from(wanted, aggregates, aggregates.c.id == wanted.c.aggregate).join(
            readings, readings.c.aggregate == aggregates.c.id
        )
    ).all()
    summaries = []
    for row in found:
        app = histories[row.id]
        ending = app.ending or app.events[-1]
        fields = {name: app.fields[name] for name in KEPT_WHEN_PRUNED if name in app.fields} | {
            "started_at": app.fields.get("started_at", app.started_at)
        }
        fields |= known(
            pruned=True,
            job=job_of(app.fields),
            retried_until=retried.get(row.id),
            memory_mb_seconds=row.memory_mb_seconds,
            vcore_seconds=row.vcore_seconds,
        )
        summaries.append(
            (
                journal.key_of(row.id, Kind.APP),
                Event(app.entity, row.last_seq + 1, ending.at, ending.reported, "prune", now, app.state, fields),
            )
        )
    for cluster in {row.cluster for row in found}:
        records.drop_app_summaries(connection, cluster, [app.started_at for app in histories.values()])
    for table in (attempts, services):
        delete_rows(connection, table, ("aggregate",), keys)
    removed = _delete_events(
        connection,
        ("aggregate", "kind"),
        [(number, KIND_CODES[kind]) for number in numbers for kind in (Kind.APP, Kind.ATTEMPT, Kind.SERVICE)],
    )
    journal.append(words, summaries)
    connection.execute(
        update(aggregates)
        .where(aggregates.c.id.in_(select(wanted.c.aggregate)))
        .values(last_seq=aggregates.c.last_seq + 1)
    )
    upsert(
        connection,
        apps,
        words.encode(apps, [views.row_of(key, History(event.entity, [event]))[1] for key, event in summaries]),
    )
    return removed


def _old_samples(node: ColumnElement[int], before: int) -> list[ColumnElement[bool]]:
    """Each node keeps the sample that held at that time."""
    samples, other = gauge_samples.c, gauge_samples.alias().c
    holding = select(func.max(other.period_end)).where(other.aggregate == node, other.period_end <= before)
    return [samples.aggregate == node, samples.period_end < holding.correlate(aggregates).scalar_subquery()]


def _delete_events(connection: Connection, names: Sequence[str], keys: Sequence[Sequence[int]]) -> set[journal.Key]:
    """Returns their entities. The events stay counted, so that `verify` can still tell if any other goes missing."""
    removed = [row[:4] for row in delete_rows(connection, events, names, keys)]
    _count_as_pruned(connection, Counter(key[0] for key in removed))
    return set(removed)


def _count_as_pruned(connection: Connection, events_of: Mapping[int, int]) -> None:
    if lost := [{"which": which, "lost": number} for which, number in events_of.items()]:
        counted = aggregates.c.pruned_events + bindparam("lost")
        connection.execute(
            update(aggregates).where(aggregates.c.id == bindparam("which")).values(pruned_events=counted), lost
        )
