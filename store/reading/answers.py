"""A query's answer, and paging through it. A cursor is the keys of the last row of a page."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Final, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Table, Text, and_, false, literal, or_

from store.archive.scope import Scope
from store.database import AnyRow, AnySelect
from store.reading.columns import Record
from store.reading.filters import Filters
from store.reading.reader import Reader
from store.spans import Only, in_two, overlapping
from yarnmodel.errors import FilterError

Cursor = list[int | float | str]

Records = Callable[[list[AnyRow]], Iterable[Record | None]]
_BATCH: Final = 1_024  # A page of 1,000 and the row after it are one batch.


@dataclass(frozen=True)
class Answer:
    rows: Callable[[int | None], Iterator[Record]]
    """All of them or, given a limit, the newest."""
    page: Callable[[Cursor | None, int], tuple[list[Record], Cursor | None]]
    """Gives that many rows after the cursor, and the next cursor if there may be more rows."""
    newest_last: bool
    total: int | None = None
    """How many rows there are, if that is known without reading them all."""


class By(NamedTuple):
    """One key of an order. It is never null, and the keys together are unique."""

    column: ColumnElement[Any]
    descending: bool = False


Part = tuple[AnySelect, Sequence[By]]


class Archived(NamedTuple):
    """The same question, put to the archive. Its keys all ascend or all descend."""

    query: AnySelect
    order: Sequence[By]
    scope: Scope
    by_time: bool = True
    """Whether the first key is a time."""


def listed(
    records: Iterable[Record],
    key: Callable[[Record], Cursor],
    rank: Callable[[Record], Cursor] = lambda _: [],
    newest_last: bool = False,
) -> Answer:
    """Rows that were worked out in Python, in the order of their `rank` and then of their `key`, which is unique.

    A rank, such as an amount, can change between two pages. So a page goes on after the row with the cursor's key.
    """
    ordered = sorted((([*rank(record), *key(record)], record) for record in records), key=lambda pair: pair[0])
    found = [record for _, record in ordered]

    def rows(limit: int | None) -> Iterator[Record]:
        return iter(found[-limit:] if limit and newest_last else found[:limit])

    def page(after: Cursor | None, size: int) -> tuple[list[Record], Cursor | None]:
        start = 0
        if after and found:
            _check(after, map(type, ordered[0][0]))
            ranks = len(rank(found[0]))
            same = (place + 1 for place, (keys, _) in enumerate(ordered) if keys[ranks:] == after[ranks:])
            start = next(same, None) or sum(keys <= after for keys, _ in ordered)
        end = start + size
        return found[start:end], ordered[end - 1][0] if end < len(found) else None

    return Answer(rows, page, newest_last, len(found))


def tree_order(path: str | None) -> str:
    """A key that puts each queue just before its children."""
    return (path or "").replace(".", "\x01")


def selected(
    reader: Reader,
    query: AnySelect,
    order: Sequence[By],
    records: Records,
    sifts: bool = False,
    newest_last: bool = False,
    archived: Archived | None = None,
) -> Answer:
    """Stream a query through `records`, a batch at a time. If it `sifts`, it gives None for a row to leave out."""
    return _streamed(reader, [(query, order)], records, sifts, newest_last, archived=archived)


def newest_first(
    reader: Reader,
    table: Table,
    query: AnySelect,
    filters: Filters,
    records: Records,
    few: bool = False,
    only: Only | None = None,
    archived: tuple[AnySelect, Scope] | None = None,
) -> Answer:
    """The same for the apps or containers that overlap the filters' window. At an instant, `records` sifts.

    Those that started within the window come off an index. Only the few that started before it must be sorted.
    If another index finds `few` rows, all are sorted, so that the planner does not seek them in the whole history.
    """
    start, key = table.c.live_from, [By(column, descending=True) for column in table.primary_key]
    parts = [
        (part, [By(start + 0 if few or earlier else start, descending=True), *key])
        for earlier, part in enumerate(in_two(table, query, *filters.window, only))
    ]
    old = archived and Archived(
        archived[0].where(overlapping(table, *filters.window)), [By(start, descending=True), *key], archived[1]
    )
    return _streamed(reader, parts, records, sifts=filters.at is not None, newest_last=False, archived=old)


def interleaved(reader: Reader, parts: Sequence[Part], records: Records) -> Answer:
    """The same for several queries whose keys are numbers, oldest first. PostgreSQL would sort the whole of a union."""
    return _streamed(reader, parts, records, sifts=True, newest_last=True, merge=True)


def _streamed(
    reader: Reader,
    parts: Sequence[Part],
    records: Records,
    sifts: bool,
    newest_last: bool,
    merge: bool = False,
    archived: Archived | None = None,
) -> Answer:
    """The parts have keys of the same types. They follow each other, unless told to `merge`."""

    def keys(row: AnyRow) -> Cursor:
        return list(row[-len(parts[0][1]) :])

    def stream(after: Cursor | None, limit: int | None, backwards: bool = False) -> Iterator[tuple[AnyRow, Record]]:
        size = min(_BATCH, max(limit or _BATCH, 100))

        def ordered(query: AnySelect, order: Sequence[By]) -> AnySelect:
            chosen = query.add_columns(*(by.column.label(f"by_{index}") for index, by in enumerate(order)))
            chosen = chosen.where(_beyond(order, after)) if after else chosen
            chosen = chosen.order_by(*(by.column.desc() if by.descending != backwards else by.column for by in order))
            return chosen.limit(None if sifts else limit)

        def read(part: Part) -> Iterator[AnyRow]:
            for batch in reader.connection.execute(ordered(*part).execution_options(yield_per=size)).partitions():
                yield from batch

        each = list(map(read, parts))
        found: Iterator[AnyRow] = heapq.merge(*each, key=keys, reverse=backwards) if merge else chain(*each)
        if archived:
            query, order, scope, by_time = archived
            statement, descending = ordered(query, order), order[0].descending != backwards
            if after and by_time:  # Earlier pages had the files on the other side of the cursor.
                scope = scope._replace(**{"until" if descending else "since": after[0]})  # type: ignore[arg-type]
            found = reader.archive.merged(found, statement, scope, keys, descending, by_time)
        found = islice(found, None if sifts else limit)
        batches = iter(lambda: list(islice(found, size)), [])
        pairs = (pair for batch in batches for pair in zip(batch, records(batch), strict=True))
        return islice(((row, record) for row, record in pairs if record is not None), limit)

    def rows(limit: int | None) -> Iterator[Record]:
        found = (record for _, record in stream(None, limit, backwards=bool(limit and newest_last)))
        return reversed(list(found)) if limit and newest_last else found

    def page(after: Cursor | None, size: int) -> tuple[list[Record], Cursor | None]:
        found = list(stream(after, size + 1))
        cursor = keys(found[size - 1][0]) if len(found) > size else None
        return [record for _, record in found[:size]], cursor

    return Answer(rows, page, newest_last)


def _beyond(order: Sequence[By], after: Cursor) -> ColumnElement[bool]:
    _check(after, (by.column.type.python_type for by in order))
    beyond: ColumnElement[bool] = false()
    for (column, descending), part in reversed(list(zip(order, after, strict=True))):
        value = literal(part, BigInteger if isinstance(part, int) else Text)
        # The first key is tested as a range, so that an index can serve it.
        beyond = (
            and_(column <= value, or_(column < value, beyond))
            if descending
            else and_(column >= value, or_(column > value, beyond))
        )
    return beyond


def _check(cursor: Cursor, types: Iterable[type]) -> None:
    unstorable = (abs(part) >= 2**63 if not isinstance(part, str) else "\0" in part for part in cursor)
    if list(map(type, cursor)) != list(types) or any(unstorable):
        raise FilterError("cursor", "it is not of this list. Follow the Link header, and keep the other parameters")
