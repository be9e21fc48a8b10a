"""What the reader of an answer must be told, so as not to take it for the whole truth."""

from collections.abc import Iterator
from dataclasses import replace

from store import alerts, kill_holds
from store.queries.gaps import list_gaps
from store.reading import lookups
from store.reading.filters import Filters
from store.reading.query import Query
from store.reading.reader import Reader
from yarnmodel.observations import RM
from yarnmodel.text import plural
from yarnmodel.times import duration, rfc3339

_VCORES = (
    "Under YARN's default resource calculator every container counts as one vcore, whatever it asked for. "
    "Price vcores only if the scheduler uses the DominantResourceCalculator or DRF."
)


def delivery_troubles(reader: Reader, now: int) -> Iterator[str]:
    for each in alerts.failing(reader.connection, now):
        if each.cluster in reader.names:
            fate = "given up in the last day" if each.refused else "not delivered yet"
            yield f"{plural(each.alerts, 'alert')} {fate}: {each.error}."


def held_kills(reader: Reader) -> Iterator[str]:
    for name in reader.names:
        if hold := kill_holds.in_force(reader.connection, name):
            since = rfc3339(hold.since)
            yield f"Automatic kills in {name!r} are held, since {since}. To let them go on: yarnline release-kills"


def notes(reader: Reader, query: Query, filters: Filters, about_now: bool = True) -> Iterator[str]:
    """`about_now` is false for a reader who already knows whether the recording is up to date."""
    if query.name == "alerts":
        yield from delivery_troubles(reader, filters.now)
    if query.name == "leaks":
        yield from held_kills(reader)
    if filters.own.get("vcore_hour_price"):
        yield _VCORES
    for kind, horizon in lookups.horizons(reader).items() if query.loses_pruned else ():
        if kind in query.loses_pruned and (filters.window[0] or 0) < horizon:
            yield f"The {kind} that ended before {rfc3339(horizon)} have been pruned. Their usage is kept."
    if query.of_cluster:
        yield from _unrecorded(reader, filters, about_now)


def _unrecorded(reader: Reader, filters: Filters, about_now: bool) -> Iterator[str]:
    since, until = filters.window
    if filters.at is not None and filters.at > filters.now:
        yield "This time is in the future. The answer is what was last recorded."
    if until is not None and (first := lookups.first_run(reader)) and until <= first:
        yield f"Recording began at {rfc3339(first)}. Earlier apps are known only if the RM had them, or by import."
    if (instant := filters.now if until is None and about_now else filters.at) is not None:
        for gap in list_gaps(reader, replace(filters, at=instant), RM).rows(None):
            when = f"{duration(instant - gap['since'])} {'ago' if filters.at is None else 'earlier'}"
            last_read = f"the cluster {gap['cluster']!r} was last read at {rfc3339(gap['since'])}"
            yield f"This falls in a gap: {last_read}, {when}."
    if filters.at is None and (since is not None or until is not None):
        closed = [gap for gap in list_gaps(reader, filters, RM).rows(None) if gap["until"] or until is not None]
        if closed:
            yield f"The cluster was not read for part of this time ({plural(len(closed), 'gap')}). See: yarnline gaps"
