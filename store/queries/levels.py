"""The samples of queues, nodes and the cluster, thinned to what a chart can show."""

from collections import defaultdict
from collections.abc import Collection
from typing import Final

from sqlalchemy import select

from store.queries import gaps
from store.reading import samples
from store.reading.answers import Answer, listed
from store.reading.columns import (
    CLUSTER,
    MB,
    TEXT,
    TIME,
    Cell,
    Record,
    pick,
)
from store.reading.filters import Filters
from store.reading.periods import bounds
from store.reading.query import query
from store.reading.reader import Reader
from store.schema import KIND_CODES, KINDS, aggregates, topology
from yarnmodel.ids import Kind, is_on
from yarnmodel.observations import RM
from yarnmodel.states import in_queue

_FIGURES: Final = ("capacity_mb", "allocated_mb", "reserved_mb", "pending_mb", "physical_mb", "container_physical_mb")
COLUMNS: Final = (
    CLUSTER,
    TEXT("entity", "The cluster, a queue or a node"),
    TIME("at"),
    TEXT("kind"),
    *(MB(name) for name in _FIGURES),
)
POINTS: Final = 120


@query(
    "levels",
    "give 120 evenly spaced samples, for a chart",
    filters=("queue", "node", "since", "until"),
    columns=COLUMNS,
    table=(
        Cell("ENTITY", "entity"),
        Cell("AT", "at"),
        *(Cell(name.removesuffix("_mb").upper(), name, 1) for name in _FIGURES),
    ),
)
def list_levels(reader: Reader, filters: Filters) -> Answer:
    """Give the levels of the cluster and its queues or, given a host, of its nodes."""
    top, kinds = reader.full_queue(filters.queue), [Kind.NODE] if filters.node else [Kind.CLUSTER, Kind.QUEUE]
    statement = select(aggregates).join(topology, topology.c.aggregate == aggregates.c.id)
    members = reader.connection.execute(
        statement.where(aggregates.c.kind.in_([KIND_CODES[kind] for kind in kinds]), reader.in_cluster())
    )
    wanted = {
        row.id: {"cluster": reader.clusters[row.cluster].name, "entity": row.name, "kind": KINDS[row.kind].value}
        for row in members
        if (is_on(row.name, filters.node) if filters.node else in_queue(row.name, top))
    }
    times, found = thinned(reader, wanted, filters, bool(filters.node))
    records = [
        pick(COLUMNS, {**wanted[aggregate], **level, "at": at})
        for aggregate in wanted
        for at, level in zip(times, found[aggregate], strict=True)
    ]
    return listed(records, key=lambda row: [row["cluster"], row["entity"], row["at"]])


def thinned(
    reader: Reader, members: Collection[int], filters: Filters, of_nodes: bool, points: int = POINTS
) -> tuple[list[int], dict[int, list[Record]]]:
    """Evenly spaced times, and each member's level at them, summed over its labels. It is empty in a gap."""
    since, until = bounds(reader, filters)
    step = max((until - since) // points, 1)
    times = list(range(since, min(until, filters.now + 1) + 1, step))
    unread = list(gaps.list_gaps(reader, Filters(now=filters.now, since=since, until=until + 1), RM).rows(None))
    seen = [at for at in times if not any(gap["since"] < at < (gap["until"] or at + 1) for gap in unread)]
    levels: defaultdict[tuple[int, int], Record] = defaultdict(dict)
    for probe, rows in samples.held_at(reader, members, seen, _FIGURES, of_nodes).items():
        for place, name in enumerate(_FIGURES, 3):
            known = [row[place] for row in rows if row[place] is not None]
            levels[probe][name] = sum(known) if known else None
    return times, {aggregate: [levels[aggregate, at] for at in times] for aggregate in members}
