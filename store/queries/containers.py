"""List containers."""

from collections.abc import Iterator, Sequence
from typing import Final, cast

from sqlalchemy import ColumnElement, exists, func, select, text

from store import journal
from store.archive.scope import Scope
from store.database import AnyRow
from store.reading.answers import Answer, newest_first
from store.reading.columns import (
    CLUSTER,
    INTEGER,
    MB,
    MILLISECONDS,
    NUMBER,
    TEXT,
    TIME,
    Cell,
    Record,
    pick,
)
from store.reading.filters import WHEN, Filter, Filters, any_of
from store.reading.query import query
from store.reading.reader import Reader, among
from store.schema import ODD_EXIT, UNCLEAN_END, containers, words
from store.spans import LIVE
from yarnmodel.ids import Entity, Kind, Place, entity_at
from yarnmodel.states import BAD_ENDINGS, END_STATES, ENDINGS, ROUTINE_EXITS, exit_meaning

ENDING: Final = any_of("ending", ", ".join(ENDINGS), ENDINGS)
NEVER_CLEAN: Final = {"node_lost", "preempted"}  # A smaller index has all containers with these endings.
_ENDED: Final = ("ending", "exit_code", "exit_meaning", "nm_exit_code", "rm_exit_code", "finished_at")
_MEASURED: Final = ("peak_mb", "mean_mb", "cpu_seconds", "localization_ms")
COLUMNS: Final = (
    CLUSTER,
    TEXT("id", "YARN's id"),
    TEXT("app_id"),
    INTEGER("attempt", "The number of its app's attempt"),
    TEXT("node", "Its NodeManager's id"),
    TEXT("state", "ALLOCATED, ACQUIRED, one of the NodeManager's live states, COMPLETE or GONE"),
    MB("memory_mb", "As allocated"),
    INTEGER("vcores"),
    TIME(
        "started_at",
        "When it was allocated or, if it was only polled, when its NodeManager got it or it was first seen",
    ),
    TEXT("ending", ", ".join(ENDINGS)),
    INTEGER("exit_code", "The ResourceManager's, or else the NodeManager's"),
    TEXT("exit_meaning", "The code in words"),
    INTEGER("nm_exit_code"),
    INTEGER("rm_exit_code", "Known for a container that was pushed, and for a crashed ApplicationMaster"),
    TIME("finished_at"),
    MB("peak_mb", "The most resident memory that its NodeManager sampled. It is null if it was not measured"),
    MB("mean_mb"),
    NUMBER("cpu_seconds", "From its mean use of CPU"),
    MILLISECONDS("localization_ms"),
)


def _exit_code(text: str) -> int:
    if not (text.strip().removeprefix("-").isdecimal() and len(text) < 12):
        raise ValueError(f"{text!r} is not an exit code. Write it like 1, 137 or -104")
    return int(text)


@query(
    "containers",
    "list containers, newest first",
    filters=(
        "app",
        "node",
        "state",
        ENDING,
        Filter("exit_code", "CODE", "with this exit code", _exit_code),
        *WHEN,
    ),
    columns=COLUMNS,
    table=(
        Cell("ID", "id"),
        Cell("NODE", "node", 1, elastic=True),
        Cell("STATUS", lambda container: container["ending"] or container["state"], status=True),
        Cell("EXIT", "exit_code", show=str),
        Cell("MEMORY", "memory_mb", 4),
        Cell("PEAK", "peak_mb", 4),
        Cell("VCORES", "vcores", 6),
        Cell("FIRST SEEN", "started_at", 5),
        Cell("SEEN FOR", ("started_at", "finished_at"), 2),
        # Only the codes that YARN or the kernel gave need explaining.
        Cell(
            "MEANING", lambda row: None if 0 <= (row["exit_code"] or 0) <= 128 else row["exit_meaning"], 3, elastic=True
        ),
    ),
    loses_pruned=["containers"],
)
def list_containers(
    reader: Reader, filters: Filters, ending: tuple[str, ...] = (), exit_code: int | None = None
) -> Answer:
    apps = reader.aggregates_named(filters.app) if filters.app else None
    statement = select(containers).where(*_conditions(reader, filters, ending, exit_code))
    statement = statement if apps is None else statement.where(containers.c.aggregate.in_(apps))
    on_host = reader.nodes_on(filters.node) if filters.node else []
    nodes = _used(reader, on_host) if filters.node else []
    only = (containers.c.node, nodes) if filters.node else None
    archived = (
        statement.where(containers.c.node.in_(on_host)) if only else statement,
        Scope(containers, *filters.window, apps),
    )
    only_live = (
        filters.state and filters.at is None and not {*map(str.upper, filters.state)} & END_STATES[Kind.CONTAINER]
    )
    if only_live:
        statement = statement.where(containers.c.magnitude == LIVE)
    statement = statement if filters.app else statement.where(*reader.containers_in_cluster())

    def records(rows: list[AnyRow]) -> Iterator[Record | None]:
        return iter(records_of(reader, rows)) if filters.at is None else _then(reader, rows, filters, filters.at)

    return newest_first(
        reader,
        containers,
        statement,
        filters,
        records,
        bool(filters.app or nodes[1:]),
        only,
        None if only_live else archived,
    )


