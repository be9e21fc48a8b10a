"""Cut a window into periods."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Final, NamedTuple

from sqlalchemy import Column, ColumnElement, func, select

from store.archive.reading import Archive
from store.archive.scope import Scope
from store.database import literal_rows
from store.reading.filters import Filters
from store.reading.reader import Reader
from store.schema import apps, events
from yarnmodel.errors import FilterError
from yarnmodel.units import HOUR_MS

MOST_PERIODS: Final = 10_000


class Stretch(NamedTuple):
    """All or part of the period of this number."""

    period: int
    since: int
    until: int


def bounds(reader: Reader, filters: Filters) -> list[int]:
    """Where each period begins, and where the last ends. With no window, it is all that is recorded."""
    since, until = filters.window
    if since is None:
        firsts = [reader.connection.scalar(select(func.min(column))) for column in (apps.c.live_from, events.c.at)]
        firsts += _earlier_in_archive(reader, min(filter(None, firsts), default=filters.now))
        since = min((at for at in firsts if at is not None), default=filters.now)
    if until is None:  # The RM's clock can be ahead of ours.
        until = max(filters.now, reader.connection.scalar(select(func.max(events.c.at))) or 0) + 1
    found = [min(since, until)]
    while filters.per and (start := _next(found[-1], filters)) < until:
        found.append(start)
        if len(found) > MOST_PERIODS:
            raise FilterError("per", f"that is over {MOST_PERIODS:,} periods. Take longer ones, or a shorter window")
    return [*found, until]


def _earlier_in_archive(reader: Reader, at: int) -> list[int]:
    earlier = select(func.min(events.c.at)).where(events.c.at < at)
    return [row[0] for row in Archive(reader.words).rows(earlier, Scope(events, until=at - 1))]


def _next(at: int, filters: Filters) -> int:
    if isinstance(filters.per, int):
        return at - at % filters.per + filters.per
    local = datetime.fromtimestamp(at // 1000, UTC).astimezone(filters.tz)
    if filters.per == "hour":  # In real time, so that the hour which the clocks repeat comes twice.
        return at - at % 1000 - (local.minute * 60 + local.second) * 1000 + HOUR_MS
    day = (
        local.date() + timedelta(days=1)
        if filters.per == "day"
        else (local.date().replace(day=28) + timedelta(days=4)).replace(day=1)
    )
    return round(datetime(day.year, day.month, day.day, tzinfo=filters.tz).timestamp() * 1000)


def cover(
    reader: Reader, summary: Column[bytes], spans: Sequence[int], edges: Sequence[int], *usable: ColumnElement[bool]
) -> tuple[list[tuple[int, bytes]], list[Stretch]]:
    """The fewest of one cluster's summaries that lie within the periods, each with its period; and what they leave.

    The summaries' table has the key (cluster, span, start).
    """
    table, (cluster,), periods = summary.table.c, reader.clusters, {}
    left = [Stretch(period, *ends) for period, ends in enumerate(pairwise(edges))]
    for span in sorted(spans, reverse=True):
        # With the whole key in these rows, the planner looks each up, and does not go through all summaries for each.
        runs = in_runs(each for each in left if each.until - each.since >= span)
        ranges = [(cluster, span, run[0].since, run[-1].until - span) for run in runs]
        wanted = literal_rows(reader.connection, ["cluster", "span", "since", "latest"], ranges)
        query = select(table.start).where(table.cluster == wanted.c.cluster, table.span == wanted.c.span)
        query = query.where(table.start.between(wanted.c.since, wanted.c.latest), summary.is_not(None), *usable)
        starts, before, left = sorted(reader.connection.scalars(query)), left, []
        for period, at, until in before:
            for start in starts[bisect_left(starts, at) : bisect_right(starts, until - span)]:
                left += [Stretch(period, at, start)] if at < start else []
                periods[cluster, span, start], at = period, start + span
            left += [Stretch(period, at, until)] if at < until else []
    wanted = literal_rows(reader.connection, ["cluster", "span", "start"], list(periods))
    chosen = select(wanted, summary).where(*(table[column.name] == column for column in wanted.c))
    return [(periods[row[:3]], row[3]) for row in reader.connection.execute(chosen)], left


def in_runs(stretches: Iterable[Stretch]) -> list[list[Stretch]]:
    """Those that adjoin come together."""
    runs: list[list[Stretch]] = []
    for stretch in stretches:
        if not runs or runs[-1][-1].until != stretch.since:
            runs.append([])
        runs[-1].append(stretch)
    return runs
