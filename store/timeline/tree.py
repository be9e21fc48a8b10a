"""A tree of lifetimes, of which only what is open is read. Whatever is left out has a row that leads to it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final

from sqlalchemy import ColumnElement, false, func, or_, select, text

from store import journal
from store.archive.scope import Scope
from store.database import AnyRow, among_numbers
from store.queries import apps as app_query
from store.queries import containers as container_query
from store.queries import gaps, levels
from store.reading.columns import Record
from store.reading.filters import END_OF_TIME, Filters
from store.reading.reader import Reader
from store.reading.topology import rows_of
from store.schema import UNCLEAN_END, apps, attempts, containers, topology
from store.spans import Only, overlapping
from store.timeline.bars import bars
from store.timeline.leaves import Chooser, Leaves
from store.words import ids_of
from yarnmodel.events import History
from yarnmodel.ids import SERIAL_BITS, Kind, find_id, host_of, is_on, place_of
from yarnmodel.observations import NM_PREFIX
from yarnmodel.states import in_queue, same_queue
from yarnmodel.text import plural

FIRST_LEAVES: Final = 40
MOST_LEAVES: Final = 1_000
NO_QUEUE: Final = "(no queue)"
_MOST_BRANCHES: Final = {Kind.QUEUE: 200, Kind.NODE: 60}
_BLOCK: Final = 50
_OPEN_AT_FIRST: Final = 6
_MOST_BARS: Final = 50
_MOST_PROBES: Final = 25_000

_Member = tuple[int, History]


@dataclass(frozen=True)
class View:
    by_node: bool = False
    ending: tuple[str, ...] = ()
    folds: Mapping[str, int] = field(default_factory=dict)
    """For each row that the reader has opened or closed, how many leaves to show. 0 is closed."""


class Tree:
    """Of the filters, `app`, `queue` and `node` say where it is rooted. `search` and `user` narrow it."""

    def __init__(self, reader: Reader, filters: Filters, view: View, last_read: int) -> None:
        self._since, self._until = filters.since or 0, filters.until or filters.now
        self._reader, self._filters, self._view = reader, filters, view
        self._chooser = Chooser(reader, self._since, self._until, last_read)
        self._named = find_id(filters.search or "")
        self._blind = defaultdict(list)
        for gap in gaps.list_gaps(reader, Filters(now=filters.now, since=self._since, until=self._until)).rows(None):
            self._blind[gap["source"]].append([gap["since"], gap["until"]])

    def rows(self) -> Iterator[Record]:
        if self._filters.app:
            return self._apps([app_query.find_app(self._reader, self._filters.app)], 0, usually_open=True)
        return self._by_node() if self._view.by_node else self._by_queue()

    def _by_queue(self) -> Iterator[Record]:
        reader, top = self._reader, self._reader.full_queue(self._filters.queue)
        leaves = [each for each in self._members(Kind.QUEUE) if each[1].fields.get("leaf")]
        queues, search = [each for each in leaves if in_queue(each[1].entity.id, top)], self._filters.search
        conditions = self._app_conditions(search)
        if self._view.ending:
            conditions.append(self._has_ending(conditions))
        used = app_query.everything().with_only_columns(apps.c.queue, maintain_column_froms=True)
        used = used.where(*conditions, overlapping(apps, self._since, self._until)).distinct()
        words = {word: reader.words.text(word) if word else "" for word in reader.connection.scalars(used)}
        own = {
            path: [word for word, name in words.items() if name and same_queue(name, path)]
            for path in (each[1].entity.id for each in leaves)
        }
        if narrowed := bool(search or self._filters.user or self._view.ending):
            queues = [each for each in queues if own[each[1].entity.id]]

        def under(row: Record, which: ColumnElement[bool]) -> Iterator[Record]:
            found = self._chooser.apps([*conditions, which], self._most(row["id"])) if row["open"] else None
            if found:
                listed = {"queue": None if row["id"] == NO_QUEUE else row["id"]}
                below = self._apps(
                    sorted(found.rows, key=lambda app: app.live_from), row["depth"] + 1, usually_open=False
                )
                yield from self._with_rest(row["id"], row["depth"] + 1, "app", found, below, listed)

        for row in self._branches(queues, narrowed):
            yield row
            if row["kind"] == "queue":
                yield from under(row, apps.c.queue.in_(own[row["id"]]))
        # YARN refuses an app for an unknown or a parent queue, and an import can tell of queues that were never polled.
        placed = {word for each in own.values() for word in each}
        if others := [word for word, name in words.items() if word not in placed and in_queue(name, top)]:
            yield (row := self._plain(NO_QUEUE, "group", 0, "In no known leaf queue", usually_open=True))
            yield from under(
                row, or_(apps.c.queue.in_(filter(None, others)), apps.c.queue.is_(None) if None in others else false())
            )

    def _by_node(self) -> Iterator[Record]:
        filters, search = self._filters, self._filters.search
        nodes = [
            each for each in self._members(Kind.NODE) if not filters.node or is_on(each[1].entity.id, filters.node)
        ]
        if search and (hosts := [each for each in nodes if search.lower() in each[1].entity.id.lower()]):
            nodes, search = hosts, None
        conditions, of_apps = self._container_conditions(search)
        if narrowed := bool(search or filters.user or self._view.ending):
            busy = set(map(self._reader.words.text, self._busy_nodes(conditions, of_apps, nodes)))
            nodes = [each for each in nodes if each[1].entity.id in busy]
        for row in self._branches(nodes, narrowed):
            yield row
            if row["kind"] == "node" and row["open"]:
                only = (containers.c.node, self._reader.connection.scalars(ids_of(row["id"])).all())
                yield from self._containers(row["id"], row["depth"] + 1, conditions, None, only, {"node": row["id"]})

    def _app_conditions(self, search: str | None) -> list[ColumnElement[bool]]:
        text = place_of(self._named).aggregate.id if search and self._named else search
        wanted = Filters(now=self._filters.now, user=self._filters.user, search=text)
        return [self._reader.in_cluster(), apps.c.pruned.is_(None), *app_query.matching(self._reader, wanted)]

    def _container_conditions(self, search: str | None) -> tuple[list[ColumnElement[bool]], list[int] | None]:
        """The conditions, and the apps that they allow, if not all."""
        conditions, of_apps = list(self._ending_and_id_conditions), None
        if search or self._filters.user:
            of_apps = self._apps_in_window(self._app_conditions(search))
            conditions.append(among_numbers(containers.c.aggregate + 0, of_apps))
        return conditions, of_apps

    @cached_property
    def _ending_and_id_conditions(self) -> list[ColumnElement[bool]]:
        """The conditions on a container's own row: its ending, and its id or number if one is searched for."""
        found = [self._reader.one_of(containers.c.ending, self._view.ending)] if self._view.ending else []
        search, row = self._filters.search or "", containers.c
        if self._named and (place := place_of(self._named)).kind is Kind.CONTAINER:
            found += [row.attempt == place.attempt, row.number == place.number]
            found += [false()] if self._filters.app not in (None, place.aggregate.id) else []
        elif self._filters.app and search and not self._named:
            # Within one app, a search that is not an id can only be a container's number, without the RM's epoch.
            serial = row.number % (1 << SERIAL_BITS)
            found.append(serial == int(search) if re.fullmatch("[0-9]{1,12}", search) else false())
        return found

    def _has_ending(self, wanted: list[ColumnElement[bool]]) -> ColumnElement[bool]:
        """Whether an app has a container with one of the endings. The search for a common one stops at the first."""
        reader, app, found = self._reader, containers.c.aggregate, list[int]()
        fitting = select(app).where(*self._ending_and_id_conditions)
        if reader.archive.exists:
            scope = Scope(containers, aggregates=self._apps_in_window(wanted))
            found += (row[0] for row in reader.archive.rows(fitting.group_by(app), scope))
        rare = {*self._view.ending} <= container_query.NEVER_CLEAN
        stored = (
            apps.c.aggregate.in_(fitting.where(text(UNCLEAN_END)))
            if rare
            else fitting.where(app == apps.c.aggregate).exists()
        )
        return stored | among_numbers(apps.c.aggregate + 0, found)

    def _apps_in_window(self, conditions: list[ColumnElement[bool]]) -> list[int]:
        """A container can outlive its app, so an app that is named need not be live in the window."""
        when = [] if self._named else [overlapping(apps, self._since, self._until)]
        query = app_query.everything().with_only_columns(apps.c.aggregate, maintain_column_froms=True)
        return sorted(self._reader.connection.scalars(query.where(*conditions, *when)))

    def _busy_nodes(
        self, conditions: list[ColumnElement[bool]], of_apps: list[int] | None, nodes: list[_Member]
    ) -> set[int]:
        """The words of the nodes that have a container which fits."""
        node = containers.c.node
        query = select(node).where(*conditions, (node + 0).is_not(None)).group_by(node + 0, node)
        if of_apps is None:
            only = (node, list(self._reader.words.ids([history.entity.id for _, history in nodes]).values()))
            return {row[0] for row in self._chooser.container_rows(query, None, only)}
        query = query.where(among_numbers(containers.c.aggregate, of_apps))
        return {row[0] for row in self._chooser.container_rows(query, of_apps)}

    def _members(self, kind: Kind) -> list[_Member]:
        query = rows_of(self._reader, kind, topology.c.live | (topology.c.since > self._since))
        numbers = self._reader.connection.scalars(query.with_only_columns(topology.c.aggregate))
        found = journal.own_histories(self._reader.words, numbers, kind)
        return sorted(found.items(), key=lambda member: member[1].entity.id)

    def _branches(self, members: list[_Member], narrowed: bool) -> Iterator[Record]:
        """Nodes in trouble come first. If there are too many for a screen, they come in blocks that open into rows."""
        if not members:
            return
        kind, troubled, sound = members[0][1].entity.kind, list[_Member](), list[_Member]()
        for member in members:
            (troubled if self._in_trouble(member[1]) else sound).append(member)
        if len(members) <= _MOST_BRANCHES[kind]:
            yield from self._branch_rows([*troubled, *sound], 0, len(members) <= _OPEN_AT_FIRST * (1 + narrowed))
            return
        if len(troubled) <= _BLOCK:
            yield from self._branch_rows(troubled, 0, usually_open=False)
        crowds = [sound] if len(troubled) <= _BLOCK else [troubled, sound]
        times, allocated = self._allocation([each for crowd in crowds for each in crowd])
        for block in (crowd[start : start + _BLOCK] for crowd in crowds for start in range(0, len(crowd), _BLOCK)):
            first, last = block[0][1].entity.id, block[-1][1].entity.id
            label = " to ".join(
                host_of(name).partition(".")[0] if kind is Kind.NODE else name for name in (first, last)
            )
            row = self._plain(f"from {first}", "group", 0, label, usually_open=False)
            columns = zip(*(allocated[number] for number, _ in block), strict=True)
            mb = [
                sum(known) if (known := [each for each in column if each is not None]) else None for column in columns
            ]
            note = plural(len(block), kind.value) + " in trouble" * self._in_trouble(block[0][1])
            yield row | {"note": note, "strip": {"times": times, "mb": mb}}
            if row["open"]:
                yield from self._branch_rows(block, 1, usually_open=False)

    def _in_trouble(self, member: History) -> bool:
        """Whether a node was not RUNNING, or was not read, at some time in the window."""
        if member.entity.kind is not Kind.NODE:
            return False
        return bool(self._gaps(member)) or any(
            bar["state"] != "RUNNING" or bar["ending"] == "LOST" for bar in self._bars(member)
        )

    def _branch_rows(self, members: list[_Member], depth: int, usually_open: bool) -> Iterator[Record]:
        times, allocated = self._allocation(members)
        for number, history in members:
            row = self._row(history, depth, history.entity.id, usually_open)
            yield row | {"strip": {"times": times, "mb": allocated[number]}}

    def _allocation(self, members: list[_Member]) -> tuple[list[int], dict[int, list[int | None]]]:
        if not members:
            return [], {}
        of_nodes, points = (
            members[0][1].entity.kind is Kind.NODE,
            min(max(_MOST_PROBES // len(members), 4), levels.POINTS),
        )
        times, found = levels.thinned(self._reader, [number for number, _ in members], self._filters, of_nodes, points)
        return times, {number: [level.get("allocated_mb") for level in own] for number, own in found.items()}

    def _apps(self, rows: list[AnyRow], depth: int, usually_open: bool) -> Iterator[Record]:
        reader, numbers, troubled = self._reader, sorted(row.aggregate for row in rows), Counter[int]()
        found = journal.own_histories(reader.words, numbers, Kind.APP)
        counting = select(containers.c.aggregate, func.count()).group_by(containers.c.aggregate)
        counting = counting.where(among_numbers(containers.c.aggregate, numbers), self._chooser.bad_container)
        for number, count in reader.containers(counting, Scope(containers, aggregates=numbers)):
            troubled[number] += count
        for row in rows:
            app = found[row.aggregate]
            shown = self._row(app, depth, app.fields.get("name") or row.id, usually_open or bool(self._named))
            yield shown | {"note": app.fields.get("user"), "troubled": troubled[row.aggregate]}
            if shown["open"]:
                yield from self._attempts(row, depth + 1)

    def _attempts(self, app: AnyRow, depth: int) -> Iterator[Record]:
        reader, own = self._reader, containers.c.aggregate == app.aggregate
        known = select(attempts.c.attempt).where(attempts.c.aggregate == app.aggregate)
        used = select(containers.c.attempt).where(own).group_by(containers.c.attempt)
        held = reader.containers(used, Scope(containers, aggregates=[app.aggregate]))
        numbers = sorted({*reader.connection.scalars(known), *(each.attempt for each in held)})
        shown = numbers[-self._most(app.id) :]
        keys = {number: journal.key_of(app.aggregate, Kind.ATTEMPT, number) for number in shown}
        tries = journal.histories(reader.words, list(keys.values()))

        for number, key in keys.items():
            row = self._row(tries[key], depth, f"attempt {number}", True) if key in tries else None
            yield from [row] if row else []
            if not row or row["open"]:
                its = [own, containers.c.attempt == number, *self._ending_and_id_conditions]
                yield from self._containers(f"{app.id}/{number}", depth + 1, its, app.aggregate, None, {"app": app.id})
        yield from self._more(app.id, depth, "attempt", len(numbers), len(shown), None)

    def _containers(
        self,
        parent: str,
        depth: int,
        conditions: list[ColumnElement[bool]],
        app: int | None,
        only: Only | None,
        listed: Record,
    ) -> Iterator[Record]:
        found = self._chooser.containers(conditions, self._most(parent), app, only)
        histories = journal.histories(self._reader.words, [container_query.key_of(row) for row in found.rows])
        owners = app_query.with_aggregates(self._reader, [] if app else sorted({row.aggregate for row in found.rows}))

        def rows() -> Iterator[Record]:
            for row in sorted(found.rows, key=lambda row: (row.live_from, *row[:3])):
                history, owner = histories[container_query.key_of(row)], owners.get(row.aggregate)
                number = history.entity.id.rpartition("_")[2]
                if app:
                    yield self._row(history, depth, number, None) | {"note": history.fields.get("node")}
                else:
                    label, user = (
                        (owner["name"] or owner["id"], f"{owner['user']} · ") if owner else (history.entity.id, "")
                    )
                    yield self._row(history, depth, label, None) | {"note": f"{user}{number}"}

        return self._with_rest(parent, depth, "container", found, rows(), listed)

    def _with_rest(
        self, parent: str, depth: int, noun: str, found: Leaves, rows: Iterator[Record], listed: Record
    ) -> Iterator[Record]:
        if found.density:
            yield self._plain(f"{parent}/all", "density", depth, f"All {plural(found.total, noun)}", None) | {
                "density": found.density
            }
        yield from rows
        yield from self._more(parent, depth, noun, found.total, len(found.rows), listed)

    def _more(
        self, parent: str, depth: int, noun: str, total: int, shown: int, listed: Record | None
    ) -> Iterator[Record]:
        """`listed` are the filters of the list that has them all."""
        if shown < total:
            following = min(5 * shown, MOST_LEAVES) if shown < MOST_LEAVES else None
            some = "" if not following else "Show " if following >= total else f"Show {following - shown:,} of "
            row = self._plain(f"{parent}/more", "more", depth, f"{some}{total - shown:,} more", None)
            yield row | {
                "parent": parent,
                "following": following,
                "list": listed and {"page": f"{noun}s", "filters": listed},
            }

    def _most(self, parent: str) -> int:
        return min(max(self._view.folds.get(parent, 0), FIRST_LEAVES), MOST_LEAVES)

    def _plain(self, name: str, kind: str, depth: int, label: str, usually_open: bool | None) -> Record:
        is_open = None if usually_open is None else bool(self._view.folds.get(name, usually_open))
        return {"id": name, "kind": kind, "depth": depth, "label": label, "open": is_open, "bars": []}

    def _row(self, history: History, depth: int, label: str, usually_open: bool | None) -> Record:
        row = self._plain(history.entity.id, history.entity.kind.value, depth, label, usually_open)
        found = self._bars(history)
        return row | {
            "bars": found[-_MOST_BARS:],
            "earlier_bars": max(len(found) - _MOST_BARS, 0),
            "gaps": self._gaps(history),
        }

    def _bars(self, history: History) -> list[Record]:
        return [
            bar for bar in bars(history) if bar["since"] < self._until and (bar["until"] or END_OF_TIME) >= self._since
        ]

    def _gaps(self, history: History) -> list[list[int | None]]:
        """When the NodeManager of a node, or of a container that was polled, was not read."""
        address = next((each.fields["address"] for each in reversed(history.events) if each.fields.get("address")), "")
        return self._blind.get(NM_PREFIX + address, [])
