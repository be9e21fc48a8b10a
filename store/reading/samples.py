"""Find the samples of queues, nodes and the cluster. Those of nodes can be in the archive.

A sample holds until the next. The database has each node's latest ones, and the archive all before them.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from operator import itemgetter

from sqlalchemy import ColumnElement, func, or_, select

from store.archive.reading import SAMPLE_UNTIL
from store.archive.scope import Scope
from store.database import AnyRow, AnySelect, literal_rows
from store.reading.reader import Reader
from store.schema import gauge_samples
from yarnmodel.records import LONGEST_SAMPLE_PERIOD_MS

_samples = gauge_samples.c


def held_at(
    reader: Reader, members: Collection[int], instants: Sequence[int], figures: Sequence[str], of_nodes: bool
) -> dict[tuple[int, int], list[AnyRow]]:
    """For each member and instant, its sample: a row for each label, with the aggregate, time, label and figures.

    The instants are in order. Each is one probe of an index, so the cost does not depend on the time between them.
    """
    probes = literal_rows(reader.connection, ["member", "instant"], [[each, at] for each in members for at in instants])
    query = select(*_columns(figures), probes.c.instant).where(
        _samples.aggregate == probes.c.member,
        _samples.period_end == _holding(probes.c.member, probes.c.instant).correlate(probes).scalar_subquery(),
        _samples.at <= probes.c.instant,
    )
    found = [(row[-1], row) for row in reader.connection.execute(query).all()]
    if of_nodes and members and instants:
        holds = or_(*((_samples.at <= at) & (at < SAMPLE_UNTIL) for at in instants))
        query = select(*_columns(figures), SAMPLE_UNTIL).where(_samples.aggregate.in_(members), holds)
        for row in reader.archive.rows(
            query, Scope(gauge_samples, instants[0], instants[-1], sorted(members), instants=instants)
        ):
            found += ((at, row) for at in instants[bisect_left(instants, row[1]) : bisect_left(instants, row[-1])])
    newest: defaultdict[tuple[int, int], list[AnyRow]] = defaultdict(list)
    for at, row in sorted(found, key=lambda pair: -pair[1][1]):
        # An older row is of a label that has since been removed.
        if not (own := newest[row[0], at]) or own[0][1] == row[1]:
            own.append(row)
    return newest


def between(
    reader: Reader, members: Collection[int], since: int, until: int, figures: Sequence[str], of_nodes: bool
) -> Iterator[AnyRow]:
    """The rows of the samples that held at some time from `since` to `until`, member by member."""
    wanted = literal_rows(reader.connection, ["member"], [[each] for each in sorted(members)])
    first = _holding(wanted.c.member, since).correlate(wanted).scalar_subquery()
    query = select(*_columns(figures)).where(_samples.at <= until)
    stored = query.where(
        _samples.aggregate == wanted.c.member,
        _samples.period_end.between(func.coalesce(first, 0), until + LONGEST_SAMPLE_PERIOD_MS),
    )
    found = reader.connection.execute(stored.order_by(wanted.c.member).execution_options(yield_per=5_000))
    rows = chain.from_iterable(found.partitions())
    if not (of_nodes and members):
        return rows
    old = query.where(_samples.aggregate.in_(members), since < SAMPLE_UNTIL).order_by(_samples.aggregate)
    return heapq.merge(
        *reader.archive.by_file(old, Scope(gauge_samples, since, until, sorted(members), paged=True)),
        rows,
        key=itemgetter(0),
    )


def _columns(figures: Sequence[str]) -> list[ColumnElement[int]]:
    return [_samples[name] for name in ("aggregate", "at", "label", *figures)]


def _holding(member: ColumnElement[int], at: ColumnElement[int] | int) -> AnySelect:
    """The end of the period whose sample held at this time."""
    other = gauge_samples.alias().c
    query = select(other.period_end).where(other.aggregate == member, other.at <= at)
    return query.where(other.period_end <= at + LONGEST_SAMPLE_PERIOD_MS).order_by(other.period_end.desc()).limit(1)
