"""The timeline: a tree of lifetimes, of which only what is open is read, and only as much as a screen can hold."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, Final

from sqlalchemy import case, func, select, union_all

from store import journal
from store.archive.scope import Scope
from store.database import AnyRow, AnySelect
from store.queries import apps as app_query
from store.queries import containers as container_query
from store.queries import events, gaps, levels
from store.queries.apps import find_app
from store.reading import lookups
from store.reading.columns import (
    Record,
)
from store.reading.filters import END_OF_TIME, Filters
from store.reading.reader import Reader, contains
from store.reading.topology import rows_of
from store.schema import aggregates, apps, attempts, containers, topology
from store.spans import Only, in_two, overlapping
from store.words import ids_of
from yarnmodel.events import History
from yarnmodel.ids import Kind, is_on
from yarnmodel.observations import NM_PREFIX
from yarnmodel.states import END_STATES, in_queue, same_queue

_MOST_BRANCHES: Final = 60
_MOST_LEAVES: Final = 40
_OPEN_AT_FIRST: Final = 6
_MOST_MARKS: Final = 200
_MOST_BARS: Final = 50


def timeline(reader: Reader, filters: Filters, by_node: bool, toggled: Collection[str]) -> Record:
    """`toggled` names the rows that are open though they would be closed, or the other way round."""
    tree = _Tree(reader, filters, toggled)
    rows = tree.of_app() if filters.app else tree.by_node() if by_node else tree.by_queue()
    window = Filters(now=filters.now, since=filters.since, until=filters.until)
    marks = events.list_events(reader, replace(window, kind=("cluster", "queue", "leak"))).rows(_MOST_MARKS)
    return {
        "rows": list(rows),
        "last_read": max((at for _, _, at in lookups.last_reads(reader)), default=None),
        "marks": [
            mark
            for mark in marks
            if mark["to"] == "LEAKED" or (mark["kind"] != "leak" and (mark["from"] or not mark["to"]))
        ],
        "gaps": [
            gap
            for gap in gaps.list_gaps(reader, window).rows(_MOST_MARKS * 100)
            if not gap["source"].startswith((NM_PREFIX, "livy", "rm/"))
        ],
    }


class _Tree:
    def __init__(self, reader: Reader, filters: Filters, toggled: Collection[str]) -> None:
        self._reader, self._filters, self._toggled = reader, filters, toggled

    def of_app(self) -> Iterator[Record]:
        return self._apps([find_app(self._reader, self._filters.app)], 0, usually_open=True)

    def by_queue(self) -> Iterator[Record]:
        reader, filters = self._reader, self._filters
        top = reader.full_queue(filters.queue)
        queues = [
            (aggregate, history)
            for aggregate, history in self._members(Kind.QUEUE)
            if history.fields.get("leaf") and in_queue(history.entity.id, top)
        ]
        for row in self._branches(queues, usually_open=len(queues) <= _OPEN_AT_FIRST or bool(filters.search)):
            yield row
            if row.get("open"):
                words = reader.matching_words(row["id"].rpartition(".")[2], lambda path: same_queue(path, row["id"]))  # noqa: B023
                query = app_query.everything().where(
                    reader.in_cluster(), apps.c.pruned.is_(None), apps.c.queue.in_(words)
                )
                query = query.where(*app_query.conditions(reader, replace(filters, queue=None, node=None)))
                troubled = case((apps.c.outcome.in_(ids_of("failed", "killed", "unknown")), 0), else_=1)
                longest = func.coalesce(apps.c.live_until, END_OF_TIME) - apps.c.live_from
                found, more = self._first(query, troubled, longest.desc())
                yield from self._apps(sorted(found, key=lambda app: app.live_from), 1, usually_open=False)
                yield from _more(more, "apps", 1, row["id"])

    def by_node(self) -> Iterator[Record]:
        reader, filters = self._reader, self._filters
        nodes = [
            (aggregate, history)
            for aggregate, history in self._members(Kind.NODE)
            if not filters.node or is_on(history.entity.id, filters.node)
        ]
        nodes.sort(key=lambda node: {event.state for event in node[1].events} <= {"RUNNING", None})
        for row in self._branches(nodes, usually_open=len(nodes) <= _OPEN_AT_FIRST):
            yield row
            if row.get("open"):
                named = select(aggregates.c.id).where(contains(aggregates.c.name, filters.search or ""))
                found = [containers.c.aggregate.in_(reader.connection.scalars(named).all())] if filters.search else []
                node = reader.connection.scalars(ids_of(row["id"])).all()
                yield from self._containers(found, 1, row["id"], None, (containers.c.node, node))

    def _members(self, kind: Kind) -> list[tuple[int, History]]:
        query = rows_of(self._reader, kind, topology.c.live | (topology.c.since > (self._filters.since or 0)))
        numbers = self._reader.connection.scalars(query.with_only_columns(topology.c.aggregate))
        found = journal.own_histories(self._reader.words, numbers, kind)
        return sorted(found.items(), key=lambda member: member[1].entity.id)

    def _branches(self, members: list[tuple[int, History]], usually_open: bool) -> Iterator[Record]:
        shown = members[:_MOST_BRANCHES]
        times, found = levels.thinned(
            self._reader,
            [aggregate for aggregate, _ in shown],
            self._filters,
            any(history.entity.kind is Kind.NODE for _, history in shown),
        )
        for aggregate, history in shown:
            name = history.entity.id
            strip = {"times": times, "mb": [level.get("allocated_mb") for level in found[aggregate]]}
            yield self._row(history, 0, name, usually_open) | {"strip": strip}
        yield from _more(len(members) - len(shown), "queues or nodes", 0, "")

    def _apps(self, rows: list[AnyRow], depth: int, usually_open: bool) -> Iterator[Record]:
        found = journal.own_histories(self._reader.words, (row.aggregate for row in rows), Kind.APP)
        for row in rows:
            app = found[row.aggregate]
            shown = self._row(app, depth, app.fields.get("name") or row.id, usually_open)
            yield shown | {"note": f"{app.fields.get('user')} · {row.id.rpartition('_')[2]}"}
            if not shown["open"]:
                continue
            known = select(attempts.c.attempt).where(attempts.c.aggregate == row.aggregate)
            used = select(containers.c.attempt).filter_by(aggregate=row.aggregate).group_by(containers.c.attempt)
            held = self._reader.containers(used, Scope(containers, aggregates=[row.aggregate]))
            numbers = sorted({*self._reader.connection.scalars(known), *(each.attempt for each in held)})
            tries = journal.histories(
                self._reader.words, [journal.key_of(row.aggregate, Kind.ATTEMPT, number) for number in numbers]
            )
            for number in numbers[-_MOST_LEAVES:]:
                attempt = tries.get(journal.key_of(row.aggregate, Kind.ATTEMPT, number))
                own = attempt and self._row(attempt, depth + 1, f"attempt {number}", True)
                yield from [own] if own else []
                if not own or own["open"]:
                    its = [containers.c.aggregate == row.aggregate, containers.c.attempt == number]
                    yield from self._containers(its, depth + 2, f"{row.id}/{number}", [row.aggregate])

    def _containers(
        self, conditions: list[Any], depth: int, parent: str, app: list[int] | None, only: Only | None = None
    ) -> Iterator[Record]:
        (since, until), key, reader = self._filters.window, list(containers.primary_key), self._reader
        fine = case((reader.one_of(containers.c.ending, ("failed", "node_lost", "preempted")), 0), else_=1)
        lean = select(*key, containers.c.live_from, fine.label("fine")).where(*conditions)
        stored = lean if app else lean.where(*reader.containers_in_cluster())
        shown = union_all(*in_two(containers, stored, since, until, only)).subquery()
        rows, more = self._first(
            select(shown), shown.c.fine, shown.c.live_from.desc(), *shown.c["aggregate", "attempt", "number"]
        )
        old = lean.where(overlapping(containers, since, until), *([only[0].in_(only[1])] if only else []))
        scope, total = Scope(containers, since, until, app), len(rows) + more
        rows += reader.archive.rows(old.order_by(fine, containers.c.live_from.desc(), *key).limit(_MOST_LEAVES), scope)
        total += sum(row[0] for row in reader.archive.rows(old.with_only_columns(func.count(key[0])), scope))
        rows = sorted(rows, key=lambda row: (row.fine, -row.live_from, *row[:3]))[:_MOST_LEAVES]
        more = total - len(rows)
        found = journal.histories(self._reader.words, [container_query.key_of(row) for row in rows])
        for row in sorted(rows, key=lambda row: (row.live_from, row.number)):
            history = found[container_query.key_of(row)]
            label = "_".join(history.entity.id.split("_")[-3:])
            yield self._row(history, depth, label, None) | {"note": history.fields.get("node") if depth > 1 else None}
        yield from _more(more, "containers", depth, parent)

    def _first(self, query: AnySelect, *order: object) -> tuple[list[AnyRow], int]:
        """The most telling rows, and how many others there are."""
        connection = self._reader.connection
        rows = list(connection.execute(query.order_by(*order).limit(_MOST_LEAVES)))  # type: ignore[arg-type]
        if len(rows) < _MOST_LEAVES:
            return rows, 0
        return rows, connection.execute(select(func.count()).select_from(query.subquery())).scalar_one() - len(rows)

    def _row(self, history: History, depth: int, label: str, usually_open: bool | None) -> Record:
        name, (since, until) = history.entity.id, self._filters.window
        bars = [
            bar
            for bar in _bars(history)
            if bar["since"] < (until or END_OF_TIME) and (bar["until"] or END_OF_TIME) >= (since or 0)
        ]
        is_open = None if usually_open is None else usually_open != (name in self._toggled)
        return {
            "id": name,
            "kind": history.entity.kind.value,
            "depth": depth,
            "label": label,
            "open": is_open,
            "bars": bars[-_MOST_BARS:],
        }


def _bars(history: History) -> Iterator[Record]:
    """A bar for each state. Until the first poll, the state is not known. The last bar carries the ending."""
    steps = [(event.at, event.state, event.reported) for event in history.events if event.state]
    started_at, fields = history.fields.get("started_at"), history.fields
    if started_at and (not steps or started_at < steps[0][0]):
        steps.insert(0, (started_at, None, True))  # type: ignore[arg-type]
    ends = END_STATES[history.entity.kind]
    for (since, state, exact), following in zip(steps, [*steps[1:], None], strict=False):
        if state in ends and len(steps) > 1:
            continue
        until, next_state, exact_until = following or ((since, state, exact) if state in ends else (None, None, False))
        ending = (fields.get("outcome") or fields.get("ending") or next_state) if next_state in ends else None
        yield {
            "since": since,
            "until": until,
            "state": None if state in ends else state,
            "exact": [exact, exact_until],
            "ending": ending,
        }


def _more(count: int, what: str, depth: int, parent: str) -> Iterator[Record]:
    if count > 0:
        yield {"id": f"{parent}/more", "kind": "more", "depth": depth, "label": f"{count:,} more {what}", "bars": []}
