"""Fill one partition's ledger from the store, and save what derivation changed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Final

from sqlalchemy import Connection, Table, bindparam, insert, literal, select

from store import commits, journal, records, views
from store.archive.thawing import thaw
from store.bulk import upsert
from store.database import literal_rows
from store.schema import KIND_CODES, KINDS, aggregates
from store.spans import LIVE
from store.words import Words
from yarnmodel.ids import Entity, Kind, Place, app_of_container, entity_at, place_of, slot_of
from yarnmodel.ledger import Changes, Ledger
from yarnmodel.observations import Observation, ReportsRead

_KEEP_MS: Final = 60_000  # Ended entities are listed for a while, and stay cached as long as they are.
_SPARE_CACHED: Final = 20_000
_NAMES_AT_ONCE: Final = 5_000
_LOGGED_AT_FIRST: Final = 20
_LOGGED_WHEN_SHARED: Final = 2 * commits.KEPT
_AGGREGATES: Final = select(aggregates).where(
    aggregates.c.name.in_(bindparam("names", expanding=True)), aggregates.c.cluster == bindparam("cluster")
)
_NEW_AGGREGATES: Final = insert(aggregates).returning(aggregates)


class Partition:
    """A cache of what is live, and of what was lately mentioned."""

    def __init__(self, words: Words, cluster: str, cluster_id: int, versions: commits.Versions, shared: bool) -> None:
        """`shared` is whether another writer is known to write to the same slots."""
        self.ledger = Ledger()
        self._words, self._versions = words, versions
        self._cluster, self._cluster_id = cluster, cluster_id
        self._index, self._count = versions.partition, versions.partitions
        self._commits_to_log = _LOGGED_WHEN_SHARED if shared else _LOGGED_AT_FIRST
        """A writer that has long been alone spares itself the log."""
        self._aggregate_ids: dict[Entity, int] = {}
        self._archived: set[int] = set()
        """The aggregates that have archived containers."""
        self._mentioned: set[Entity] = set()
        self._swept_at = self._most_cached = 0
        self._load_live()

    @property
    def _connection(self) -> Connection:
        return self._words.connection

    def catch_up(self, versions: commits.Versions) -> bool:
        """Reload what others have touched since our last commit. If that is unknown, the cache is of no use."""
        before, self._versions = self._versions, versions
        if [number + 1 for number in before.numbers] == versions.numbers:
            return True
        self._commits_to_log = _LOGGED_WHEN_SHARED
        if touched := commits.between(self._connection, self._cluster_id, before, versions):
            self._reload(touched)
        return touched is not None

    def prepare(self, observations: Iterable[Observation]) -> None:
        mentioned: set[Entity] = set()
        for read in (read for each in observations for read in each.reads):
            mentioned.update(named := list(read.mentions()))
            if not isinstance(read, ReportsRead):  # A report is not repeated, so its entity need not stay.
                self._mentioned.update(named)
        histories, ids = self.ledger.histories, self._aggregate_ids
        places = [place_of(entity) for entity in mentioned if entity not in histories]
        unknown = {place.aggregate for place in places if place.aggregate not in ids}
        if stray := [each for each in unknown if slot_of(self._cluster, each) % self._count != self._index]:
            raise ValueError(f"{stray[0].id} does not belong to partition {self._index}")
        names = sorted(aggregate.id for aggregate in unknown)
        for start in range(0, len(names), _NAMES_AT_ONCE):
            wanted = {"names": names[start : start + _NAMES_AT_ONCE], "cluster": self._cluster_id}
            for row in self._connection.execute(_AGGREGATES, wanted):
                self._know(row)
        self._load([self._key(place) for place in places if place.aggregate in ids])

    def save(self) -> Changes:
        changes, self.ledger.changes = self.ledger.changes, Changes()
        places = {entity: place_of(entity) for entity in changes.histories}
        self._save_aggregates(dict.fromkeys(place.aggregate for place in places.values()))
        keys = {entity: self._key(place) for entity, place in places.items()}
        if self._archived:
            changed = [keys[entity] for entity in keys.keys() - {*changes.new} if entity.kind is Kind.CONTAINER]
            changed += (key for entity, key in keys.items() if entity.kind is Kind.LEAK and key[3])
            thaw(self._words, [(key[0], *key[2:]) for key in changed if key[0] in self._archived])
        journal.append(self._words, [(keys[event.entity], event) for event in changes.events])
        rows: defaultdict[Table, list[dict[str, Any]]] = defaultdict(list)
        for entity, history in changes.histories.items():
            table, row = views.row_of(keys[entity], history)
            rows[table].append(row)
        for table, batch in rows.items():
            upsert(self._connection, table, self._words.encode(table, batch))
        records.save_figures(self._words, self._aggregate_ids, self.ledger, changes)
        records.drop_app_summaries(self._connection, self._cluster_id, self._changed_starts(changes))
        records.save_sources(self._connection, self._cluster_id, self._index, self.ledger, changes)
        records.save_suspicions(self._connection, self._cluster_id, self._cluster, self.ledger, changes)
        records.set_aside(self._connection, self._cluster, changes.set_aside)
        if changes.clock_set_back and self._index == 0:
            records.set_back(self._connection, self._cluster_id, changes.clock_set_back)
        if self._commits_to_log and not changes.clock_set_back:
            self._commits_to_log -= 1
            commits.add(self._connection, self._cluster_id, self._versions, self._touched(changes, keys))
        return changes

    def forget_ended(self, now: int) -> None:
        ledger = self.ledger
        if abs(now - self._swept_at) < _KEEP_MS and len(ledger.histories) < self._most_cached:
            return
        histories = ledger.histories
        live = {entity for entity, history in histories.items() if history.live}
        kept = {
            app_of_container(entity.id) if entity.kind is Kind.CONTAINER else place_of(entity).aggregate
            for entity in live | (self._mentioned & histories.keys())
        }
        needed = live | kept | self._mentioned
        ledger.histories = {entity: history for entity, history in histories.items() if entity in needed}
        self._most_cached = 2 * len(ledger.histories) + _SPARE_CACHED
        for aggregate in self._aggregate_ids.keys() - kept:
            self._archived.discard(self._aggregate_ids.pop(aggregate))
            del ledger.sequences[aggregate]
            ledger.samples.pop(aggregate, None)
            ledger.pruned_containers.pop(aggregate, None)
        ledger.readings = {
            app_id: reading for app_id, reading in ledger.readings.items() if (Kind.APP, app_id) in ledger.histories
        }
        self._mentioned, self._swept_at = set(), now

    def _load_live(self) -> None:
        apps, attempts, containers, topology, leaks, services = views.TABLES
        none = literal(0)
        keys = []
        for table, live, kind, attempt, number in (
            (apps, apps.c.magnitude == LIVE, Kind.APP, none, none),
            (attempts, attempts.c.live, Kind.ATTEMPT, attempts.c.attempt, none),
            (containers, containers.c.magnitude == LIVE, Kind.CONTAINER, containers.c.attempt, containers.c.number),
            (topology, topology.c.live, None, none, none),
            (leaks, leaks.c.resolved_at.is_(None), Kind.LEAK, leaks.c.attempt, leaks.c.number),
            (services, services.c.live, Kind.SERVICE, none, none),
        ):
            query = select(aggregates, attempt.label("attempt"), number.label("number"))
            query = query.join_from(table, aggregates, aggregates.c.id == table.c.aggregate)
            mine = (aggregates.c.cluster == self._cluster_id, aggregates.c.slot % self._count == self._index)
            for row in self._connection.execute(query.where(live, *mine)):
                self._know(row)
                keys.append((row.id, KIND_CODES[kind] if kind else row.kind, row.attempt, row.number))
        self._load(list({*keys, *(journal.key_of(key[0], Kind.APP) for key in keys)}))  # Their apps come too.
        self.ledger.suspicions = records.load_suspicions(self._connection, self._cluster_id, self._index, self._count)
        self.ledger.sources = records.load_sources(self._connection, self._cluster_id, self._index)

    def _key(self, place: Place) -> journal.Key:
        return self._aggregate_ids[place.aggregate], KIND_CODES[place.kind], place.attempt, place.number

    def _changed_starts(self, changes: Changes) -> set[int]:
        """The starts of the apps whose summaries no longer hold. Those have no figures of live apps."""
        starts, history_of = set(changes.former_starts), self.ledger.history
        refigured = {
            *(Entity(Kind.APP, app) for app in changes.readings),
            *(each.app for each in changes.usage_samples),
        }
        for entity, history in changes.histories.items():
            if entity.kind is Kind.APP:
                starts.add(history.started_at)
            elif entity.kind is Kind.ATTEMPT:
                refigured.add(place_of(entity).aggregate)
        return starts | {app.started_at for app in map(history_of, refigured) if app.ending}

    def _touched(self, changes: Changes, keys: dict[Entity, journal.Key]) -> commits.Touched:
        live = {key for entity, key in keys.items() if changes.histories[entity].live}
        sampled = [
            *(Entity(Kind.APP, app) for app in changes.readings),
            *(each.entity for each in changes.gauge_samples),
        ]
        figures = {self._aggregate_ids[aggregate] for aggregate in sampled}
        return commits.Touched(live, {*keys.values()} - live, figures, changes.sources, bool(changes.suspicions))

    def _reload(self, touched: commits.Touched) -> None:
        ledger, connection = self.ledger, self._connection
        cached = {*self._aggregate_ids.values()} & {*touched.figures, *(key[0] for key in touched.ended)}
        wanted = literal_rows(connection, ["id"], [[each] for each in {*cached, *(key[0] for key in touched.live)}])
        query = select(aggregates).join(wanted, wanted.c.id == aggregates.c.id)
        mine = {row.id: self._know(row) for row in connection.execute(query) if row.slot % self._count == self._index}
        keys = set()
        for key in (key for key in touched.live | touched.ended if key[0] in mine):
            aggregate = mine[key[0]]
            entity = entity_at(Place(aggregate, KINDS[key[1]], *key[2:]))
            if ledger.remove(entity) or key in touched.live or entity == aggregate:  # An app's containers need it.
                keys |= {key} if aggregate in ledger.histories else {key, journal.key_of(key[0], Kind.APP)}
        self._load(list(keys))
        sampled = {number: mine[number] for number in touched.figures & mine.keys()}
        for number, reading in records.load_readings(connection, list(sampled)):
            ledger.readings[sampled[number].id] = reading
        for aggregate in sampled.values():
            ledger.samples.pop(aggregate, None)
        if touched.suspicions:
            ledger.suspicions = records.load_suspicions(connection, self._cluster_id, self._index, self._count)
        for name in touched.sources:
            ledger.sources.pop(name, None)
        ledger.sources |= records.load_sources(connection, self._cluster_id, self._index, touched.sources)

    def _know(self, row: Any) -> Entity:
        aggregate = Entity(KINDS[row.kind], row.name)
        self._aggregate_ids[aggregate], self.ledger.sequences[aggregate] = row.id, row.last_seq
        if row.archived_events:
            self._archived.add(row.id)
        if row.pruned_containers:
            self.ledger.pruned_containers[aggregate] = records.PRUNED_CONTAINERS.decode(row.pruned_containers)
        return aggregate

    def _load(self, keys: list[journal.Key]) -> None:
        apps = {}
        for key, history in journal.histories(self._words, keys, self._archived).items():
            self.ledger.put(history)
            if history.entity.kind is Kind.APP:
                apps[key[0]] = history.entity.id
        for aggregate, reading in records.load_readings(self._connection, list(apps)):
            self.ledger.readings[apps[aggregate]] = reading

    def _save_aggregates(self, changed: Iterable[Entity]) -> None:
        new, advanced = [], []
        for aggregate in changed:
            row = {"cluster": self._cluster_id, "kind": KIND_CODES[aggregate.kind], "name": aggregate.id}
            row |= {"slot": slot_of(self._cluster, aggregate), "last_seq": self.ledger.sequences[aggregate]}
            row |= {"pruned_events": 0, "pruned_containers": None, "archived_events": 0}
            if aggregate in self._aggregate_ids:
                advanced.append(row | {"id": self._aggregate_ids[aggregate]})
            else:
                new.append(row)
        upsert(self._connection, aggregates, advanced, "UPDATE SET last_seq = excluded.last_seq")
        if new:
            for added in self._connection.execute(_NEW_AGGREGATES, new):
                self._know(added)
