"""Move rows into the archive, and keep its files few and true.

A crash leaves a claim, which the next archiver retires, or a listed file whose rows it goes on to move. Each step
checks the catalog under the cluster's lock, so of two archivers the later takes over and the earlier stops.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, Final

import pyarrow as arrow
from sqlalchemy import delete, insert, select, update

from store import bulk, clusters, commits
from store.archive import ArchiveError, Overtaken, catalog, layout
from store.archive.datasets import DATASETS, Dataset
from store.archive.files import File
from store.archive.place import Place
from store.database import AnyRow, Connection, Database
from store.schema import archive_files, archived_apps
from yarnmodel.units import DAY_MS

_MOVED_AT_ONCE: Final = {catalog.CONTAINERS: 2_000, catalog.SAMPLES: 10_000}
_MOST_MERGED: Final = 250_000  # These rows are sorted in memory.
_MOST_IN_VAIN: Final = 3
_files: Final = archive_files.c


class Archiver:
    """It works for one cluster."""

    def __init__(self, database: Database, place: Place, cluster: clusters.Cluster, now: int) -> None:
        self._database, self._place, self._cluster, self._now = database, place, cluster, now
        self._mine = _files.cluster == cluster.id

    def archive(self, before: int) -> Iterator[tuple[str, int]]:
        """Move what had ended before this time. Yields the dataset and the number of rows of each batch."""
        yield from self.finish()
        for dataset in DATASETS.values():
            in_vain = 0
            for lot in dataset.lots(self._database, self._cluster.id, before):
                path = layout.new_path(dataset.name, self._cluster.name, lot.at)
                file = self._write(dataset.name, path, lot.long_lived, lot.tables)
                in_vain += 1
                for moved in self._move(file, dataset):
                    in_vain = 0 if moved else in_vain
                    yield dataset.name, moved
                if in_vain == _MOST_IN_VAIN:
                    raise ArchiveError("Some rows cannot be archived. Check the store with: yarnline verify")
        self._tidy(before)

    def finish(self) -> Iterator[tuple[str, int]]:
        """Go on where an earlier archiver stopped."""
        with self._database.reading() as connection:
            unfinished = catalog.listed(connection, self._mine, _files.moved < _files.rows)
        for file in unfinished:
            try:
                File(self._place, file).verify()
            except ArchiveError:
                if file.moved:
                    raise
                with self.locked() as (connection, _):  # The database still has all its rows.
                    connection.execute(
                        update(archive_files).filter_by(id=file.id, moved=0).values(retired_at=self._now)
                    )
                continue
            yield from ((file.dataset, moved) for moved in self._move(file, DATASETS[file.dataset]))

    def rewrite(self, files: Sequence[AnyRow], change: Callable[[Any], Any] = lambda table: table) -> None:
        """Replace finished files of one folder with one that has the rows which count, as `change` returns them."""
        first, old = files[0], _files.id.in_([file.id for file in files])
        held: defaultdict[int, catalog.Holding] = defaultdict(lambda: catalog.Holding(0, 0, 0, set()))
        with self._database.reading() as connection:
            for each in catalog.holdings(connection, archived_apps.c.file.in_(select(_files.id).where(old))):
                _, _, events, containers = held[each.aggregate]
                held[each.aggregate] = each._replace(
                    events=events + each.events, containers=containers | each.containers
                )
        holdings = catalog.holding_rows(held.values())

        def tables() -> Iterator[Any]:
            for file in files:
                with self._database.reading() as connection:
                    yield from map(change, File(self._place, file).tables(connection))

        def merged() -> Iterator[Any]:
            yield arrow.concat_tables(tables()).sort_by([(name, "ascending") for name in layout.ORDERS[first.dataset]])

        def take_their_place(connection: Connection, new: int) -> None:
            if [(file.id, file.held) for file in catalog.listed(connection, old)] != [(f.id, f.held) for f in files]:
                raise Overtaken
            connection.execute(delete(archived_apps).where(archived_apps.c.file.in_([file.id for file in files])))
            bulk.insert(connection, archived_apps, [row | {"file": new} for row in holdings])
            connection.execute(update(archive_files).where(old).values(retired_at=self._now))
            catalog.change(connection, new, moved=_files.rows, held=_files.rows)

        path = layout.beside(first.path)
        self._write(first.dataset, path, first.long_lived, merged() if files[1:] else tables(), take_their_place)
        for file in files:
            self._place.hide(file.path)

    def retire_claims(self, connection: Connection) -> None:
        """Whoever is writing one of these files will not be able to list it."""
        claims = (self._mine, _files.sha256.is_(None), _files.retired_at.is_(None))
        connection.execute(update(archive_files).where(*claims).values(retired_at=self._now))

    @contextmanager
    def locked(self) -> Iterator[tuple[Connection, set[int]]]:
        """A transaction that holds the cluster's slots. Writers reload the aggregates that are added to the set."""
        with self._database.writing() as connection:
            versions = commits.Versions(0, 1, clusters.lock(connection, self._cluster.id, [0], 1)[0])
            yield connection, (touched := set[int]())
            commits.add(connection, self._cluster.id, versions, commits.Touched(figures=touched))

    def _write(
        self,
        dataset: str,
        path: str,
        long_lived: bool,
        tables: Iterable[Any],
        on_listing: Callable[[Connection, int], None] = lambda *_: None,
    ) -> AnyRow:
        """`tables` must not have been read yet: while the claim stands, nobody else moves their rows."""
        claim = {"cluster": self._cluster.id, "dataset": dataset, "path": path, "long_lived": long_lived}
        with self.locked() as (connection, _):
            if catalog.listed(connection, self._mine, _files.moved < _files.rows):
                raise Overtaken
            self.retire_claims(connection)
            number = connection.execute(insert(archive_files).values(claim).returning(_files.id)).scalar_one()
        draft = layout.Draft(dataset)
        for table in tables:
            draft.add(table)
        content, entry = draft.finish()
        self._place.put(path, content)
        with self._place.failing(f"read {path} back from"), self._place.open(path) as written:
            if written.read() != content:  # It is about to be the only copy.
                raise OSError("it is not what was written")
        try:
            with self.locked() as (connection, _):
                if catalog.location(connection) != self._place.location:
                    raise Overtaken
                listing = update(archive_files).where(_files.id == number, _files.retired_at.is_(None))
                if not (
                    file := connection.execute(
                        listing.values(**entry, moved=0, held=0).returning(archive_files)
                    ).first()
                ):
                    raise Overtaken
                on_listing(connection, number)
        except Overtaken:
            self._place.delete(path)
            raise
        return file

    def _move(self, entry: AnyRow, dataset: Dataset) -> Iterator[int]:
        file, moved, start, size = File(self._place, entry), entry.moved, 0, _MOVED_AT_ONCE[dataset.name]
        for index, group in enumerate(file.row_groups):
            keys = dataset.keys(file, index) if moved < start + group.rows else []
            while batch := keys[moved - start : moved - start + size]:
                with self.locked() as (connection, touched):
                    began = time.monotonic()
                    if not (now := catalog.listed(connection, _files.id == entry.id, _files.moved == moved)):
                        raise Overtaken
                    catalog.change(connection, entry.id, moved=(moved := moved + len(batch)))
                    count = dataset.remove(connection, now[0], batch)
                    touched.update(key[0] for key in batch if dataset.name == catalog.CONTAINERS)
                took = time.monotonic() - began
                yield count
                if moved < entry.rows:
                    time.sleep(took / 2)  # A waiting recorder gets its turn.
            start += group.rows

    def _tidy(self, before: int) -> None:
        """Rewrite the files that have rows which no longer count, and merge the small ones of each day that is over."""
        with self._database.reading() as connection:
            wanting = (_files.held < _files.rows) | (_files.rows < _MOST_MERGED)
            found = catalog.listed(connection, self._mine, _files.moved == _files.rows, wanting, _files.held > 0)

        def shelf(file: AnyRow) -> tuple[str, bool]:
            return layout.folder_of(file.path), file.long_lived

        for (folder, _), files in groupby(sorted(found, key=shelf), shelf):
            over, sets = layout.day_of(folder) + DAY_MS <= before, list[list[AnyRow]]()
            for file in files:
                if not (over and sets and sum(each.held for each in (*sets[-1], file)) <= _MOST_MERGED):
                    sets.append([])
                sets[-1].append(file)
            for each in sets:
                if each[1:] or each[0].held < each[0].rows:
                    self.rewrite(each)
