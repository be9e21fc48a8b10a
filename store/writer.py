"""The commit. Every deployment records through this."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace
from sqlalchemy import Connection

from store import clusters, outbox, records
from store.archive import ArchiveError
from store.commits import Versions
from store.database import Database
from store.partition import Partition
from store.words import Words
from yarnmodel.errors import Problem
from yarnmodel.ledger import Changes, Ledger
from yarnmodel.observations import ClusterRead, Observation
from yarnmodel.records import SetAside

Derive = Callable[[Ledger, Observation], None]
Outgoing = Callable[[str, Changes], tuple[str, bytes] | None]
"""What to leave in the outbox about a cluster's changes, and for which destination."""


class Writer:
    """A writer is for one thread at a time. Any number of writers may share a store."""

    def __init__(self, database: Database, derive: Derive, *outgoing: Outgoing) -> None:
        self._database = database
        self._derive = derive
        self._outgoing = outgoing
        self._words: Words | None = None
        self._partitions: dict[tuple[str, int, int], Partition] = {}

    def apply(self, observations: Sequence[Observation]) -> list[Changes]:
        """Derive and store, all or nothing. After a StoreError the same call can be made again."""
        with self.transaction() as connection:
            return self.apply_in(connection, observations)

    def apply_or_set_aside(self, observation: Observation) -> list[Changes]:
        """Whatever a read does to derivation, it costs that read alone. After a Problem the call can be made again."""
        try:
            return self.apply([observation])
        except Exception as error:
            if isinstance(error, Problem) and not isinstance(error, ArchiveError):  # Recording needs no archive.
                raise
            reads = observation.reads
            if len(reads) > 1:
                halves = (reads[: len(reads) // 2], reads[len(reads) // 2 :])
                return [
                    changes for half in halves for changes in self.apply_or_set_aside(replace(observation, reads=half))
                ]
            letter = SetAside(reads[0].source, "", records.reason_for(error), reads[0].at)
            with self._database.writing() as connection:
                records.set_aside(connection, observation.cluster, [letter])
            return [Changes(set_aside=[letter])]

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        try:
            with self._database.writing() as connection:
                yield connection
        except BaseException:
            self._words, self._partitions = None, {}  # The caches are now ahead of the store.
            raise

    def apply_in(self, connection: Connection, observations: Sequence[Observation]) -> list[Changes]:
        words = self._words = self._words or Words(connection)
        words.connection = connection
        groups: defaultdict[tuple[str, int], list[Observation]] = defaultdict(list)
        for observation in observations:
            groups[observation.cluster, observation.partitions].append(observation)
        return [changes for key in sorted(groups) for changes in self._apply(words, *key, groups[key])]

    def _apply(self, words: Words, name: str, count: int, observations: list[Observation]) -> Iterator[Changes]:
        cluster = clusters.find_or_add(words.connection, name)
        versions = clusters.lock(words.connection, cluster.id, {each.partition for each in observations}, count)
        for observation in observations:
            if not observation.moved:
                clusters.check_same(cluster, observation.rms)
            if any(isinstance(read, ClusterRead) for read in observation.reads):  # A mistyped address is not kept.
                clusters.remember(words.connection, cluster, observation.rms)
        for index in sorted(versions):
            partition, now = self._partitions.get((name, count, index)), Versions(index, count, versions[index])
            if partition is None or not partition.catch_up(now):
                shared = partition is not None
                partition = self._partitions[name, count, index] = Partition(words, name, cluster.id, now, shared)
            own = [observation for observation in observations if observation.partition == index]
            partition.prepare(own)
            for observation in own:
                self._derive(partition.ledger, observation)
            changes = partition.save()
            for destination, payload in filter(None, (outgoing(name, changes) for outgoing in self._outgoing)):
                outbox.add(words.connection, destination, index, payload)
            partition.forget_ended(max((read.at for read in own[-1].reads), default=0))
            yield changes
