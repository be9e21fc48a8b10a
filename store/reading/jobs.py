"""Each job's latest runs, found without reading all of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, Final, NamedTuple

from sqlalchemy import ColumnElement, func, select

from store.database import AnyRow, literal_rows
from store.queries import apps as app_query
from store.reading.filters import Filters
from store.reading.reader import Reader
from store.schema import aggregates, apps, readings
from store.spans import started_within
from store.words import ids_of
from yarnmodel.units import DAY_MS

_SHOWN: Final = ("job", "user", "type", "queue", "label", "outcome", "cause", "live_from", "live_until", "launched_at")


class Job(NamedTuple):
    cluster: str
    name: str
    user: str | None
    runs: int
    """How many started in the window."""
    latest: list[AnyRow]
    """The last of those, newest first."""


def jobs(reader: Reader, filters: Filters, most: int, *columns: ColumnElement[Any]) -> Iterator[Job]:
    """Unless a name, a start or all are asked for, a job that has run only once is left out a day after the newest
    run of any. One that lacked memory stays.

    The rows of runs have these further columns of `apps` and `readings`.
    """
    for own in map(reader.of, reader.names):
        wanted = [started_within(apps, filters.since, filters.until), *app_query.matching(own, filters)]
        counting = select(func.max(apps.c.aggregate), func.count(), func.max(apps.c.live_from))
        counting = counting.where(apps.c.job.is_not(None), *wanted, *own.apps_in_cluster())
        found = own.connection.execute(counting.group_by(apps.c.job, apps.c.user)).all()
        every = filters.job or filters.all or filters.since is not None
        lately = 0 if every else max((last for _, _, last in found), default=0) - DAY_MS
        short = set(own.connection.scalars(select(apps.c.aggregate).where(apps.c.short_of_memory.is_not(None))))
        counts = {example: runs for example, runs, last in found if runs > 1 or last >= lately or example in short}
        examples, example = literal_rows(own.connection, ["aggregate"], [[each] for each in counts]), apps.alias()
        same = (apps.c.job == example.c.job, apps.c.user == example.c.user, *wanted)
        oldest = select(apps.c.live_from).where(*same, *own.apps_in_cluster()).correlate(example)
        oldest = oldest.order_by(apps.c.live_from.desc()).limit(1).offset(most - 1)
        query = select(examples.c.aggregate.label("example"), aggregates.c.name.label("id"), *apps.c[_SHOWN], *columns)
        query = query.where(example.c.aggregate == examples.c.aggregate, *same, own.in_cluster())
        query = query.where(apps.c.live_from >= func.coalesce(oldest.scalar_subquery(), 0))
        query = query.where(aggregates.c.id == apps.c.aggregate, readings.c.aggregate == apps.c.aggregate)
        runs = defaultdict(list)
        for row in own.connection.execute(query).all():
            runs[row[0]].append(row)
        for number, rows in runs.items():
            rows.sort(key=lambda row: (row.live_from, row.id), reverse=True)
            yield Job(own.names[0], rows[0].job, own.words.text(rows[0].user), counts[number], rows[:most])


def starts(reader: Reader, since: int, until: int, names: Collection[str]) -> dict[tuple[str, str], list[int]]:
    """By job and user, when its runs started in this time, in order. With no names, it is for every job."""
    named = apps.c.job.in_(names) if names else apps.c.job.is_not(None)
    query = select(apps.c.job, apps.c.user, apps.c.live_from).where(named, apps.c.user.is_not(None))
    found = defaultdict(list)
    for job, user, at in reader.connection.execute(
        query.where(started_within(apps, since, until), *reader.apps_in_cluster())
    ).all():
        found[job, user].append(at)
    return {(job, reader.words.text(user)): sorted(times) for (job, user), times in found.items()}


def first_success(reader: Reader, job: str, users: Collection[str], after: int) -> int | None:
    """When a run first succeeded after this time. With no users, anyone's run counts."""
    whose = [reader.one_of(apps.c.user, users)] if users else []
    query = select(func.min(apps.c.live_until)).where(apps.c.job == job, apps.c.live_until > after, *whose)
    return reader.connection.scalars(query.where(_succeeded(), *reader.apps_in_cluster())).first()


def durations(reader: Reader, job: str, user: str, before: int, most: int) -> list[int]:
    """How long the last runs took that had succeeded by this time."""
    took = apps.c.live_until - func.coalesce(apps.c.launched_at, apps.c.live_from)
    query = select(took).where(apps.c.job == job, apps.c.user == ids_of(user).scalar_subquery(), _succeeded())
    query = query.where(apps.c.live_from < before, apps.c.live_until <= before, *reader.apps_in_cluster())
    return list(reader.connection.scalars(query.order_by(apps.c.live_from.desc()).limit(most)))


def _succeeded() -> ColumnElement[bool]:
    return apps.c.outcome == ids_of("succeeded").scalar_subquery()
