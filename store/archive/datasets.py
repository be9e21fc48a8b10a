"""Which rows of the database go into a file, and how they then leave the database."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Final, NamedTuple, Protocol

import pyarrow as arrow
from pyarrow import compute
from sqlalchemy import func, select

from store import bulk, journal, views
from store.archive import catalog, layout
from store.archive.files import File
from store.database import AnyRow, AnySelect, Connection, Database, literal_rows
from store.schema import (
    GAUGE_FIGURES,
    KIND_CODES,
    aggregates,
    archived_apps,
    containers,
    events,
    gauge_samples,
    topology,
)
from store.words import Words
from yarnmodel.ids import Kind
from yarnmodel.records import LONGEST_SAMPLE_PERIOD_MS
from yarnmodel.units import DAY_MS

MOST_ROWS: Final = 1_000_000
_LONG_MS: Final = 4 * 3_600_000
_READ_AT_ONCE: Final = 5_000
_NODES_AT_ONCE: Final = 20
_CONTAINER: Final = KIND_CODES[Kind.CONTAINER]


class Lot(NamedTuple):
    """The rows of one file."""

    at: int
    """A time in their day."""
    long_lived: bool
    """Long-lived containers have files of their own, or every later file would reach back to their start."""
    tables: Iterator[Any]


class Dataset(Protocol):
    name: str

    def lots(self, database: Database, cluster: int, before: int) -> Iterator[Lot]:
        """What had ended before this time, oldest first. Each lot is read after the last one has been moved."""

    def keys(self, file: File, index: int) -> list[tuple[Any, ...]]:
        """What `remove` needs of each row of a row group."""

    def remove(self, connection: Connection, file: AnyRow, keys: Sequence[tuple[Any, ...]]) -> int:
        """Take these rows out of the database, and count them as the file's. Returns how many there were."""


class Containers:
    name = catalog.CONTAINERS

    def lots(self, database: Database, cluster: int, before: int) -> Iterator[Lot]:
        row = containers.c
        for long_lived in (False, True):
            lasted = row.live_until - row.live_from
            alike = lasted >= _LONG_MS if long_lived else lasted < _LONG_MS
            while True:
                with database.reading() as connection:
                    oldest = self._ended(cluster, before).where(alike).order_by(row.live_from).limit(1)
                    if (end := connection.scalar(oldest.with_only_columns(row.live_until))) is None:
                        break
                    day = end - end % DAY_MS
                    query = self._ended(cluster, min(before, day + DAY_MS)).where(alike, row.live_until >= day)
                    found = connection.execute(
                        query.order_by(row.live_from).limit(MOST_ROWS).execution_options(yield_per=_READ_AT_ONCE)
                    )
                    keys = arrow.concat_tables(
                        arrow.table(list(zip(*rows, strict=True)), names=["aggregate", "attempt", "number"])
                        for rows in found.partitions()
                    )
                ordered = keys.sort_by([(name, "ascending") for name in keys.column_names])
                yield Lot(day, long_lived, self._tables(database, ordered))

    def keys(self, file: File, index: int) -> list[tuple[Any, ...]]:
        table = file.read(index, [*layout.ORDERS[self.name], f"{layout.IN_EVENTS}seq"])
        *key, lists = (column.combine_chunks() for column in table.columns)
        numbers = arrow.ListArray.from_arrays(lists.offsets, compute.struct_field(lists.values, "seq"))
        return list(zip(*(each.to_pylist() for each in key), map(max, numbers.to_pylist()), strict=True))

    def remove(self, connection: Connection, file: AnyRow, keys: Sequence[tuple[Any, ...]]) -> int:
        """A container that has gained an event, or has been pruned, since the file was written is passed over."""
        names = journal.ENTITY_COLUMNS
        wanted = literal_rows(connection, [*names, "seq"], [(app, _CONTAINER, *rest) for app, *rest in keys])
        last = select(func.max(events.c.seq)).where(*(events.c[name] == wanted.c[name] for name in names))
        unchanged = select(*wanted.c[names]).where(last.scalar_subquery() == wanted.c.seq)
        entities = [tuple(row) for row in connection.execute(unchanged)]
        bulk.delete_rows(
            connection, containers, ("aggregate", "attempt", "number"), [(key[0], *key[2:]) for key in entities]
        )
        by_app = defaultdict(list)
        for app, _, attempt, number, *_ in bulk.delete_rows(connection, events, names, entities):
            by_app[app].append((attempt, number))
        so_far = catalog.holdings(connection, archived_apps.c.file == file.id, archived_apps.c.aggregate == keys[0][0])
        held = {each.aggregate: each for each in so_far}  # Only the first app can have begun in an earlier batch.
        pairs = []
        for app, own in by_app.items():
            before = held.get(app, catalog.Holding(app, file.id, 0, set()))
            pairs.append(
                (before, before._replace(events=before.events + len(own), containers=before.containers | {*own}))
            )
        catalog.replace_holdings(connection, pairs)
        return len(entities)

    def _ended(self, cluster: int, before: int) -> AnySelect:
        query = select(*containers.primary_key).where(containers.c.live_from < before, containers.c.live_until < before)
        return query.where(
            aggregates.c.id == containers.c.aggregate + 0, aggregates.c.cluster == cluster, ~views.LEAKING
        )

    def _tables(self, database: Database, keys: Any) -> Iterator[Any]:
        """Each batch has its own snapshot, since a long one would keep SQLite's write-ahead log from being reused."""
        words = None
        for batch in keys.to_batches(_READ_AT_ONCE):
            wanted = [(key[0], _CONTAINER, key[1], key[2]) for key in zip(*batch.to_pydict().values(), strict=True)]
            with database.reading() as connection:
                words = words or Words(connection)
                words.connection = connection
                found = [layout.container(*each) for each in journal.stored_events(words, wanted)]
            yield layout.table_of(self.name, list(filter(None, found)))


