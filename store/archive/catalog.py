"""The store's list of its archive's files. It alone says which rows of them count.

A file is *claimed* before it is written, *listed* once it is durable, and *retired* when it is no longer wanted.
A listed file's rows then leave the database in small transactions, each of which raises `moved`. A row counts only
from then on, so any snapshot has it in just one place. `held` is how many rows count.

Of a file of samples, the first `moved` rows count. Of a file of containers, those count that `archived_apps` names:
its *holdings*. A container drops out of them when late evidence brings it back into the database.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Final, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, and_, bindparam, select, update

from store import bulk
from store.database import AnyRow, Connection, literal_rows
from store.schema import aggregates, archive, archive_files, archived_apps

CONTAINERS: Final = "containers"
SAMPLES: Final = "node_samples"
LISTED: Final = and_(archive_files.c.sha256.is_not(None), archive_files.c.retired_at.is_(None))

Container = tuple[int, int, int]
"""Its aggregate, attempt and number."""


class RowGroup(NamedTuple):
    rows: int
    first_aggregate: int
    last_aggregate: int
    since: int
    until: int
    """All times in its rows lie between these two, or on them."""


class Holding(NamedTuple):
    """What one file holds of one app."""

    aggregate: int
    file: int
    events: int
    containers: set[tuple[int, int]]
    """Each is an attempt and a number."""


def location(connection: Connection) -> str | None:
    return connection.scalars(select(archive.c.location)).first()


def listed(connection: Connection, *conditions: ColumnElement[bool]) -> Sequence[AnyRow]:
    return connection.execute(select(archive_files).where(LISTED, *conditions).order_by(archive_files.c.id)).all()


def row_groups(file: AnyRow) -> list[RowGroup]:
    return msgspec.msgpack.decode(file.row_groups, type=list[RowGroup])


def change(connection: Connection, file: int, **values: object) -> None:
    connection.execute(update(archive_files).filter_by(id=file).values(values))


def holdings(connection: Connection, *conditions: ColumnElement[bool]) -> list[Holding]:
    rows = connection.execute(select(archived_apps).where(*conditions)).all()
    return [Holding(row.aggregate, row.file, row.events, _unpack(row.containers)) for row in rows]


def holdings_of(connection: Connection, containers: Collection[Container]) -> list[Holding]:
    """Those that have one of these containers."""
    if not containers:
        return []
    by_app, table = defaultdict(set), archived_apps.c
    for app, attempt, number in containers:
        by_app[app].add((attempt, number))
    numbers = {app: [number for _, number in own] for app, own in by_app.items()}
    wanted = literal_rows(
        connection, ["app", "low", "high"], [[app, min(own), max(own)] for app, own in numbers.items()]
    )
    near = holdings(
        connection, table.aggregate == wanted.c.app, table.highest >= wanted.c.low, table.lowest <= wanted.c.high
    )
    return [each for each in near if not each.containers.isdisjoint(by_app[each.aggregate])]


def holding_rows(changed: Iterable[Holding]) -> list[dict[str, object]]:
    return [
        each._asdict() | {"lowest": min(numbers), "highest": max(numbers), "containers": _pack(each.containers)}
        for each in changed
        if (numbers := [number for _, number in each.containers])
    ]


def replace_holdings(connection: Connection, pairs: Sequence[tuple[Holding, Holding]]) -> None:
    """Each pair is a holding before and after. The counts of its file and of its app follow."""
    if not pairs:
        return
    bulk.delete_rows(connection, archived_apps, ("aggregate", "file"), [before[:2] for before, _ in pairs])
    bulk.insert(connection, archived_apps, holding_rows(after for _, after in pairs))
    counting = update(aggregates).where(aggregates.c.id == bindparam("app"))
    connection.execute(
        counting.values(archived_events=aggregates.c.archived_events + bindparam("more")),
        [{"app": before.aggregate, "more": after.events - before.events} for before, after in pairs],
    )
    grown: defaultdict[int, int] = defaultdict(int)
    for before, after in pairs:
        grown[before.file] += len(after.containers) - len(before.containers)
    for file, more in grown.items():
        change(connection, file, held=archive_files.c.held + more)


def _pack(containers: set[tuple[int, int]]) -> bytes:
    """The attempts, and the steps between the numbers, repeat so much that they take a few bits each."""
    attempts, numbers = zip(*sorted(containers), strict=True)
    return zlib.compress(msgspec.msgpack.encode([attempts, [high - low for low, high in pairwise([0, *numbers])]]), 1)


def _unpack(packed: bytes) -> set[tuple[int, int]]:
    attempts, steps = msgspec.msgpack.decode(zlib.decompress(packed))
    return set(zip(attempts, accumulate(steps), strict=True))
