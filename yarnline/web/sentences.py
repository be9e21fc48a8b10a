"""Tell events as sentences."""

from collections.abc import Iterator
from typing import Final

from store.reading import lookups
from store.reading.columns import Record
from store.reading.reader import Reader
from yarnline.web import wording
from yarnmodel.events import TIME_FIELDS, Fields, History
from yarnmodel.ids import Entity, Kind, place_of
from yarnmodel.states import GONE, exit_meaning, same_queue
from yarnmodel.text import memory, plural

_UNTOLD: Final = TIME_FIELDS | {
    *("diagnostics", "stdout", "stderr", "other_logs", "signature", "advice", "log_url", "tracking_url", "address"),
    *("waiting_note", "state_store", "measured", "cause_line", "blame", "short_of_memory", "exited_with", "job"),
    *("moved_by", "preemptions", "allocated_containers", "kill_asked_from", "submitted_from", "am_container"),
}
_APP_STATES: Final = {
    "ACCEPTED": "accepted, and waiting for its master",
    "RUNNING": "began to run",
    GONE: "forgotten by the ResourceManager",
}
_OUTCOMES: Final = {"succeeded": "succeeded", "failed": "failed", "killed": "killed", "ended": "stopped"}


def told(reader: Reader, events: list[Record]) -> list[Record]:
    """Give rows of `events` a `sentence`, a `status` to colour it by, and their app's `name`."""
    entities = [Entity(Kind(event["kind"]), event["entity"]) for event in events]
    owners = [place_of(entity).aggregate for entity in entities]
    histories, found = lookups.histories(reader, {*entities, *owners}), []
    for event, entity, owner in zip(events, entities, owners, strict=True):
        whole, seq = histories[entity], int(event["id"].rpartition("/")[2])
        earlier = whole.events[: next(place for place, each in enumerate(whole.events) if each.seq == seq)]
        before, fields = History.in_order(entity, earlier).fields, event["fields"]
        # YARN's state FINISHED says only that the master unregistered. The outcome says how it went.
        ends = whole.ending is not None and whole.ending.seq == seq
        status = (ends and (whole.fields.get("outcome") or whole.fields.get("ending"))) or event["to"]
        parts = list(_parts(entity, event["from"], event["to"], before, fields, whole.fields if ends else None))
        sentence = "; ".join(parts) or "More became known of it"
        name = histories[owner].fields.get("name") if owner.kind is Kind.APP and owner in histories else None
        found.append(event | {"sentence": f"{sentence[0].upper()}{sentence[1:]}", "status": status, "name": name})
    return found


def _parts(
    entity: Entity, was: str | None, state: str | None, before: Fields, fields: Fields, final: Fields | None
) -> Iterator[str]:
    """`final` are the entity's last fields, if this is its ending."""
    now = final or before | fields
    match entity.kind:
        case Kind.APP:
            yield from _app(was, state, before, fields, final)
        case Kind.ATTEMPT:
            where = (
                f", with its master on {now['node']}"
                if now.get("node") and (final or "node" in fields or not was)
                else ""
            )
            did = "started" if not was and not final else (state or "placed").lower().replace("_", " ")
            yield from [f"attempt {place_of(entity).attempt} {did}{where}"] if state or where else []
        case Kind.CONTAINER:
            yield from _container(entity, state, now, fields, final is not None)
        case Kind.LEAK if state:
            yield f"leaked: {now['evidence']}" if state == "LEAKED" else f"the leak is over: {now.get('resolution')}"
        case Kind.CLUSTER if "change" in fields:
            yield f"the ResourceManager at {now['rm']} {'restarted' if fields['change'] == 'restart' else 'took over'}"
        case _ if not (before or was):
            yield "first seen"
        case _:
            yield from [f"{was} → {state}"] if state else []
            yield from _changes(before, fields)


def _app(was: str | None, state: str | None, before: Fields, fields: Fields, final: Fields | None) -> Iterator[str]:
    now = before | fields
    if state and not was and now.get("user"):
        yield f"submitted by {now['user']}" + (f" to {now['queue']}" if now.get("queue") else "")
    if final and state != GONE:
        why = (
            f" by {final['killed_by']}"
            if final.get("killed_by")
            else f": {wording.cause(final['cause'])}"
            if final.get("cause")
            else ""
        )
        yield _OUTCOMES.get(final.get("outcome", ""), "ended with no verdict") + why
    elif state in _APP_STATES:
        yield "waiting for another master" if (was, state) == ("RUNNING", "ACCEPTED") else _APP_STATES[state]
    if "launched_at" in fields and not state:
        yield "its master was launched"
    if before.get("queue") and not same_queue(now["queue"], before["queue"]):
        yield f"moved {before['queue']} → {now['queue']}" + (
            f" by {fields['moved_by']}" if "moved_by" in fields else ""
        )
    if "priority" in fields and "priority" in before:
        yield from _changes(before, {"priority": fields["priority"]})
    if fields.get("waiting_reason"):
        yield f"held back by {wording.reason(fields['waiting_reason'])}"
    if "newly_preempted" in fields:
        yield f"lost {plural(fields['newly_preempted'], 'container')} to preemption"
    if "kill_asked_by" in fields:
        yield f"{fields['kill_asked_by']} asked to kill it"
    if fields.get("livy_ended"):
        yield f"its Livy entry became {fields['livy_ended']}"
    if not state and fields.keys() & {"stderr", "stdout", "other_logs"}:
        yield "its logs were read"


def _container(entity: Entity, state: str | None, now: Fields, fields: Fields, ends: bool) -> Iterator[str]:
    name, code = (
        f"container {entity.id.rpartition('_')[2].lstrip('0')}",
        now.get("rm_exit_code", now.get("nm_exit_code")),
    )
    where = f" on {now['node']}" if now.get("node") else ""
    if ends:
        yield f"{name} ended{where}" + ("" if code is None else f" with exit code {code}: {exit_meaning(code)}")
    elif state:
        size = f", with {memory(fields['memory_mb'])}" if fields.get("memory_mb") else ""
        yield f"{name} is {state.lower().replace('_', ' ')}{where}{size}"
    if "peak_mb" in fields:
        yield f"it used at most {memory(fields['peak_mb'])}"


def _changes(before: Fields, fields: Fields) -> Iterator[str]:
    for name, after in fields.items():
        if name not in _UNTOLD and before.get(name) != after:
            old = f"{wording.value(before[name], name)} → " if before.get(name) not in (None, "") else ""
            yield f"{wording.label(name)} {old}{wording.value(after if after != '' else None, name)}"
