"""What happened in a range, in time order, without the routine of containers and attempts."""

import heapq
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Final

from sqlalchemy import select

from store import journal
from store.queries import containers as container_query
from store.queries.events import list_events
from store.reading.columns import Record
from store.reading.filters import Filters
from store.reading.reader import Reader
from store.schema import containers
from store.timeline.leaves import Chooser

_KINDS: Final = ("app", "attempt", "queue", "node", "cluster", "leak", "service")
_BAD_STATES: Final = frozenset({"FAILED", "KILLED", "LOST", "UNHEALTHY", "LEAKED"})


def happenings(reader: Reader, since: int, until: int, only_failures: bool, most: int) -> list[Record]:
    """The first rows of `events`, each with `failure`. Of containers, only the bad endings are among them."""
    every = list_events(reader, Filters(now=until, since=since, until=until, kind=_KINDS)).rows(None)
    marked = (event | {"failure": _is_failure(event)} for event in every)
    wanted = (event for event in marked if event["failure"] or not (only_failures or _is_routine(event)))
    return list(islice(heapq.merge(wanted, _bad_endings(reader, since, until, most), key=itemgetter("at")), most))


def _is_failure(event: Record) -> bool:
    return event["to"] in _BAD_STATES or event["fields"].get("outcome") in ("failed", "killed")


def _is_routine(event: Record) -> bool:
    if event["kind"] == "attempt":  # Only the start of a retry is news.
        return bool(event["from"]) or not event["to"] or int(event["entity"].rpartition("_")[2]) == 1
    return (
        event["kind"] == "app"
        and not event["to"]
        and not event["fields"].keys() & {"queue", "priority", "waiting_reason", "newly_preempted"}
    )


def _bad_endings(reader: Reader, since: int, until: int, most: int) -> Iterator[Record]:
    """No index has them in order. So they are read in growing steps, of which a busy cluster needs only the first."""
    row, key, step = containers.c, list(containers.primary_key), 60_000
    while since < until:
        chooser = Chooser(reader, since - 1, end := min(since + step, until), until)
        query = select(row.live_until, *key).where(chooser.bad_container, row.live_until >= since, row.live_until < end)
        first = sorted(chooser.container_rows(query.order_by(row.live_until, *key).limit(most), None), key=tuple)[:most]
        histories = journal.histories(reader.words, keys := list(map(container_query.key_of, first)))
        endings = filter(None, (histories[each].ending for each in keys))
        yield from (ending.as_row(reader.names[0], None) | {"failure": True} for ending in endings)
        since, step = end, 4 * step
