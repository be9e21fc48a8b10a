"""Check the views against the events, and make them again."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Final

from sqlalchemy import Connection, Table, and_, delete, func, or_, select

from store import bulk, clusters, journal, schema, views
from store.archive import catalog, need_libraries
from store.database import Database, literal_rows
from store.schema import aggregates, events
from store.words import Words
from yarnmodel.errors import Problem, UsageError
from yarnmodel.events import History

_BATCH: Final = 2_000


@dataclass
class Verification:
    events: int = 0
    entities: int = 0
    damage: list[str] = field(default_factory=list)
    """Faults in the events or the file, which `rebuild` cannot mend."""
    stale: list[str] = field(default_factory=list)
    """Faults in the views."""
    files: int = 0
    archive: list[str] = field(default_factory=list)
    """Faults in the archive's files."""


def verify(database: Database) -> Verification:
    result = Verification()
    with database.reading() as connection:
        if database.path:
            found = connection.exec_driver_sql("PRAGMA integrity_check(10)").scalars()
            result.damage += (f"the file is damaged: {line}" for line in found if line != "ok")
            if result.damage:
                return result
        result.events = connection.execute(select(func.count()).select_from(events)).scalar_one()
        result.damage += _misnumbered(connection)
        if location := catalog.location(connection):
            need_libraries()
            from store.archive import care

            result.archive += care.faults(connection, location)
            result.files = len(catalog.listed(connection, schema.archive_files.c.held > 0))
        words = Words(connection)
        expected: Counter[Table] = Counter()
        for table, batch in _view_rows(words):
            expected[table] += len(batch)
            result.stale += _differences(words, table, batch)
            result.damage += (f"{history.entity.id} repeats a state" for history, _ in batch if _repeats(history))
        for table in views.TABLES:
            rows = connection.execute(select(func.count()).select_from(table)).scalar_one()
            if rows > expected[table]:
                result.stale.append(f"{table.name} has {rows - expected[table]} rows that no event accounts for")
        result.entities = expected.total()
    return result


def rebuild(database: Database) -> int:
    """One transaction: queries see the old views until it ends, and recorders wait. Returns the rows made."""
    made = 0
    with database.writing() as connection:
        for cluster in clusters.every(connection):
            clusters.lock(connection, cluster.id, [0], 1)
        for table in (*views.TABLES, schema.app_summaries):
            connection.execute(delete(table))
        words = Words(connection)
        for table, batch in _view_rows(words):
            bulk.insert(connection, table, words.encode(table, [row for _, row in batch]))
            made += len(batch)
    return made


def fold_all_apps(connection: Connection) -> None:
    """Make the view of apps again, in a store that nobody else is using."""
    words, after = Words(connection), 0
    query = select(schema.apps.c.aggregate).order_by(schema.apps.c.aggregate).limit(_BATCH)
    while numbers := connection.scalars(query.where(schema.apps.c.aggregate > after)).all():
        views.fold_apps(words, numbers)
        after = numbers[-1]


def backup(database: Database, file: Path) -> None:
    """One consistent copy, taken while recorders write. It has its name only once it is whole."""
    if not database.path:
        raise UsageError(
            f"This copies SQLite stores. For PostgreSQL, use: pg_dump --format=custom --file=FILE {database.name}"
        )
    if file.exists():
        raise Problem(f"{file} exists, and was left as it is. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".yarnline-") as folder:
            copy = Path(folder, "copy")
            copy.touch(0o600)
            database.copy_into(copy)
            with copy.open("rb") as written:
                os.fsync(written.fileno())
            copy.rename(file)
    except OSError as error:
        raise Problem(f"Cannot write {file}: {error.strerror}. Choose another place.") from error


def _view_rows(words: Words) -> Iterator[tuple[Table, list[tuple[History, dict[str, Any]]]]]:
    query = journal.with_aggregates().order_by(*events.primary_key).execution_options(yield_per=_BATCH)
    histories = journal.folded(words, words.connection.execute(query))
    while chunk := list(islice(histories, _BATCH)):
        batches = defaultdict(list)
        for key, history in chunk:
            table, row = views.row_of(key, history)
            batches[table].append((history, row))
        yield from batches.items()


def _differences(words: Words, table: Table, batch: list[tuple[History, dict[str, Any]]]) -> Iterator[str]:
    names = [column.name for column in table.primary_key]
    keys = [tuple(row[name] for name in names) for _, row in batch]
    wanted = literal_rows(words.connection, names, keys)
    query = select(table).join(wanted, and_(*(table.c[name] == wanted.c[name] for name in names)))
    stored = {
        tuple(row[name] for name in names): row for row in words.decode(table, words.connection.execute(query).all())
    }
    for key, (history, row) in zip(keys, batch, strict=True):
        if key not in stored:
            yield f"{history.entity.id} is missing from {table.name}"
        elif wrong := [name for name, value in stored[key].items() if row[name] != value]:
            yield f"{history.entity.id} differs from its events in {', '.join(wrong)}"


def _misnumbered(connection: Connection) -> Iterator[str]:
    """Each aggregate's events are numbered from 1 to its last, so one that is lost or doubled shows."""
    held, distinct, highest = func.count(events.c.seq), func.count(events.c.seq.distinct()), func.max(events.c.seq)
    query = (
        select(aggregates.c.name, aggregates.c.last_seq, held)
        .outerjoin(events, events.c.aggregate == aggregates.c.id)
        .group_by(aggregates.c.id)
        .having(
            or_(
                held + aggregates.c.pruned_events + aggregates.c.archived_events != aggregates.c.last_seq,
                distinct != held,
                highest > aggregates.c.last_seq,
            )
        )
    )
    for name, last_seq, count in connection.execute(query):
        yield f"{name} should have the events 1 to {last_seq}, and has {count}"
    unread = select(aggregates.c.name).join(schema.apps, schema.apps.c.aggregate == aggregates.c.id)
    for name in connection.scalars(unread.where(aggregates.c.id.not_in(select(schema.readings.c.aggregate)))):
        yield f"{name} has lost its usage"


def _repeats(history: History) -> bool:
    states = [event.state for event in history.events if event.state is not None]
    return any(one == other for one, other in pairwise(states))
