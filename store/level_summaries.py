"""Keep the sums of levels for each five minutes, hour and day, so that a month need not be read sample by sample.

Whatever they do not cover is added up from the samples, to the same result. The exception is physical use in a pruned
period: summaries keep it after the nodes' samples have gone.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import Final

import msgspec
from sqlalchemy import func, select

from store.bulk import upsert
from store.database import Database
from store.level_sums import Stretch, Sums, add_samples
from store.queries.gaps import list_gaps
from store.reading import lookups
from store.reading.filters import Filters
from store.reading.periods import cover, in_runs
from store.reading.reader import Reader
from store.reading.topology import rows_of
from store.records import SOURCE
from store.schema import gauge_samples, level_summaries, sources, topology
from yarnmodel.ids import Kind
from yarnmodel.observations import RM
from yarnmodel.units import HOUR_MS

_SHORTEST: Final = 300_000
_SPANS: Final = (_SHORTEST, HOUR_MS, 24 * HOUR_MS)
_SETTLED_MS: Final = 60_000  # A later sample can still take the place of a recent one.
_SUMS: Final = msgspec.msgpack.Decoder(Sums)


def by_period(reader: Reader, edges: Sequence[int], now: int, top: str = "root") -> list[Sums]:
    """The sums between each two edges, for the reader's one cluster and the queue `top`. Gaps are left out."""
    table, periods = level_summaries.c, [Sums() for _ in edges[1:]]
    summaries, left = cover(reader, table.sums, _SPANS, edges, table.start + table.span <= now)
    for period, packed in summaries:
        periods[period].add(_SUMS.decode(packed), top)
    # Before this time each node has one sample left, which says nothing of its physical use.
    pruned_until = lookups.horizons(reader).get("containers", 0)
    for run in in_runs(left):
        if seen := _seen(reader, [(since, until, periods[period]) for period, since, until in run], now):
            add_samples(reader, seen, top, pruned_until)
    return periods


def extend(database: Database, cluster: str) -> bool:
    """Summarise up to an hour more: the newest that has settled, or else older history. Returns whether it did."""
    with database.reading() as connection:
        reader = Reader(connection, cluster)
        rm = lookups.rm_state(reader)
        if not (rm and rm.at and (starts := _next_starts(reader, rm.at - _SETTLED_MS))):
            return False
        sums = by_period(reader, [*starts, starts.stop], rm.at)
        _save(database, reader, _SHORTEST, dict(zip(starts, sums, strict=True)))
    for span in _SPANS[1:]:
        with database.reading() as connection:
            reader = Reader(connection, cluster)
            oldest, end = _extent(reader)
            around = range(starts.start - starts.start % span, starts.stop, span)
            whole = (start for start in around if oldest <= start and start + span <= end)
            _save(database, reader, span, {start: by_period(reader, [start, start + span], end)[0] for start in whole})
    return True


def _next_starts(reader: Reader, settled: int) -> range:
    """Summaries grow at both ends, and have no holes."""
    settled -= settled % _SHORTEST
    oldest, end = _extent(reader)
    if not end:
        oldest = end = settled
    if end < settled:
        return range(end, min(end + HOUR_MS, settled), _SHORTEST)
    # The cluster's own first sample is as early as that of any of its queues and nodes.
    first_sample = select(func.min(gauge_samples.c.period_end)).where(gauge_samples.c.aggregate == topology.c.aggregate)
    query = rows_of(reader, Kind.CLUSTER).with_only_columns(first_sample.scalar_subquery())
    first = reader.connection.scalar(query) or oldest
    return range(max(first - first % _SHORTEST, oldest - HOUR_MS), oldest, _SHORTEST)


def _extent(reader: Reader) -> tuple[int, int]:
    """From when until when there are summaries, or zeros."""
    table = level_summaries.c
    mine = (table.cluster.in_(reader.clusters), table.span == _SHORTEST)
    oldest, newest = (reader.connection.scalar(select(end(table.start)).where(*mine)) for end in (func.min, func.max))
    return (0, 0) if oldest is None or newest is None else (oldest, newest + _SHORTEST)


def _save(database: Database, reader: Reader, span: int, by_start: dict[int, Sums]) -> None:
    whose = {"cluster": next(iter(reader.clusters)), "span": span}
    if rows := [whose | {"start": start, "sums": msgspec.msgpack.encode(sums)} for start, sums in by_start.items()]:
        rm = (
            select(sources.c.standing)
            .filter_by(cluster=whose["cluster"], partition=0, name=RM)
            .with_for_update(read=True)
        )
        with database.writing() as connection:
            # If the clock has been set back meanwhile, this time is still to come.
            if SOURCE.decode(connection.execute(rm).scalar_one()).at >= max(by_start) + span:
                upsert(connection, level_summaries, rows)


def _seen(reader: Reader, run: list[Stretch], now: int) -> list[Stretch]:
    """The parts of these adjoining stretches that lie outside the gaps, and not in the future."""
    edges = [*(since for since, _, _ in run), run[-1][1]]
    unread = list_gaps(reader, Filters(now=now, since=edges[0], until=edges[-1]), RM).rows(None)
    blind = [*((gap["since"], gap["until"] or edges[-1]) for gap in unread), (now + 1, max(edges[-1], now + 1))]
    cuts = sorted({*edges, *(at for gap in blind for at in gap if edges[0] < at < edges[-1])})
    starts, ends = map(sorted, zip(*blind, strict=True))
    return [
        (since, until, run[bisect_right(edges, since) - 1][2])
        for since, until in pairwise(cuts)
        if bisect_right(starts, since) == bisect_right(ends, since)  # Every gap that has begun has ended.
    ]
