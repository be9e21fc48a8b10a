"""Copy one incident into a store of its own."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Final, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, func, select, update

from store import bulk, clusters, schema
from store.archive.scope import Scope
from store.database import literal_rows
from store.queries.gaps import list_gaps
from store.reading import lookups, samples
from store.reading.filters import END_OF_TIME, Filters
from store.reading.reader import Reader
from store.reading.topology import rows_of
from store.schema import KIND_CODES, KINDS, aggregates, apps, containers, events, gauge_samples, topology
from store.spans import overlapping
from store.words import Words
from yarnmodel.errors import UsageError
from yarnmodel.ids import Entity, Kind, slot_of
from yarnmodel.observations import RM
from yarnmodel.records import BUNDLE, Source

MOST_CONTAINERS: Final = 1_000_000
_BATCH: Final = 5_000
LEFT_OUT: Final = "the bundle leaves out"
"""The reason for each of a bundle's own gaps begins so."""
_ELSEWHERE: Final = f"{LEFT_OUT} the containers on nodes that its app did not use"
_OUTSIDE: Final = f"{LEFT_OUT} this time"

Rewrite = Callable[[str, Any], Any]
"""Takes the name and the value of a field, and gives the value to store."""


class Incident(NamedTuple):
    since: int
    until: int
    app: int | None = None
    """The aggregate of the app that it is about. Other apps' containers then come only from the nodes that it used."""


