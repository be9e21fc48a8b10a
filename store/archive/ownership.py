"""Tie an archive to its one store. A copy of the store may read the files, and must never change them."""

from typing import Final

import msgspec
from sqlalchemy import delete, insert, text

from store import positions
from store.archive import ArchiveError, catalog
from store.archive.place import Place
from store.database import Connection, Database, take_turns
from store.schema import archive, archive_files

_MARKER: Final = "_yarnline.json"


class _Owner(msgspec.Struct):
    store: str
    """The name that the store drew when it was made, which its copies share."""
    database: str
    """Its file, or its database's name."""
    instance: str
    """The file's inode, or the server's identifier. They tell it from a copy with the same name on another machine."""


def check(database: Database, location: str | None, moved: bool = False) -> tuple[Place, bool]:
    """The place that this store may write to, and whether it is marked as this store's already.

    That is `location`, or else the one that it remembers. With `moved`, the store or the archive has a new address.
    """
    with database.reading() as connection:
        known, files = catalog.location(connection), catalog.listed(connection, archive_files.c.held > 0)
        mine = _owner(database, connection)
    if (location := location or known) is None:
        raise ArchiveError("The store has no archive yet. Say where it goes, with --to or under [archive].")
    place = Place(location)
    if files and location != known and not moved:
        raise ArchiveError(
            f"The store's archive is in {known}, not in {location}. To move it, copy all its files there, and run: "
            "yarnline archive --moved --to NEW_PLACE"
        )
    found = _read(place)
    if found and found.store != mine.store:
        raise ArchiveError(f"{location} is the archive of another store, {found.database}. Give each its own folder.")
    if found and found != mine and not moved:
        raise ArchiveError(
            f"The archive {location} belongs to {found.database}, of which this store is a copy, and was left as it "
            "is. If this store has taken that one's place, run: yarnline archive --moved"
        )
    if moved or not found:  # An empty folder can be a volume that is not mounted.
        for file in (file for file in files if not place.has(file.path, file.bytes)):
            raise ArchiveError(f"{location} lacks the archive's file {file.path}. Mount it, or copy all files there.")
    return place, found == mine and location == known


def own(database: Database, location: str | None = None, moved: bool = False) -> Place:
    """Check the place, mark it as this store's, and remember it."""
    place, marked = check(database, location, moved)
    if not marked:
        with database.reading() as connection:
            mine = _owner(database, connection)
        place.put(_MARKER, msgspec.json.encode(mine))
        with database.writing() as connection:
            take_turns(connection)
            connection.execute(delete(archive))
            connection.execute(insert(archive).values(location=place.location))
    return place


def adopt(database: Database, location: str | None) -> tuple[str, int]:
    """Take over after a move or a restore. Returns the place, and how many of its files the store does not list."""
    place = own(database, location, moved=True)
    with database.reading() as connection:
        paths = [file.path for file in catalog.listed(connection, archive_files.c.held > 0)]
    return place.location, place.keep_only(paths)


def _owner(database: Database, connection: Connection) -> _Owner:
    if database.path:
        name, instance = str(database.path.resolve()), database.path.stat().st_ino
    else:
        name, instance = connection.execute(
            text("SELECT current_database(), system_identifier FROM pg_control_system()")
        ).one()
    return _Owner(positions.store_name(connection), name, str(instance))


def _read(place: Place) -> _Owner | None:
    if place.size(_MARKER) is None:
        return None
    with place.failing("read"), place.open(_MARKER) as file:
        try:
            return msgspec.json.decode(file.read(), type=_Owner)
        except msgspec.DecodeError:
            raise ArchiveError(f"{_MARKER} in {place.location} is damaged. Delete it, and try again.") from None
