"""Remove secrets from what is already stored. This is the only code that changes an event, and it changes only text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Final

import msgspec
from sqlalchemy import Connection, Table, bindparam, delete, select, tuple_, update

from store import clusters, schema, views
from store.archive import catalog, need_libraries
from store.database import AnyRow, AnySelect, Database
from store.words import Words

Clean = Callable[[str], str]

_BATCH: Final = 20_000
_FREE_TEXT: Final = frozenset(
    {
        *("name", "tags", "diagnostics", "cause_line", "stdout", "stderr", "waiting_note", "tracking_url", "log_url"),
        *("health_report", "evidence", "summary", "description", "error", "other_logs", "signature", "job"),
    }
)
# The rows of `topology` repeat the fields of events, and so come out the same. Those of `apps` are made again.
_COLUMNS: Final = {
    schema.events: ("fields",),
    schema.topology: ("fields",),
    schema.readings: ("diagnostics",),
    schema.alerts: ("finding",),
    schema.outbox: ("payload",),
    schema.sources: ("standing",),
    schema.audit: ("detail", "result"),
    schema.silences: ("reason",),
    schema.gaps: ("reason",),
    schema.dead_letters: ("reason",),
}


def scrub(database: Database, clean: Clean, dry_run: bool, now: int) -> Iterator[tuple[int, int]]:
    """Yields how many rows each batch had, and how many of them held a secret. Recorders wait for one at a time."""
    yield from _scrub_tables(database, _COLUMNS, clean, dry_run)
    with database.reading() as connection:
        if not catalog.location(connection):
            return
    need_libraries()
    from store.archive import care

    def in_files() -> Iterator[tuple[int, int]]:
        return care.scrub(database, lambda fields: _within(fields, clean), dry_run, now)

    yield from in_files()
    # Late evidence and an archiver can meanwhile have carried an event from one place to the other.
    while not dry_run and (
        more := sum(each for _, each in chain(_scrub_tables(database, [schema.events], clean, False), in_files()))
    ):
        yield 0, more


def _scrub_tables(
    database: Database, tables: Iterable[Table], clean: Clean, dry_run: bool
) -> Iterator[tuple[int, int]]:
    for table in tables:
        names = _COLUMNS[table]
        key, after = list(table.primary_key), None
        while True:
            query = select(*key, *(table.c[name] for name in names)).order_by(*key).limit(_BATCH)
            query = query.where(tuple_(*key) > after) if after else query
            with database.reading() as connection:
                rows = connection.execute(query).all()
                changed = len(_cleaned(Words(connection), table, rows, clean))
            if changed and not dry_run:
                with database.writing() as connection:  # The rows are read again, since a recorder may have moved on.
                    _rewrite(connection, table, query, clean)
            yield len(rows), changed
            if len(rows) < _BATCH:
                break
            after = tuple(rows[-1][: len(key)])


def _rewrite(connection: Connection, table: Table, query: AnySelect, clean: Clean) -> None:
    for cluster in clusters.every(connection):  # This also makes each recorder drop what it has cached.
        clusters.lock(connection, cluster.id, [0], 1)
    if rows := _cleaned(Words(connection), table, connection.execute(query).all(), clean):
        by_key = (column == bindparam(f"which_{column.name}") for column in table.primary_key)
        connection.execute(update(table).where(*by_key), rows)
        views.fold_apps(Words(connection), {row["which_aggregate"] for row in rows if table is schema.events})
        if table is schema.events:  # The summaries repeat jobs and tags, and are made again.
            connection.execute(delete(schema.app_summaries))


def _cleaned(words: Words, table: Table, rows: Sequence[AnyRow], clean: Clean) -> list[dict[str, Any]]:
    """The parameters that update each row which has a secret."""
    names, found = _COLUMNS[table], []
    for row in rows:
        before = list(row[-len(names) :])
        after = [value and _value(words, name, value, clean) for name, value in zip(names, before, strict=True)]
        if after != before:
            key = {f"which_{column.name}": part for column, part in zip(table.primary_key, row, strict=False)}
            found.append(key | dict(zip(names, after, strict=True)))
    return found


def _value(words: Words, column: str, stored: Any, clean: Clean) -> Any:
    def through(decode: Callable[[Any], Any], encode: Callable[[Any], Any], packed: Any) -> Any:
        after = _within(before := decode(packed), clean)
        return packed if after == before else encode(after)

    match column:
        case "fields":
            return through(words.unpack, words.pack, stored)
        case "finding":
            return through(msgspec.json.decode, msgspec.json.encode, stored)
        case "standing":
            return through(msgspec.msgpack.decode, msgspec.msgpack.encode, stored)
        case "payload":  # A message for Kafka has its event, as JSON, in second place. Those for the alerter have none.
            messages = msgspec.msgpack.decode(stored)
            for message in (each for each in messages if isinstance(each[1], bytes)):
                message[1] = through(msgspec.json.decode, msgspec.json.encode, message[1])
            return msgspec.msgpack.encode(messages)
    return clean(stored)


def _within(value: Any, clean: Clean, free_text: bool = False) -> Any:
    if isinstance(value, dict):
        return {name: _within(each, clean, name in _FREE_TEXT or free_text) for name, each in value.items()}
    if isinstance(value, list):
        return [_within(each, clean, free_text) for each in value]
    return clean(value) if free_text and isinstance(value, str) else value