class Bundle:
    """What belongs to an incident, in the reader's one cluster. Each entity comes with its whole history."""

    def __init__(self, reader: Reader, incident: Incident) -> None:
        self._reader, self._incident, (since, until, app) = reader, incident, incident
        run = reader.connection.execute
        live = select(apps.c.aggregate).where(overlapping(apps, since, until), *reader.apps_in_cluster())
        self.apps = sorted(reader.connection.scalars(live))
        present = (topology.c.live | (topology.c.since >= since),)
        self._topology = [
            row for kind in (Kind.CLUSTER, Kind.QUEUE, Kind.NODE) for row in run(rows_of(reader, kind, *present))
        ]
        self._members = [*self.apps, *(row.aggregate for row in self._topology)]
        key, row, members = select(*containers.primary_key).limit(MOST_CONTAINERS + 1), containers.c, set(self.apps)
        beside, chosen = key.where(overlapping(containers, since, until)), set()
        if app:
            own = Scope(containers, aggregates=[app])
            nodes = {
                node for (node,) in reader.containers(select(row.node).filter_by(aggregate=app).group_by(row.node), own)
            }
            beside = beside.where((row.node + 0).in_(nodes - {None}))
            chosen = {tuple(each) for each in reader.containers(key.filter_by(aggregate=app), own)}
        others = (
            tuple(each) for each in reader.containers(beside, Scope(containers, since, until)) if each[0] in members
        )
        self.containers = sorted({*chosen, *islice(others, MOST_CONTAINERS + 1)})
        if len(self.containers) > MOST_CONTAINERS:
            raise UsageError(f"That is over {MOST_CONTAINERS:,} containers. Take a shorter window, or a backup.")

    def show(self, look: Rewrite) -> None:
        """Pass every field that would be written to `look`."""
        for _ in self._rows(look):
            pass

    def write(self, connection: Connection, rewrite: Rewrite) -> None:
        """The views are left for a rebuild to make."""
        words, name = Words(connection), rewrite("cluster", self._reader.names[0])
        number = clusters.find_or_add(connection, name).id
        for table, rows in self._rows(rewrite):
            for row in rows if "cluster" in table.c else ():
                row["cluster"] = name if table in (schema.alerts, schema.audit) else number
                if table is aggregates:
                    row["slot"] = slot_of(name, Entity(KINDS[row["kind"]], row["name"]))
            bulk.insert(connection, table, words.encode(table, rows))
        held = select(func.count()).where(events.c.aggregate == aggregates.c.id).scalar_subquery()
        connection.execute(update(aggregates).values(pruned_events=aggregates.c.last_seq - held, archived_events=0))

    def _rows(self, rewrite: Rewrite) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
        for table, rows in self._stored():
            for row in rows:
                for name, value in row.items():
                    row[name] = value and _rewritten(table, row, name, rewrite)
            yield table, rows

    def _stored(self) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
        reader, (since, until, _) = self._reader, self._incident
        members = literal_rows(reader.connection, ["id"], [[each] for each in self._members]).c.id
        yield from self._read(aggregates, aggregates.c.id == members)
        yield from self._read(events, events.c.aggregate == members, events.c.kind > KIND_CODES[Kind.CONTAINER])
        for start in range(0, len(self.containers), _BATCH):
            batch = self.containers[start : start + _BATCH]
            keys = literal_rows(reader.connection, ["aggregate", "attempt", "number"], batch)
            yield from self._read(events, events.c.kind == 0, *(events.c[each.name] == each for each in keys.c))
            yield events, reader.words.decode(events, reader.archive.events_of(batch))
        for table in (schema.readings, schema.usage_samples):
            yield from self._read(table, table.c.aggregate == members)
        figures = [column.name for column in gauge_samples.c if column.name not in ("aggregate", "at", "label")]
        found = samples.between(reader, [row.aggregate for row in self._topology], since, until, figures, of_nodes=True)
        while rows := list(islice(found, _BATCH)):
            yield gauge_samples, reader.words.decode(gauge_samples, rows)
        table = schema.alerts
        firing = (table.c.started_at < until, func.coalesce(table.c.resolved_at, until) >= since)
        yield from self._read(table, table.c.cluster == reader.names[0], *firing)
        yield from self._read(
            schema.audit, schema.audit.c.cluster == reader.names[0], schema.audit.c.at.between(since, until)
        )
        yield from self._read(
            schema.horizons, reader.in_cluster(schema.horizons.c.cluster), schema.horizons.c.until > since
        )
        yield from self._gaps()

    def _gaps(self) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
        """All that lies outside the window is a gap too, so that no answer takes the bundle for the whole cluster."""
        reader, (since, until, app) = self._reader, self._incident
        found = list_gaps(reader, Filters(now=until, since=since, until=until)).rows(None)
        gaps = [
            {
                "source": gap["source"],
                "since": max(gap["since"], since),
                "until": min(gap["until"] or until, until),
                "reason": gap["reason"],
            }
            for gap in found
            if not gap["source"].startswith("pruned")
        ]
        outside = [{"source": RM, "since": 0, "until": since, "reason": _OUTSIDE}] if since else []
        outside += [{"source": BUNDLE, "since": since, "until": until, "reason": _ELSEWHERE}] if app else []
        yield schema.gaps, [{"cluster": 0} | gap for gap in (*gaps, *outside)]
        rm = lookups.rm_state(reader)
        standing = Source(
            rm.interval if rm else 5_000, BUNDLE, at=until, covered_until=until, error=_OUTSIDE, failed_at=END_OF_TIME
        )
        yield schema.sources, [{"cluster": 0, "partition": 0, "name": RM, "standing": msgspec.msgpack.encode(standing)}]

    def _read(self, table: Table, *conditions: ColumnElement[bool]) -> Iterator[tuple[Table, list[dict[str, Any]]]]:
        found = self._reader.connection.execute(select(table).where(*conditions).execution_options(yield_per=_BATCH))
        return ((table, self._reader.words.decode(table, rows)) for rows in found.partitions())


def _rewritten(table: Table, row: dict[str, Any], name: str, rewrite: Rewrite) -> Any:
    value = row[name]
    if name == "fields":
        return rewrite(name, value)
    if name == "finding":
        return msgspec.json.encode(rewrite(name, msgspec.json.decode(value)))
    if name == "limited_users":
        return json.dumps(rewrite(name, json.loads(value)))
    if table is aggregates and name == "name":
        return rewrite(KINDS[row["kind"]].value, value) if KINDS[row["kind"]] in (Kind.QUEUE, Kind.NODE) else value
    if name == "reason" and value.startswith(LEFT_OUT):
        return value
    if table in (schema.sources, schema.horizons) or (table is events and name == "source"):
        return value
    return rewrite(name, value) if isinstance(value, str) else value
