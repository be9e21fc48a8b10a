"""What happened in a range, in time order, without the routine of containers and attempts."""

import heapq
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Final, cast

from sqlalchemy import ColumnElement, select, text

from store import journal
from store.queries import containers as container_query
from store.queries.events import list_events
from store.reading.columns import Record
from store.reading.filters import Filters
from store.reading.reader import Reader
from store.schema import UNCLEAN_END, containers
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
    chooser, row, key = Chooser(reader, since - 1, until, until), containers.c, list(containers.primary_key)
    unclean = cast(ColumnElement[bool], text(UNCLEAN_END))  # It names the smaller index.
    query = select(row.live_until, *key).where(
        unclean, chooser.bad_container, row.live_until >= since, row.live_until < until
    )
    first = sorted(chooser.container_rows(query.order_by(row.live_until, *key).limit(most), None), key=tuple)[:most]
    histories = journal.histories(reader.words, keys := list(map(container_query.key_of, first)))
    for history in map(histories.__getitem__, keys):
        if history.ending:
            yield history.ending.as_row(reader.names[0], None) | {"failure": True}
