"""The apps or the containers under one row: the most telling ones, and how many were live over time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, Final, NamedTuple

from sqlalchemy import ColumnElement, Table, case, func, select

from store.archive.scope import Scope
from store.database import AnyRow, AnySelect
from store.queries import apps as app_query
from store.queries.containers import ended_badly
from store.reading.columns import Record
from store.reading.filters import END_OF_TIME
from store.reading.reader import Reader
from store.schema import apps, containers
from store.spans import Only, in_two, overlapping

_BINS: Final = 120


class Leaves(NamedTuple):
    rows: list[AnyRow]
    total: int
    density: Record | None
    """If some were left out: for each step of the window, how many were live, and how many ended badly."""


class Chooser:
    def __init__(self, reader: Reader, since: int, until: int, last_read: int) -> None:
        self._reader, self._since, self._until, self._last_read = reader, since, until, last_read
        self._step = -((since - until) // _BINS)  # This rounds up, so that the bins cover the whole window.
        self.bad_container = ended_badly(reader)

    def apps(self, conditions: Sequence[ColumnElement[bool]], most: int) -> Leaves:
        """Those that ended badly come first, and then the longest."""
        reader = self._reader
        bad = reader.one_of(apps.c.outcome + 0, ("failed", "killed", "unknown"))
        query = app_query.everything().where(*conditions, overlapping(apps, self._since, self._until))
        longest = func.coalesce(apps.c.live_until, END_OF_TIME) - apps.c.live_from
        rows = list(
            reader.connection.execute(
                query.order_by(case((bad, 0), else_=1), longest.desc(), apps.c.aggregate).limit(most + 1)
            )
        )
        if len(rows) <= most:
            return Leaves(rows, len(rows), None)
        return self._with_density(rows[:most], reader.connection.execute(self._binned(query, apps, bad)))

    def containers(
        self, conditions: Sequence[ColumnElement[bool]], most: int, app: int | None, only: Only | None
    ) -> Leaves:
        """Those that ended badly come first, and then the latest."""
        key, fine = list(containers.primary_key), case((self.bad_container, 0), else_=1)
        query = select(*key, containers.c.live_from, fine.label("fine")).where(*conditions)
        own = None if app is None else [app]
        found = self.container_rows(
            query.order_by(fine, containers.c.live_from.desc(), *key).limit(most + 1), own, only
        )
        rows = sorted(found, key=lambda row: (row.fine, -row.live_from, *row[:3]))
        if len(rows) <= most:
            return Leaves(rows, len(rows), None)
        return self._with_density(
            rows[:most], self.container_rows(self._binned(query, containers, self.bad_container), own, only)
        )

    def container_rows(
        self, query: AnySelect, of_apps: Sequence[int] | None, only: Only | None = None
    ) -> Iterator[AnyRow]:
        """The query's rows on the containers that overlap the window. The caller adds up the groups of its parts."""
        reader, since, until, row = self._reader, self._since, self._until, containers.c
        within = overlapping(containers, since, until)
        if of_apps is None:
            parts = in_two(containers, query.where(*reader.containers_in_cluster()), since, until, only)
        else:  # An app's containers are one stretch of the table, and need no index by time.
            end = func.coalesce(row.live_until, END_OF_TIME)
            within = (row.live_from + 0 < until) & ((end > since) | (row.live_from + 0 >= since))
            parts = [query.where(within)]
        old = query.where(within, *([only[0].in_(only[1])] if only else []))
        stored = chain.from_iterable(map(reader.connection.execute, parts))
        return chain(stored, reader.archive.rows(old, Scope(containers, since, until, of_apps)))

    def _binned(self, query: AnySelect, table: Table, bad: ColumnElement[bool]) -> AnySelect:
        def step_of(at: ColumnElement[int]) -> ColumnElement[Any]:
            passed = case((at < self._since, 0), (at >= self._until, _BINS * self._step), else_=at - self._since)
            return passed - passed % self._step

        start, end = table.c.live_from, func.coalesce(table.c.live_until, self._last_read)
        keys = (step_of(start).label("first"), step_of(end).label("last"), case((bad, 1), else_=0).label("bad"))
        return query.with_only_columns(*keys, func.count(), maintain_column_froms=True).group_by(*keys)

    def _with_density(self, rows: list[AnyRow], groups: Iterable[AnyRow]) -> Leaves:
        changes, bad_ends, total = Counter[int](), Counter[int](), 0
        for first, last, bad, count in groups:
            changes[first // self._step] += count
            changes[max(first, last) // self._step + 1] -= count
            bad_ends[last // self._step] += bad * count
            total += count
        times = [self._since + number * self._step for number in range(_BINS + 1)]
        live = list(accumulate(changes[each] for each in range(_BINS)))
        bad = [bad_ends[each] for each in range(_BINS)]
        return Leaves(rows, total, {"times": times, "live": live, "bad": bad})