class Samples:
    """Each node's latest sample stays in the database. An archived one says until when it held."""

    name = catalog.SAMPLES

    def lots(self, database: Database, cluster: int, before: int) -> Iterator[Lot]:
        samples = gauge_samples.c
        nodes = select(aggregates.c.id, aggregates.c.name).where(aggregates.c.id.in_(select(topology.c.aggregate)))
        nodes = nodes.where(aggregates.c.kind == KIND_CODES[Kind.NODE], aggregates.c.cluster == cluster)
        other = gauge_samples.alias().c
        first = select(func.min(other.period_end)).where(other.aggregate == aggregates.c.id).correlate(aggregates)
        second = select(func.min(samples.at)).where(samples.aggregate == aggregates.c.id)
        following = select(func.min(samples.period_end)).where(
            samples.aggregate == aggregates.c.id, samples.period_end > first.scalar_subquery()
        )
        second = second.where(samples.period_end == following.correlate(aggregates).scalar_subquery())
        while True:
            with database.reading() as connection:
                found = connection.execute(nodes.add_columns(second.scalar_subquery().label("ended"))).all()
            due = sorted(row for row in found if row.ended is not None and row.ended < before)
            if not due:
                return
            since = min(row.ended for row in due)
            # A node has at most one sample in each period, which bounds the rows of a stretch.
            until = min(
                before, since - since % DAY_MS + DAY_MS, since + MOST_ROWS // len(due) * LONGEST_SAMPLE_PERIOD_MS + 1
            )
            due = [row for row in due if row.ended < until]
            yield Lot(since, False, self._tables(database, due, until))

    def keys(self, file: File, index: int) -> list[tuple[Any, ...]]:
        table = file.read(index, layout.ORDERS[self.name])
        return list(zip(*(column.cast(arrow.int64()).to_pylist() for column in table.columns), strict=True))

    def remove(self, connection: Connection, file: AnyRow, keys: Sequence[tuple[Any, ...]]) -> int:
        bulk.delete_rows(connection, gauge_samples, ("aggregate", "period_end", "at"), keys)
        catalog.change(connection, file.id, held=file.held + len(keys))
        return len(keys)

    def _tables(self, database: Database, nodes: Sequence[AnyRow], until: int) -> Iterator[Any]:
        samples, names = gauge_samples.c, {node.id: node.name for node in nodes}
        query = select(*samples["aggregate", "label", "period_end", "at", *GAUGE_FIGURES, "resources", "limited_users"])
        query = query.where(samples.period_end < until + LONGEST_SAMPLE_PERIOD_MS, samples.at < until)
        for start in range(0, len(nodes), _NODES_AT_ONCE):
            chosen = samples.aggregate.in_([node.id for node in nodes[start : start + _NODES_AT_ONCE]])
            with database.reading() as connection:
                rows, text = (
                    sorted(connection.execute(query.where(chosen)), key=itemgetter(0, 2, 3)),
                    Words(connection).text,
                )
                periods = [list(own) for _, own in groupby(rows, itemgetter(0, 2))]
                found = [
                    (names[row[0]], row[0], text(row[1]), row[2], row[3], following[0][3], *row[4:])
                    for period, following in pairwise(periods)
                    if period[0][0] == following[0][0]
                    for row in period
                ]
            yield layout.table_of(self.name, found)


DATASETS: Final[dict[str, Dataset]] = {each.name: each for each in (Containers(), Samples())}