def ended_badly(reader: Reader) -> ColumnElement[bool]:
    """Whether a container had a bad ending. One stopped by its master, or because its app was over, does not count."""
    exit_code = func.coalesce(containers.c.rm_exit_code, containers.c.nm_exit_code, 1)
    return reader.one_of(containers.c.ending, BAD_ENDINGS) & exit_code.not_in(ROUTINE_EXITS)


def key_of(row: AnyRow) -> journal.Key:
    return journal.key_of(row.aggregate, Kind.CONTAINER, row.attempt, row.number)


def records_of(reader: Reader, rows: Sequence[AnyRow]) -> list[Record]:
    apps = reader.named(row.aggregate for row in rows)
    return [_record(found, *apps[found["aggregate"]]) for found in reader.words.decode(containers, rows)]


def _record(found: Record, cluster: str, app_id: str) -> Record:
    exit_code = found["nm_exit_code"] if found["rm_exit_code"] is None else found["rm_exit_code"]
    found |= {
        "cluster": cluster,
        "app_id": app_id,
        "id": entity_at(Place(Entity(Kind.APP, app_id), Kind.CONTAINER, found["attempt"], found["number"])).id,
        "exit_code": exit_code,
        "exit_meaning": exit_meaning(exit_code),
        "started_at": found["live_from"] if found["seen_start"] else None,
        "finished_at": found["live_until"],
    }
    return pick(COLUMNS, found)


def _used(reader: Reader, nodes: list[int]) -> list[int]:
    """Mostly only one of a host's words has had containers, and then they come off an index in order."""
    used = select(words.c.id).where(exists().where(containers.c.node == words.c.id))
    return list(reader.connection.scalars(used.where(words.c.id.in_(nodes))))


def _conditions(
    reader: Reader, filters: Filters, ending: tuple[str, ...], exit_code: int | None
) -> Iterator[ColumnElement[bool]]:
    if exit_code is not None:
        yield func.coalesce(containers.c.rm_exit_code, containers.c.nm_exit_code) == exit_code
        if exit_code not in ROUTINE_EXITS and not filters.app:
            yield cast(ColumnElement[bool], text(ODD_EXIT))
    if ending:
        yield reader.one_of(containers.c.ending, ending)
        if {*ending} <= NEVER_CLEAN and not (filters.node or filters.app):
            yield cast(ColumnElement[bool], text(UNCLEAN_END))
    if filters.state and filters.at is None:
        yield reader.one_of(containers.c.state, map(str.upper, filters.state))


def _then(reader: Reader, rows: list[AnyRow], filters: Filters, at: int) -> Iterator[Record | None]:
    histories = journal.histories(reader.words, [key_of(row) for row in rows])
    for row, record in zip(rows, records_of(reader, rows), strict=True):
        then = histories[key_of(row)].until(at)
        wanted = (then.live or not then.events) and among(then.state, filters.state)
        yield record | dict.fromkeys((*_ENDED, *_MEASURED)) | {"state": then.state} if wanted else None
