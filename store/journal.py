"""Read and append events."""

import json
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Final

from sqlalchemy import ColumnElement, Dialect, FromClause, Text, and_, bindparam, exists, func, select, text, true

from store import bulk
from store.archive.reading import Archive
from store.database import AnyRow, AnySelect, json_rows, literal_rows
from store.schema import KIND_CODES, KINDS, NOT_OF_APPS, NOT_OF_CONTAINERS, aggregates, attempts, events
from store.words import Words
from yarnmodel.events import Event, History
from yarnmodel.ids import Entity, Kind, Place, entity_at

ENTITY_COLUMNS: Final = ("aggregate", "kind", "attempt", "number")
Key = tuple[int, int, int, int]
"""An entity, in the values of ENTITY_COLUMNS."""
_IN_ORDER: Final = itemgetter(slice(6))
_NAME: Final = len(events.c)
_OF_EVENT: Final = itemgetter(slice(len(ENTITY_COLUMNS), _NAME))


def key_of(aggregate: int, kind: Kind, attempt: int = 0, number: int = 0) -> Key:
    return aggregate, KIND_CODES[kind], attempt, number


def append(words: Words, new: Iterable[tuple[Key, Event]]) -> None:
    word, pack = words.id, words.pack
    rows = [
        (
            *key,
            event.at,
            event.seq,
            event.reported,
            word(event.source),
            event.recorded_at - event.at,
            event.state and word(event.state),
            pack(event.fields),
            event.replaces,
        )
        for key, event in new
    ]
    bulk.insert_values(words.connection, events, rows)


def with_aggregates(events_first: bool = False) -> AnySelect:
    """The rows that `event_of` reads. With `events_first`, the planner cannot go through the events app by app."""
    named = (aggregates.c.name.label("aggregate_name"), aggregates.c.kind.label("aggregate_kind"), aggregates.c.cluster)
    aggregate = events.c.aggregate + 0 if events_first else events.c.aggregate
    return select(events, *named).join_from(events, aggregates, aggregates.c.id == aggregate)


def event_of(words: Words, row: AnyRow) -> Event:
    return next(_grouped(words, [row]))[2][0]


def unreplaced(table: FromClause) -> ColumnElement[bool]:
    later = events.alias()
    return ~exists().where(later.c.aggregate == table.c.aggregate, later.c.replaces == table.c.seq)


def of_kinds(kinds: Collection[str]) -> ColumnElement[bool]:
    """Nearly all events are of containers, so the other kinds have smaller indexes by time."""
    codes = sorted(KIND_CODES[Kind(kind)] for kind in kinds)
    smaller = NOT_OF_APPS if codes[0] > KIND_CODES[Kind.ATTEMPT] else NOT_OF_CONTAINERS
    return and_(events.c.kind.in_(codes), text(f"events.{smaller}")) if codes[0] else events.c.kind.in_(codes)


def histories(words: Words, keys: Sequence[Key], archived: Container[int] | None = None) -> dict[Key, History]:
    """The histories of those entities that have one. `archived` narrows the aggregates sought in the archive."""
    found = {key: History(own[0].entity, own) for key, _, own in stored_events(words, keys)}
    missing = [
        (key[0], *key[2:])
        for key in keys
        if key[1] == KIND_CODES[Kind.CONTAINER] and (archived is None or key[0] in archived) and key not in found
    ]
    if missing:
        rows = sorted(Archive(words).events_of(missing), key=_IN_ORDER)
        found |= {key: History(own[0].entity, own) for key, _, own in _grouped(words, rows)}
    return found


def stored_events(words: Words, keys: Sequence[Key]) -> Iterator[tuple[Key, str, list[Event]]]:
    """For each of these entities in the database, its aggregate's name and all its events, in time order."""
    rows = (
        words.connection.execute(_by_keys(words.connection.dialect), {"keys": json.dumps(keys)}).all() if keys else []
    )
    return _grouped(words, sorted(rows, key=_IN_ORDER))


def own_histories(words: Words, aggregates: Iterable[int], kind: Kind) -> dict[int, History]:
    """By aggregate, the history of its one entity of this kind: the app, service, queue or node itself."""
    return {key[0]: history for key, history in histories(words, [key_of(each, kind) for each in aggregates]).items()}


def last_retries(words: Words, apps: Sequence[int]) -> dict[int, int]:
    """When the last attempt began, for those of these apps that had several."""
    wanted = literal_rows(words.connection, ["aggregate"], [[app] for app in apps])
    query = select(attempts.c.aggregate, func.max(attempts.c.attempt))
    query = query.join(wanted, wanted.c.aggregate == attempts.c.aggregate).where(attempts.c.attempt > 1)
    rows = words.connection.execute(query.group_by(attempts.c.aggregate))
    found = histories(words, [key_of(app, Kind.ATTEMPT, last) for app, last in rows])
    return {key[0]: history.started_at for key, history in found.items()}


@cache
def _by_keys(dialect: Dialect) -> AnySelect:
    """Every commit asks this, and making the statement would cost more than running it."""
    wanted = json_rows(dialect, ENTITY_COLUMNS, bindparam("keys", type_=Text))
    matching = and_(*(events.c[name] == wanted.c[name] for name in ENTITY_COLUMNS))
    if dialect.name == "sqlite":
        return with_aggregates().join(wanted, matching)
    # OFFSET keeps this one look-up for each key. Until a new table is analysed, PostgreSQL would rather scan it.
    own = with_aggregates().where(matching).correlate(wanted).offset(0).lateral()
    return select(own).join_from(wanted, own, true())


def folded(words: Words, rows: Iterable[AnyRow]) -> Iterator[tuple[Key, History]]:
    """Fold rows that are in the order of their entities."""
    return ((key, History(own[0].entity, own)) for key, _, own in _grouped(words, rows))


def _grouped(words: Words, rows: Iterable[AnyRow]) -> Iterator[tuple[Key, str, list[Event]]]:
    """Each row has the columns of `events`, and then its aggregate's name and kind. An archived one lacks the kind."""
    text, unpack = words.text, words.unpack
    for key, group in groupby(rows, itemgetter(0, 1, 2, 3)):
        own = list(group)
        name, kind = own[0][_NAME], KINDS[key[1]]
        entity = entity_at(
            Place(Entity(Kind.APP if kind is Kind.CONTAINER else KINDS[own[0].aggregate_kind], name), kind, *key[2:])
        )
        yield (
            key,
            name,
            [
                Event(
                    entity, seq, at, reported, text(source), at + after, state and text(state), unpack(fields), replaces
                )
                for at, seq, reported, source, after, state, fields, replaces in map(_OF_EVENT, own)
            ],
        )
