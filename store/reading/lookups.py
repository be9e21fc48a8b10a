"""Look-ups that are not queries of their own: entities by id, and how the recording stands."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from sqlalchemy import func, select, text

from store import journal, schema
from store.archive.scope import Scope
from store.reading.reader import Reader
from store.records import SOURCE
from store.schema import FAILED_EXIT, KIND_CODES, aggregates, containers, events, sources
from yarnmodel.events import History
from yarnmodel.ids import Entity, Kind, host_of, place_of
from yarnmodel.observations import PUSH, RM
from yarnmodel.records import Source


def source_states(reader: Reader, *names: str) -> dict[str, Source]:
    """How these sources stand, or all sources, in the reader's one cluster."""
    query = select(sources).where(reader.in_cluster(sources.c.cluster), sources.c.partition == 0)
    query = query.where(sources.c.name.in_(names)) if names else query
    return {row.name: SOURCE.decode(row.standing) for row in reader.connection.execute(query)}


def rm_state(reader: Reader) -> Source | None:
    """How the reading of the ResourceManager stands, if it has ever been polled."""
    return source_states(reader, RM).get(RM)


def histories(reader: Reader, entities: Collection[Entity]) -> dict[Entity, History]:
    places = [place_of(entity) for entity in entities]
    names = sorted({place.aggregate.id for place in places})
    ids: dict[str, int] = {}
    for start in range(0, len(names), 5_000):
        query = select(aggregates.c.name, aggregates.c.id).where(
            aggregates.c.name.in_(names[start : start + 5_000]), reader.in_cluster()
        )
        ids |= {row.name: row.id for row in reader.connection.execute(query)}
    keys = [
        journal.key_of(ids[place.aggregate.id], place.kind, place.attempt, place.number)
        for place in places
        if place.aggregate.id in ids
    ]
    return {history.entity: history for history in journal.histories(reader.words, keys).values()}


def first_run(reader: Reader) -> int | None:
    query = select(func.min(events.c.at)).join(aggregates, aggregates.c.id == events.c.aggregate)
    query = query.where(
        aggregates.c.name == "cluster", aggregates.c.kind == KIND_CODES[Kind.CLUSTER], reader.in_cluster()
    )
    pushes = select(sources.c.standing).where(reader.in_cluster(sources.c.cluster), sources.c.name == PUSH)
    listened = (SOURCE.decode(packed).began for packed in reader.connection.scalars(pushes))
    return min(filter(None, [reader.connection.scalar(query), *listened]), default=None)


def first_app(reader: Reader) -> int | None:
    """When the history of apps begins."""
    query = select(schema.apps.c.live_from).where(*reader.apps_in_cluster())
    return reader.connection.scalars(query.order_by(schema.apps.c.live_from).limit(1)).first()


def containers_since(reader: Reader, since: int) -> int:
    """How many that began since then are in the database."""
    return reader.connection.execute(select(func.count()).where(containers.c.live_from >= since)).scalar_one()


def failures_by_host(reader: Reader, since: int) -> dict[str, set[str]]:
    """The apps that had a container fail on each host."""
    row, found = containers.c, defaultdict(set)
    query = select(row.node, row.aggregate).where(text(FAILED_EXIT), row.node.is_not(None), row.live_until >= since)
    query = query.where(reader.one_of(row.ending, ["failed"]))
    failed = list(reader.containers(query, Scope(containers, since)))
    apps = reader.named(app for _, app in failed) if failed else {}
    for node, app in failed:
        found[host_of(reader.words.text(node))].add(apps[app][1])
    return found


def last_reads(reader: Reader) -> Iterator[tuple[str, str, int]]:
    """The cluster, name and last stored read of each source that is expected to answer."""
    query = select(sources).where(reader.in_cluster(sources.c.cluster), sources.c.partition == 0)
    for row in reader.connection.execute(query):
        if at := SOURCE.decode(row.standing).covered_until:
            yield reader.clusters[row.cluster].name, row.name, at


def horizons(reader: Reader) -> dict[str, int]:
    """For apps and containers, the time before which they were pruned."""
    query = (
        select(schema.horizons).where(reader.in_cluster(schema.horizons.c.cluster)).order_by(schema.horizons.c.until)
    )
    return {row.kind: row.until for row in reader.connection.execute(query)}
