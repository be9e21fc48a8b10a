"""Check the archive's files, remove secrets from them, and delete those that were retired."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
import pyarrow as arrow
from pyarrow import compute
from sqlalchemy import and_, delete, func, select, update

from store import clusters
from store.archive import ArchiveError, Overtaken, catalog, layout, ownership
from store.archive.archiver import Archiver
from store.archive.files import File
from store.archive.place import Place
from store.database import Connection, Database
from store.schema import aggregates, archive_files, archived_apps

_files = archive_files.c


def faults(connection: Connection, location: str) -> Iterator[str]:
    place = Place(location)
    for file in catalog.listed(connection, (_files.held > 0) | (_files.moved < _files.rows)):
        try:
            File(place, file).verify()
        except ArchiveError as error:
            yield str(error)
        held = sum(len(each.containers) for each in catalog.holdings(connection, archived_apps.c.file == file.id))
        if file.dataset == catalog.CONTAINERS and held != file.held:
            yield f"the store has lost track of {file.held - held:,} containers in {file.path}"
    listed = select(func.coalesce(func.sum(archived_apps.c.events), 0)).where(
        archived_apps.c.aggregate == aggregates.c.id, archived_apps.c.file == _files.id, catalog.LISTED
    )
    wrong = select(aggregates.c.name).where(aggregates.c.archived_events != listed.scalar_subquery())
    yield from (f"{name} has archived events that no file is listed for" for name in connection.scalars(wrong))


def sweep(database: Database, now: int, retired_before: int) -> None:
    """Hide the files that hold nothing any more, and delete those that were retired before this time."""
    with database.reading() as connection:
        empty = (catalog.LISTED, _files.held == 0, _files.moved == _files.rows)
        if not connection.scalar(select(_files.id).where(_files.retired_at.is_not(None) | and_(*empty)).limit(1)):
            return
    place = ownership.own(database)
    with database.writing() as connection:
        connection.execute(update(archive_files).where(*empty).values(retired_at=now))
        retired = connection.execute(
            select(*_files["id", "path", "retired_at"]).where(_files.retired_at.is_not(None))
        ).all()
    for file in retired:
        if file.retired_at >= retired_before:
            place.hide(file.path)
            continue
        place.delete(file.path)
        with database.writing() as connection:
            connection.execute(delete(archive_files).filter_by(id=file.id))


def scrub(database: Database, clean: Callable[[Any], Any], dry_run: bool, now: int) -> Iterator[tuple[int, int]]:
    """`clean` takes an event's fields. Yields each file's number of events, and how many of them held a secret."""
    try:
        yield from _scrub(database, clean, dry_run, now)
    except Overtaken:
        raise ArchiveError("An archiver has interrupted this, and secrets may remain. Run scrub again.") from None


def _scrub(database: Database, clean: Callable[[Any], Any], dry_run: bool, now: int) -> Iterator[tuple[int, int]]:
    with database.reading() as connection:
        every, location = clusters.every(connection), catalog.location(connection) or ""
    place = Place(location) if dry_run else ownership.own(database)
    for cluster in every:
        archiver = Archiver(database, place, cluster, now)
        if not dry_run:
            with archiver.locked() as (connection, _):  # A file that is being written may have the old text.
                archiver.retire_claims(connection)
            for _ in archiver.finish():
                pass
        with database.reading() as connection:
            files = catalog.listed(
                connection, _files.cluster == cluster.id, _files.dataset == catalog.CONTAINERS, _files.held > 0
            )
        for entry in files:
            file, cleaned, events, changed = File(place, entry), dict[str, str](), 0, 0
            for index in range(len(file.row_groups)):
                fields = _fields(file.read(index, [f"{layout.IN_EVENTS}fields"]))
                for text, count in zip(*(each.to_pylist() for each in fields.value_counts().flatten()), strict=True):
                    if (after := clean(before := msgspec.json.decode(text))) != before:
                        cleaned[text], changed = msgspec.json.encode(after).decode(), changed + count
                events += len(fields)
            if cleaned and not dry_run:
                archiver.rewrite([entry], partial(_scrubbed, cleaned, clean))
            yield events, changed
    if not dry_run:
        sweep(database, now, retired_before=2**62)


def _fields(table: Any) -> Any:
    return compute.struct_field(table["events"].combine_chunks().flatten(), "fields")


def _scrubbed(cleaned: dict[str, str], clean: Callable[[Any], Any], table: Any) -> Any:
    rows = table.to_pylist()
    for row in rows:
        row["diagnostics"] = clean({"diagnostics": row["diagnostics"]})["diagnostics"]
        for event in row["events"]:
            event["fields"] = cleaned.get(event["fields"], event["fields"])
    return arrow.Table.from_pylist(rows, table.schema)
