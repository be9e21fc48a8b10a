"""Read one listed file. Whatever is read of it is checked: its size, its footer and each page."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

import pyarrow as arrow
from pyarrow import parquet

from store.archive import ArchiveError, catalog, layout
from store.archive.place import Place
from store.database import AnyRow, Connection
from store.schema import archived_apps

_REPEATED_TEXT: Final = ("app_id", "node", "address", "state", "ending", "label")


class File:
    def __init__(self, place: Place, entry: AnyRow, dictionaries: bool = False) -> None:
        """With `dictionaries`, repeated text is read as Arrow's dictionaries, which is quicker."""
        self._place, self.entry, self.row_groups = place, entry, catalog.row_groups(entry)
        self._dictionaries = dictionaries
        self._opened: tuple[Any, Any] | None = None

    def close(self) -> None:
        """It is opened again when it is next read. A merge can be in the middle of thousands of files."""
        self._opened = None

    def _open(self) -> tuple[Any, Any]:
        if self._opened is None:
            entry, names = self.entry, layout.SCHEMAS[self.entry.dataset].names
            repeated = [name for name in _REPEATED_TEXT if name in names]
            if "events" in names:
                repeated += (layout.IN_EVENTS + name for name in ("source", "state", "state_before"))
            source = self._place.open(entry.path)
            if (size := source.size()) != entry.bytes:
                raise arrow.ArrowInvalid(f"it has {size:,} bytes and not {entry.bytes:,}")
            length = min(layout.footer_length(source.read_at(8, size - 8)), size)
            if zlib.crc32(footer := source.read_at(length, size - length)) != entry.footer_crc:
                raise arrow.ArrowInvalid("its footer has changed")
            self._opened = (
                source,
                parquet.ParquetFile(
                    source,
                    metadata=parquet.read_metadata(arrow.BufferReader(footer)),
                    read_dictionary=repeated if self._dictionaries else None,
                    page_checksum_verification=True,
                ),
            )
        return self._opened

    def read(self, index: int, columns: Sequence[str] | None = None) -> Any:
        """One row group, with the rows that do not count too."""
        with self._checked():
            table = self._open()[1].read_row_group(index, columns, use_threads=len(columns or ()) > 4)
            if len(table) != self.row_groups[index].rows:
                raise arrow.ArrowInvalid("rows are missing from it")
        return table

    def counting(self, connection: Connection, index: int) -> Any:
        """The places of a row group's rows that count, or None if all do."""
        entry, group = self.entry, self.row_groups[index]
        if entry.held == entry.rows:
            return None
        if entry.dataset == catalog.SAMPLES:
            before = sum(each.rows for each in self.row_groups[:index])
            return arrow.array(range(min(entry.moved - before, group.rows)), arrow.int32())
        apps = archived_apps.c.aggregate.between(group.first_aggregate, group.last_aggregate)
        found = catalog.holdings(connection, archived_apps.c.file == entry.id, apps)
        if not (held := {(each.aggregate, *own) for each in found for own in each.containers}):
            return arrow.array([], arrow.int32())
        keys = zip(*self.read(index, layout.ORDERS[entry.dataset]).to_pydict().values(), strict=True)
        return arrow.array([place for place, key in enumerate(keys) if key in held], arrow.int32())

    def tables(self, connection: Connection) -> Iterator[Any]:
        """All rows that count."""
        for index in range(len(self.row_groups)):
            table, places = self.read(index), self.counting(connection, index)
            yield (table if places is None else table.take(places)).cast(layout.SCHEMAS[self.entry.dataset])

    def verify(self) -> None:
        with self._checked():
            if hashlib.sha256(self._open()[0].read_at(self.entry.bytes, 0)).hexdigest() != self.entry.sha256:
                raise arrow.ArrowInvalid("its checksum has changed")

    @contextmanager
    def _checked(self) -> Iterator[None]:
        name = f"The archive's file {self.entry.path} in {self._place.location}"
        try:
            yield
        except FileNotFoundError:
            raise ArchiveError(
                f"{name} is missing. Mount the archive, or restore the file from a backup. If the archive has moved: "
                "yarnline archive --moved --to NEW_PLACE"
            ) from None
        except (OSError, arrow.ArrowException) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise ArchiveError(
                f"{name} cannot be read: {cause}. Check its rights, or restore it from a backup."
            ) from error
