"""The views: one row for each entity, made from its history alone."""

from collections.abc import Iterable
from typing import Any, Final

from sqlalchemy import Table, exists

from store import journal, schema
from store.bulk import upsert
from store.journal import Key
from store.spans import span
from store.words import Words
from yarnmodel.causes import is_failure, logs_of
from yarnmodel.deeds import deeds_to_app
from yarnmodel.events import History
from yarnmodel.ids import Kind
from yarnmodel.jobs import job_of
from yarnmodel.states import END_STATES

TABLES: Final = (schema.apps, schema.attempts, schema.containers, schema.topology, schema.leaks, schema.services)
LEAKING: Final = exists().where(
    *(column == schema.containers.c[column.name] for column in schema.leaks.primary_key),
    schema.leaks.c.resolved_at.is_(None),
)
"""Whether a row of `containers` has an open leak. Such a container is neither pruned nor archived."""
_OF_APPS: Final = (
    *("name", "user", "queue", "type", "final_status", "outcome", "cause", "diagnostics", "priority", "started_at"),
    *("launched_at", "waiting_reason", "killed_by", "livy_owner", "livy_id", "pruned", "retried_until", "label"),
)
_MEASURED: Final = ("peak_mb", "mean_mb", "localization_ms", "cpu_seconds")
_OF_CONTAINERS: Final = ("node", "address", "ending", "nm_exit_code", "rm_exit_code", "memory_mb", "vcores", *_MEASURED)


def row_of(key: Key, history: History) -> tuple[Table, dict[str, Any]]:
    (aggregate, _, attempt, number), fields, ending, first = key, history.fields, history.ending, history.events[0]
    ended_at = ending.at if ending else None
    row: dict[str, Any] = {"aggregate": aggregate, "state": history.state}
    match history.entity.kind:
        case Kind.CONTAINER:
            row |= zip(_OF_CONTAINERS, map(fields.get, _OF_CONTAINERS), strict=True)
            row["attempt"], row["number"] = attempt, number
            row["seen_start"] = first.source == "nm" or first.state not in END_STATES[Kind.CONTAINER]
            return schema.containers, row | span(min(first.at, fields.get("started_at", first.at)), ended_at)
        case Kind.APP:
            row |= zip(_OF_APPS, map(fields.get, _OF_APPS), strict=True)
            row |= {name: fields.get(name) or None for name in ("cause_line", "blame", "signature", "short_of_memory")}
            row["job"], row["logs"] = job_of(fields), "\n".join(logs_of(fields).values()) or None
            row["failed_at"] = ended_at if is_failure(fields) else None
            row["tags"] = f",{','.join(fields['tags'])}," if "tags" in fields else None  # No tag can hold a comma.
            row["deeds"] = "".join(f",{deed.action}:{deed.actor or ''}," for deed in deeds_to_app(history)) or None
            row["end_reported"] = ending and ending.reported
            return schema.apps, row | span(history.started_at, ended_at)
        case Kind.ATTEMPT:
            return schema.attempts, row | {"attempt": attempt, "node": fields.get("node"), "live": history.live}
        case Kind.SERVICE:
            return schema.services, {"aggregate": aggregate, "live": history.live}
        case Kind.LEAK:
            return schema.leaks, {
                "aggregate": aggregate,
                "attempt": attempt,
                "number": number,
                "resolved_at": ended_at,
            }
    since = (history.last_transition or first).at
    return schema.topology, row | {"since": since, "live": history.live, "fields": fields}


def fold_apps(words: Words, aggregates: Iterable[int]) -> None:
    """Make these apps' rows again from their events."""
    found = journal.histories(words, [journal.key_of(each, Kind.APP) for each in aggregates])
    upsert(words.connection, schema.apps, words.encode(schema.apps, [row_of(*each)[1] for each in found.items()]))
