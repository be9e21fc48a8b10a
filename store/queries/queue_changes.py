"""What each change to a queue did to its waits and its allocation."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Final

from sqlalchemy import select

from store import journal
from store.database import AnyRow
from store.queries.audit import refresh_behind
from store.queries.capacity import list_capacity
from store.queries.waits import list_waits
from store.reading import lookups
from store.reading.answers import Answer, By, selected
from store.reading.columns import CLUSTER, FIELDS, INTEGER, MB, MILLISECONDS, TEXT, TIME, Cell, Record, pick
from store.reading.filters import END_OF_TIME, Filter, Filters
from store.reading.query import query
from store.reading.reader import Reader
from store.schema import aggregates, events
from yarnmodel.deeds import changes_to_queue, in_words
from yarnmodel.ids import Kind
from yarnmodel.states import GONE, in_queue
from yarnmodel.text import memory
from yarnmodel.times import duration, parse_duration
from yarnmodel.units import DAY_MS

_COMPARED: Final = (
    INTEGER("apps", "Those that were submitted"),
    MILLISECONDS("median_wait_ms", "Only a leaf queue has waits"),
    MILLISECONDS("p95_wait_ms"),
    MB("allocated_mb", "On average"),
    MB("pending_mb"),
)
COLUMNS: Final = (
    CLUSTER,
    TIME("at"),
    TEXT("queue"),
    TEXT("actor", "Who ran refreshQueues just before, if the RM's log has been imported"),
    FIELDS("before", "The settings that changed, as they were"),
    FIELDS("after"),
    MILLISECONDS("period_ms", "The length of each of the two periods. No other change to the queue lies within them"),
    *(each._replace(name=f"{side}_{each.name}") for each in _COMPARED for side in ("before", "after")),
)


def _pair(heading: str, name: str, show: Callable[[int], str], spare: int) -> Cell:
    def both(row: Record) -> str | None:
        values = [row[f"{side}_{name}"] for side in ("before", "after")]
        return " to ".join("-" if each is None else show(each) for each in values) if any(values) else None

    return Cell(heading, both, spare)


@query(
    "queue-changes",
    "list changes to queues, with waits and allocation in equal periods before and after, newest first",
    filters=(
        *("queue", "since", "until"),
        Filter("period", "DURATION", "the longest period to compare (default: 1d)", parse_duration),
    ),
    columns=COLUMNS,
    table=(
        Cell("AT", "at"),
        Cell("QUEUE", "queue"),
        Cell("ACTOR", "actor", 3),
        Cell("CHANGE", lambda row: in_words(row["before"], row["after"]), elastic=True),
        Cell("PERIOD", "period_ms", 2),
        _pair("APPS", "apps", str, 5),
        _pair("MEDIAN WAIT", "median_wait_ms", duration, 0),
        _pair("95% WAIT", "p95_wait_ms", duration, 6),
        _pair("ALLOCATED", "allocated_mb", memory, 1),
        _pair("PENDING", "pending_mb", memory, 4),
    ),
)
def list_queue_changes(reader: Reader, filters: Filters, period: int = DAY_MS) -> Answer:
    """A queue that comes or goes has nothing to compare, and is only in `audit`."""
    row, top = events.c, reader.full_queue(filters.queue)
    statement = select(row.at, row.aggregate, row.seq, aggregates.c.cluster).where(journal.of_kinds([Kind.QUEUE]))
    statement = statement.where(aggregates.c.id == row.aggregate + 0, reader.in_cluster(), row.seq > 1)
    statement = statement.where(row.at >= (filters.since or 0), row.at < (filters.until or END_OF_TIME))
    of_cluster = cache(reader.of)

    def records(rows: list[AnyRow]) -> Iterator[Record | None]:
        histories = journal.own_histories(reader.words, {each.aggregate for each in rows}, Kind.QUEUE)
        for each in rows:
            queue, own = histories[each.aggregate], of_cluster(reader.clusters[each.cluster].name)
            changes = {event.seq: (event.at, before, after) for event, before, after in changes_to_queue(queue)}
            at, before, after = changes.get(each.seq, (0, {}, {}))
            if not (at and in_queue(queue.entity.id, top)) or GONE in (before.get("state"), after.get("state")):
                yield None
                continue
            last_read = min(filters.now, rm.at) if (rm := lookups.rm_state(own)) else filters.now
            others = (queue.events[0].at, last_read, *(other for other, _, _ in changes.values() if other != at))
            length, command = (
                min(period, *(abs(other - at) for other in others)),
                refresh_behind(reader, own.names[0], at),
            )
            record = {"cluster": own.names[0], "at": at, "queue": queue.entity.id, "actor": command and command.actor}
            record |= {"before": before, "after": after, "period_ms": length}
            for side, since in (("before", at - length), ("after", at)):
                window = Filters(now=filters.now, queue=queue.entity.id, since=since, until=since + length)
                record |= {f"{side}_{name}": value for name, value in _figures(own, window).items()}
            yield pick(COLUMNS, record)

    order = [By(column, descending=True) for column in (row.at, row.aggregate, row.seq)]
    return selected(reader, statement, order, records, sifts=True)


def _figures(reader: Reader, window: Filters) -> Record:
    waits = list(list_waits(reader, window).rows(None))
    own = next((each for each in waits if each["queue"] == window.queue), {})
    levels = [each for each in list_capacity(reader, window).rows(None) if each["queue"] == window.queue]
    found = {
        name: sum(each[name] or 0 for each in levels) if levels else None for name in ("allocated_mb", "pending_mb")
    }
    waited = {"median_wait_ms": own.get("median_ms"), "p95_wait_ms": own.get("p95_ms")}
    return found | waited | {"apps": sum(each["apps"] for each in waits)}
