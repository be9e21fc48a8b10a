"""List events."""

from collections.abc import Iterator
from typing import Final

from sqlalchemy import ColumnElement, select, tuple_

from store import journal
from store.archive.reading import APP_ID, REPLACED, STATE_BEFORE
from store.archive.scope import Scope
from store.database import AnyRow, in_byte_order
from store.reading.answers import Answer, Archived, By, selected
from store.reading.columns import (
    CLUSTER,
    FIELDS,
    TEXT,
    TIME,
    Cell,
    Record,
)
from store.reading.filters import Filter, Filters
from store.reading.query import query
from store.reading.reader import Reader, among
from store.schema import KIND_CODES, aggregates, events
from yarnmodel.events import Fields, with_times_written
from yarnmodel.ids import Entity, Kind, find_id, place_of
from yarnmodel.text import pairs
from yarnmodel.times import local

ENTITY: Final = Filter(
    "entity", "ID", "of this app, attempt, container, queue or node", lambda text: find_id(text) or text
)
_LONG: Final = (
    "diagnostics",
    "tracking_url",
    "log_url",
    "address",
    "exited_with",
    "state_store",
    "stderr",
    "stdout",
    "other_logs",
    "signature",
    "advice",
)
COLUMNS: Final = (
    CLUSTER,
    TEXT(
        "id",
        "cluster/aggregate/number, where the aggregate is the app's id, the queue's path, the node's id or cluster",
    ),
    TIME("at", "When it happened"),
    TEXT("precision", "Whether that time was reported or observed"),
    TEXT("kind", ", ".join(Kind)),
    TEXT("entity", "YARN's id, or the queue's path"),
    TEXT("from", "The state before. It is null on a first sighting"),
    TEXT("to", "The new state. Both are null when something else changed"),
    FIELDS("fields", "What else changed, like queue for a move"),
    TEXT("source", "Who said so: rm, nm, livy, push, rm-log or ats"),
    TIME("recorded_at", "When yarnline read it"),
    TEXT("replaces", "The id of an event that this one corrects. That one stays in the store, and is not listed"),
)


def change(old: str | None, new: str | None, fields: Fields) -> str:
    """A change in one line, without the fields that are long."""
    shown = {name: value for name, value in with_times_written(fields).items() if name not in _LONG and value != []}
    return " ".join(filter(None, [new, old and f"(was {old})", pairs(shown)]))


@query(
    "events",
    "list what changed, oldest first",
    filters=(ENTITY, "app", "kind", "since", "until"),
    columns=COLUMNS,
    table=(
        Cell("AT ({zone})", lambda event: local(event["at"]) + "~" * (event["precision"] == "observed")),
        Cell("ENTITY", "entity"),
        Cell("CHANGE", lambda event: change(event["from"], event["to"], event["fields"]), elastic=True),
    ),
    loses_pruned=["apps", "containers"],
)
def list_events(reader: Reader, filters: Filters, entity: Entity | str | None = None) -> Answer:
    earlier = events.alias()
    state_before = (
        earlier.select()
        .with_only_columns(earlier.c.state)
        .where(
            *(earlier.c[name] == events.c[name] for name in journal.ENTITY_COLUMNS),
            tuple_(earlier.c.at, earlier.c.seq) < tuple_(events.c.at, events.c.seq),
            earlier.c.state.is_not(None),
            journal.unreplaced(earlier),
        )
        .order_by(earlier.c.at.desc(), earlier.c.seq.desc())
        .limit(1)
    )
    statement = journal.with_aggregates(events_first=not (entity or filters.app))
    statement = statement.add_columns(state_before.scalar_subquery().label("state_before"))
    owners, conditions = _owners(reader, filters, entity), list(_conditions(filters, entity))
    conditions += [] if owners is None else [events.c.aggregate.in_(owners)]
    statement = statement.where(reader.in_cluster(), journal.unreplaced(events), *conditions)
    at = events.c.at if owners is None else events.c.at + 0  # One app's events are not sought among all.

    def order(name: ColumnElement[str]) -> list[By]:
        return [By(column) for column in (at, name, events.c.seq, events.c.aggregate)]

    def records(rows: list[AnyRow]) -> Iterator[Record]:
        named = reader.named(row.aggregate for row in rows)
        for row in rows:
            state_before = row.state_before and reader.words.text(row.state_before)
            yield journal.event_of(reader.words, row).as_row(named[row.aggregate][0], state_before)

    archived = None
    if (entity.kind is Kind.CONTAINER if isinstance(entity, Entity) else True) and among("container", filters.kind):
        old = select(events, APP_ID, STATE_BEFORE).where(~REPLACED, *conditions)
        archived = Archived(old, order(APP_ID), Scope(events, filters.since, filters.until, owners))
    by_name = in_byte_order(reader.connection, aggregates.c.name)
    return selected(reader, statement, order(by_name), records, newest_last=True, archived=archived)


def _owners(reader: Reader, filters: Filters, entity: Entity | str | None) -> list[int] | None:
    """The aggregates that the filters name, if they name any."""
    names = {filters.app} if filters.app else None
    if entity:
        own = {place_of(entity).aggregate.id} if isinstance(entity, Entity) else {entity, f"root.{entity}"}
        names = own if names is None else own & names
    return None if names is None else reader.aggregates_named(*names)


def _conditions(filters: Filters, entity: Entity | str | None) -> Iterator[ColumnElement[bool]]:
    if isinstance(entity, Entity):
        place = place_of(entity)
        yield events.c.kind.in_([KIND_CODES[place.kind], *([KIND_CODES[Kind.LEAK]] if "leak" in filters.kind else [])])
        yield from (events.c.attempt == place.attempt, events.c.number == place.number)
    if filters.kind:
        yield journal.of_kinds(filters.kind)
    if filters.since is not None or not (entity or filters.app):  # A bound makes SQLite follow the index by time.
        yield events.c.at >= (filters.since or 0)
    if filters.until is not None:
        yield events.c.at < filters.until
