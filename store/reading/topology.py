"""Queues and nodes with their last samples, now or at an instant."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, func, select

from store import journal
from store.database import AnySelect
from store.reading import samples
from store.reading.columns import Record
from store.reading.filters import END_OF_TIME, Filters
from store.reading.reader import Reader, among
from store.schema import GAUGE_FIGURES, KIND_CODES, aggregates, topology
from yarnmodel.ids import Kind, host_of


def cluster_level(reader: Reader, at: int | None) -> Record:
    """The last sample of the reader's one cluster."""
    return next(iter(_levels(reader, Kind.CLUSTER, at).values()), {})


def count_nodes(reader: Reader) -> Iterator[Record]:
    """How many `nodes` each cluster has in each state."""
    query = rows_of(reader, Kind.NODE).with_only_columns(aggregates.c.cluster, topology.c.state, func.count())
    for cluster, state, count in reader.connection.execute(
        query.group_by(aggregates.c.cluster, topology.c.state)
    ).all():
        yield {"cluster": reader.clusters[cluster].name, "state": reader.words.text(state), "nodes": count}


def hosts_with(reader: Reader, *states: str) -> set[str]:
    query = rows_of(reader, Kind.NODE, reader.one_of(topology.c.state, states)).with_only_columns(aggregates.c.name)
    return set(map(host_of, reader.connection.scalars(query)))


def on_hosts(hosts: Collection[str]) -> ColumnElement[bool]:
    """Whether a node is on one of these hosts, which are spelled as in its id."""
    return func.rtrim(aggregates.c.name, "-0123456789").in_([f"{host}:" for host in hosts])


def rows_of(reader: Reader, kind: Kind, *conditions: ColumnElement[bool]) -> AnySelect:
    """The queues, the nodes or the cluster itself."""
    query = select(topology, aggregates.c.name, aggregates.c.cluster)
    query = query.join_from(topology, aggregates, aggregates.c.id == topology.c.aggregate)
    return query.where(aggregates.c.kind == KIND_CODES[kind], reader.in_cluster(), *conditions)


def members(reader: Reader, kind: Kind, filters: Filters, *conditions: ColumnElement[bool]) -> Iterator[Record]:
    if filters.at is not None:
        conditions += (topology.c.live | (topology.c.since > filters.at),)
    elif filters.state:
        conditions += (reader.one_of(topology.c.state, map(str.upper, filters.state)),)
    rows = reader.connection.execute(rows_of(reader, kind, *conditions)).all()
    histories = journal.own_histories(reader.words, [] if filters.at is None else [row.aggregate for row in rows], kind)
    levels = _levels(reader, kind, filters.at, *conditions) if rows else {}
    for row, found in zip(rows, reader.words.decode(topology, rows), strict=True):
        if filters.at is not None:
            then = histories[row.aggregate].until(filters.at)
            if not (then.live and then.last_transition):
                continue
            found = {"state": then.state, "since": then.last_transition.at, "fields": then.fields}
        if among(found["state"], filters.state):
            identity = {"cluster": reader.clusters[row.cluster].name, "id": row.name}
            # A queue's max_mb is both a setting and a level, and the setting is the one that is listed.
            level = {name: value for name, value in levels[row.aggregate].items() if name != "max_mb"}
            yield found["fields"] | level | identity | {"state": found["state"], "since": found["since"]}


def _levels(
    reader: Reader, kind: Kind, at: int | None, *conditions: ColumnElement[bool]
) -> defaultdict[int, dict[str, Any]]:
    """Each one's last sample, added up over the label partitions."""
    members = reader.connection.scalars(
        rows_of(reader, kind, *conditions).with_only_columns(topology.c.aggregate)
    ).all()
    wanted = (*GAUGE_FIGURES, "resources", "limited_users")
    levels: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    instant, old = END_OF_TIME if at is None else at, kind is Kind.NODE and at is not None
    for rows in samples.held_at(reader, members, [instant], wanted, old).values():
        for aggregate, sampled_at, _, *figures, resources, limited_users, _ in rows:
            level = levels[aggregate]
            level["sampled_at"] = sampled_at
            named = zip(GAUGE_FIGURES, figures, strict=True)
            level |= {name: level.get(name, 0) + value for name, value in named if value is not None}
            for user, (used, limit) in json.loads(limited_users).items() if limited_users else ():
                level.setdefault("limited_users", {})[user] = {"used_mb": used, "limit_mb": limit}
            for name, pair in json.loads(resources).items() if resources else ():
                for key, amount in zip(("capacity_resources", "allocated_resources"), pair, strict=True):
                    if amount is not None:
                        level.setdefault(key, {})[name] = level.get(key, {}).get(name, 0) + amount
    return levels
