"""Ask the archive what the database is asked, in one snapshot of the store."""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Final

from sqlalchemy import BigInteger, Boolean, Integer, Text, column, select

from store.archive import catalog, need_libraries
from store.archive.scope import Scope
from store.database import AnyRow, AnySelect, literal_rows
from store.schema import archive_files, archived_apps, events, gauge_samples
from store.words import Words

if TYPE_CHECKING:
    from store.archive.scan import Source

# The archive's `events` and `gauge_samples` have these columns beside the store's.
APP_ID: Final = column("app_id", Text)
STATE_BEFORE: Final = column("state_before", Integer)
REPLACED: Final = column("replaced", Boolean)
SAMPLE_UNTIL: Final = column("until", BigInteger)


class Archive:
    """A statement names one table, and does not use DISTINCT.

    It runs on one part of a file at a time, so its caller adds up the groups and applies the limit again.
    """

    def __init__(self, words: Words, clusters: Collection[int] | None = None) -> None:
        self._words, self._clusters = words, clusters

    @property
    def exists(self) -> bool:
        return self._location is not None

    def rows(self, statement: AnySelect, scope: Scope) -> Iterator[AnyRow]:
        """The rows of one file after another."""
        return chain.from_iterable(self.by_file(statement, scope))

    def by_file(self, statement: AnySelect, scope: Scope) -> Iterator[Iterator[AnyRow]]:
        return self._scan(statement, scope, [file.id for file in self._files(scope)])

    def merged(
        self,
        stored: Iterator[AnyRow],
        statement: AnySelect,
        scope: Scope,
        keys: Callable[[AnyRow], Any],
        descending: bool,
        by_time: bool,
    ) -> Iterator[AnyRow]:
        """Merge the statement's rows into the database's, which are in the same order. Of equal keys, one row is given.

        If the order is `by_time`, a file is opened only when the rows have reached its time.
        """
        if not (files := self._files(scope)):
            yield from stored
            return
        waiting = sorted(files, key=lambda file: file.until if descending else -file.since)
        scan = self._scan(statement, scope._replace(paged=True), [file.id for file in reversed(waiting)])
        heads, last = list[_Head](), None

        def advance(rows: Iterator[AnyRow]) -> None:
            if (row := next(rows, None)) is not None:
                heapq.heappush(heads, _Head(keys(row), descending, row, rows))

        def reached(file: AnyRow, at: int) -> bool:
            return bool(file.until >= at if descending else file.since <= at)

        advance(stored)
        while heads or waiting:
            if waiting and (not heads or not by_time or reached(waiting[-1], heads[0].keys[0])):
                waiting.pop()
                advance(next(scan))
                continue
            head = heapq.heappop(heads)
            if head.keys != last:
                yield head.row
            last = head.keys
            advance(head.rest)

    def events_of(self, containers: Collection[catalog.Container]) -> list[AnyRow]:
        """All events of those of these containers that are archived, as rows of `events` with APP_ID."""
        wanted, by_file, found = set(containers), dict[int, set[catalog.Container]](), list[AnyRow]()
        for holding in catalog.holdings_of(self._words.connection, wanted):
            held = {(holding.aggregate, *own) for own in holding.containers}
            by_file.setdefault(holding.file, set()).update(held & wanted)
        for file, own in by_file.items():
            apps, numbers = (sorted({key[part] for key in own}) for part in (0, 2))
            statement = select(events, APP_ID).where(events.c.aggregate.in_(apps), events.c.number.in_(numbers))
            (rows,) = self._scan(statement, Scope(events, aggregates=apps), [file])
            found += (row for row in rows if (row.aggregate, row.attempt, row.number) in own)
        return found

    def _files(self, scope: Scope) -> Sequence[AnyRow]:
        if not self.exists:
            return []
        table, connection = archive_files.c, self._words.connection
        dataset = catalog.SAMPLES if scope.table is gauge_samples else catalog.CONTAINERS
        query = select(table.id, table.since, table.until).where(
            catalog.LISTED, table.dataset == dataset, table.held > 0
        )
        if self._clusters is not None:
            query = query.where(table.cluster.in_(self._clusters))
        if scope.since is not None:
            query = query.where(table.until >= scope.since)
        if scope.until is not None:
            query = query.where(table.since <= scope.until)
        if scope.aggregates is not None and dataset == catalog.CONTAINERS:
            apps = literal_rows(connection, ["id"], [[app] for app in scope.aggregates])
            query = query.where(
                table.id.in_(select(archived_apps.c.file).where(archived_apps.c.aggregate == apps.c.id))
            )
        return [file for file in connection.execute(query.order_by(table.id)) if scope.overlaps(file.since, file.until)]

    def _scan(self, statement: AnySelect, scope: Scope, files: Sequence[int]) -> Iterator[Iterator[AnyRow]]:
        """For each file, its rows."""
        if files:
            source = self._source
            from store.archive.scan import Scan

            yield from map(Scan(source, statement, scope, files).rows, range(len(files)))

    @cached_property
    def _location(self) -> str | None:
        return catalog.location(self._words.connection)

    @cached_property
    def _source(self) -> "Source":
        need_libraries()
        from store.archive.scan import Source

        return Source(self._words, self._location or "")


@dataclass(slots=True)
class _Head:
    """The next row of one source."""

    keys: Any
    descending: bool
    row: AnyRow
    rest: Iterator[AnyRow]

    def __lt__(self, other: "_Head") -> bool:
        return bool(self.keys > other.keys if self.descending else self.keys < other.keys)
