"""What differs between two instants."""

from collections.abc import Iterator
from typing import Any, Final

from sqlalchemy import select

from store import journal
from store.archive.scope import Scope
from store.database import AnyRow
from store.queries.events import change
from store.reading.answers import Answer, Archived, By, selected
from store.reading.columns import (
    CLUSTER,
    FIELDS,
    TEXT,
    TIME,
    Cell,
    Record,
)
from store.reading.filters import Filters
from store.reading.query import query
from store.reading.reader import Reader
from store.schema import aggregates, events
from yarnmodel.errors import FilterError

COLUMNS: Final = (
    CLUSTER,
    TEXT("kind", "Without a filter: app, queue, node, cluster or leak"),
    TEXT("entity"),
    TEXT("name", "An app's"),
    TEXT("from", "Its state at the start"),
    TEXT("to", "Its state at the end"),
    FIELDS("before", "The fields that differ, as they were"),
    FIELDS("after", "The same, as they became"),
    TIME("last_at", "Its last change"),
)
_USUAL_KINDS: Final = ("app", "queue", "node", "cluster", "leak")


def _change(row: Record) -> str:
    return change(None if row["from"] == row["to"] else row["from"], row["to"], row["after"] if row["from"] else {})


@query(
    "changes",
    "list what differs between two instants, by kind",
    filters=("kind", "since", "until"),
    columns=COLUMNS,
    table=(
        Cell("ENTITY", "entity"),
        Cell("NAME", "name", 2, elastic=True),
        Cell("CHANGE", _change, elastic=True),
        Cell("LAST", "last_at", 1),
    ),
    loses_pruned=["apps"],
)
def list_changes(reader: Reader, filters: Filters) -> Answer:
    """One row for each entity that is not the same at the two ends of the window, or that came and went."""
    if filters.since is None:
        raise FilterError("since", "it is missing. Give a time, like '1h ago'")
    since, until = filters.since, filters.now if filters.until is None else filters.until
    key = [events.c[name] for name in journal.ENTITY_COLUMNS]
    kinds = journal.of_kinds(filters.kind or _USUAL_KINDS)
    touched = select(*key).where(events.c.at > since, events.c.at <= until, kinds)
    each = touched.distinct().subquery()
    statement = select(each).join_from(each, aggregates, aggregates.c.id == each.c.aggregate).where(reader.in_cluster())

    def records(rows: list[AnyRow]) -> Iterator[Record | None]:
        keys = [(row.aggregate, row.kind, row.attempt, row.number) for row in rows]
        histories, named = journal.histories(reader.words, keys), reader.named(key[0] for key in keys)
        for row, entity in zip(rows, keys, strict=True):
            before, after = histories[entity].until(since), histories[entity].until(until)
            changed = [
                name for name, value in after.fields.items() if before.events and before.fields.get(name) != value
            ]
            if not changed and before.state == after.state:
                yield None
                continue
            yield {
                "cluster": named[row.aggregate][0],
                "kind": after.entity.kind.value,
                "entity": after.entity.id,
                "name": after.fields.get("name"),
                "from": before.state,
                "to": after.state,
                "before": {name: before.fields.get(name) for name in changed},
                "after": {name: after.fields[name] for name in changed} if before.events else after.fields,
                "last_at": after.events[-1].at,
            }

    def order(columns: Any) -> list[By]:
        return [By(-columns.kind), By(columns.aggregate), By(columns.attempt), By(columns.number)]

    archived = Archived(touched, order(events.c), Scope(events, since, until), by_time=False)
    return selected(
        reader, statement, order(each.c), records, True, archived=archived if "container" in filters.kind else None
    )
