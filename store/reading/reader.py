"""One snapshot of the store, and the look-ups that conditions need."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Final

from sqlalchemy import ColumnElement, Connection, func, select, true

from store import clusters, schema
from store.archive.reading import Archive
from store.archive.scope import Scope
from store.database import AnyRow, AnySelect, literal_rows
from store.words import Words, ids_of
from yarnmodel.billing import Billing
from yarnmodel.errors import NotFound
from yarnmodel.ids import Kind, is_on
from yarnmodel.states import full_queue

_NO_BILLING: Final = Billing()


class Reader:
    """One snapshot of one cluster, or of all."""

    def __init__(self, connection: Connection, cluster: str | None, billing: Billing = _NO_BILLING) -> None:
        self.connection, self.billing = connection, billing
        self.words = Words(connection)
        known = clusters.every(connection)
        self.clusters = {each.id: each for each in known if cluster in (None, each.name)}
        self.names = [each.name for each in self.clusters.values()]
        self.all_clusters = len(self.clusters) == len(known)
        if known and not self.clusters:
            raise NotFound(f"The store has no cluster {cluster!r}. It has: {', '.join(each.name for each in known)}.")

    def of(self, cluster: str) -> "Reader":
        """The same snapshot, of this cluster alone."""
        return Reader(self.connection, cluster, self.billing)

    def in_cluster(self, column: ColumnElement[Any] = schema.aggregates.c.cluster) -> ColumnElement[bool]:
        return true() if self.all_clusters else column.in_(self.clusters)

    def apps_in_cluster(self) -> list[ColumnElement[bool]]:
        """For a query of `apps` alone, which is spared the join if all clusters are wanted."""
        return [] if self.all_clusters else [schema.aggregates.c.id == schema.apps.c.aggregate, self.in_cluster()]

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.words, None if self.all_clusters else self.clusters)

    def containers(self, statement: AnySelect, scope: Scope) -> Iterator[AnyRow]:
        """The rows of a statement on `containers` alone, from the database and then from each file of the archive."""
        stored = statement if scope.aggregates is not None else statement.where(*self.containers_in_cluster())
        for rows in self.connection.execute(stored.execution_options(yield_per=2_000)).partitions():
            yield from rows
        yield from self.archive.rows(statement, scope)

    def containers_in_cluster(self) -> list[ColumnElement[bool]]:
        whose = schema.aggregates.c.id == schema.containers.c.aggregate + 0
        return [] if self.all_clusters else [whose, self.in_cluster()]

    def aggregates_named(self, *names: str) -> list[int]:
        query = select(schema.aggregates.c.id).where(schema.aggregates.c.name.in_(names), self.in_cluster())
        return sorted(self.connection.scalars(query))

    def named(self, numbers: Iterable[int]) -> dict[int, tuple[str, str]]:
        """For each of these aggregates, its cluster's name and its own."""
        wanted, table = literal_rows(self.connection, ["id"], [[each] for each in set(numbers)]), schema.aggregates.c
        rows = self.connection.execute(select(*table["id", "cluster", "name"]).where(table.id == wanted.c.id))
        return {number: (self.clusters[cluster].name, name) for number, cluster, name in rows}

    def matching_words(self, part: str, matches: Callable[[str], bool]) -> list[int]:
        words = schema.words
        found = self.connection.execute(select(words).where(contains(words.c.text, part)))
        return [row.id for row in found if matches(row.text)]

    def in_any_case(self, text: str) -> list[int]:
        return self.matching_words(text, lambda word: word.lower() == text.lower())

    def one_of(self, column: ColumnElement[Any], texts: Iterable[str]) -> ColumnElement[bool]:
        """Whether a column of words has one of these."""
        return column.in_(self.connection.scalars(ids_of(*texts)).all())

    @cached_property
    def queues(self) -> set[str]:
        """The path of every queue that there has been."""
        aggregates, topology = schema.aggregates, schema.topology
        query = select(aggregates.c.name).where(aggregates.c.id.in_(select(topology.c.aggregate)), self.in_cluster())
        return set(self.connection.scalars(query.where(aggregates.c.kind == schema.KIND_CODES[Kind.QUEUE])))

    def full_queue(self, queue: str | None) -> str:
        return full_queue(queue, self.queues) if queue else "root"

    def nodes_on(self, host: str) -> list[int]:
        return self.matching_words(host, lambda node_id: is_on(node_id, host))


def contains(column: ColumnElement[Any], part: str) -> ColumnElement[bool]:
    return func.lower(column).contains(part.lower(), autoescape=True)


def among(value: str | None, wanted: tuple[str, ...]) -> bool:
    return not wanted or (value or "").lower() in map(str.lower, wanted)
