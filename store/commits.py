"""What recent commits touched, so that a writer which shares its slots reloads only that.

Each commit raises the version of every slot that it locks. If the log lacks any version that a writer has missed, that
writer reloads everything. So a commit that is not logged costs time, and never a wrong result.
"""

from collections.abc import Iterable
from typing import Final, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import delete, insert, select

from store.database import Connection
from store.journal import Key
from store.schema import commits
from yarnmodel.ids import SLOTS

KEPT: Final = 500


class Versions(NamedTuple):
    """The versions of a partition's slots."""

    partition: int
    partitions: int
    numbers: list[int]

    def by_slot(self) -> Iterable[tuple[int, int]]:
        return zip(range(self.partition, SLOTS, self.partitions), self.numbers, strict=True)


class Touched(Struct, array_like=True):
    live: set[Key] = set()
    ended: set[Key] = set()
    """These entities have ended, or have been pruned."""
    figures: set[int] = set()
    """These aggregates have a new reading or sample, or newly archived containers."""
    sources: set[str] = set()
    suspicions: bool = False


def add(connection: Connection, cluster: int, versions: Versions, touched: Touched) -> None:
    whose = {"cluster": cluster, "partition": versions.partition, "partitions": versions.partitions}
    packed = {"versions": msgspec.msgpack.encode(versions.numbers), "touched": msgspec.msgpack.encode(touched)}
    added = connection.execute(insert(commits).returning(commits.c.id), whose | packed).scalar_one()
    # Only rows that our lock covers are removed, or on PostgreSQL two writers could wait for each other.
    connection.execute(delete(commits).filter_by(**whose).where(commits.c.id <= added - KEPT))


def between(connection: Connection, cluster: int, before: Versions, now: Versions) -> Touched | None:
    """What others touched between two commits of one writer, or None if the log cannot tell."""
    spans = [(slot, old, new) for (slot, old), new in zip(before.by_slot(), now.numbers, strict=True)]
    if not all(0 < new - old <= KEPT for _, old, new in spans):
        return None
    missed, found = {(slot, each) for slot, old, new in spans for each in range(old + 1, new)}, Touched()
    newest_first = select(commits).where(commits.c.cluster == cluster).order_by(commits.c.id.desc())
    with connection.execute(newest_first.execution_options(yield_per=4)) as rows:
        for row in rows:
            versions = Versions(row.partition, row.partitions, msgspec.msgpack.decode(row.versions))
            if made := missed.intersection(versions.by_slot()):
                touched = msgspec.msgpack.decode(row.touched, type=Touched)
                found.live |= touched.live
                found.ended |= touched.ended
                found.figures |= touched.figures
                found.sources |= touched.sources
                found.suspicions |= touched.suspicions
                if not (missed := missed - made):
                    return found
    return None
