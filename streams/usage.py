"""Our own running total of each app's resource-seconds, which outlasts the RM's.

A restarted RM forgets an app's finished containers. Its counter drops, then jumps as each NodeManager
reports the surviving containers with all the time that they have had, which we have counted already.
So for as long as NodeManagers can still return, the total grows by no more than the app's allocation
could have used. That can leave a little out. It cannot count anything twice.
"""

from itertools import pairwise
from typing import Final

from msgspec.structs import replace

from yarnmodel.events import Fields, History
from yarnmodel.ledger import Ledger
from yarnmodel.observations import REPORTERS, AppSeen, AppsRead
from yarnmodel.records import UNPOLLED, AppReading, Meter, UsageSample
from yarnmodel.states import FINAL_STATES, NODE_EXPIRY_MS, same_queue
from yarnmodel.units import HOUR_MS

FIGURES: Final = (
    *("memory_mb_seconds", "vcore_seconds"),
    *("preempted_mb_seconds", "preempted_vcore_seconds", "preempted_containers"),
)
_FRESH_MS: Final = 60_000
_COUNTER_CACHE_MS: Final = 3_000  # The scheduler recomputes an app's counters at most this often.


def advance(ledger: Ledger, read: AppsRead, app: AppSeen, before: History) -> None:
    last = ledger.readings.get(app.id) or AppReading(at=read.at, rm_id=read.rm_id)
    live = app.state not in FINAL_STATES
    restarted = last.rm_id not in (UNPOLLED, read.rm_id)
    elapsed = max(read.at - last.at, 0) if last.recovering_until else None
    now = replace(
        last,
        at=max(read.at, last.at),
        rm_id=read.rm_id,
        as_of=app.as_of,
        recovering_until=None,
        progress=app.progress,
        diagnostics=(app.diagnostics or None) if live else None,
        allocated_mb=app.allocated_mb,
        allocated_vcores=app.allocated_vcores,
        containers=app.containers,
        memory=_meter(last.memory, app.memory_mb_seconds, app.allocated_mb or 0, restarted, elapsed),
        vcores=_meter(last.vcores, app.vcore_seconds, app.allocated_vcores or 0, restarted, elapsed),
        preempted_mb_seconds=_highest(last.preempted_mb_seconds, app.preempted_mb_seconds),
        preempted_vcore_seconds=_highest(last.preempted_vcore_seconds, app.preempted_vcore_seconds),
        preempted_containers=_highest(last.preempted_containers, app.preempted_containers),
    )
    if app.resource_seconds:
        now.resources = last.resources | {
            name: _meter(last.resources.get(name, Meter()), seconds, 0, restarted, elapsed)
            for name, seconds in app.resource_seconds.items()
        }
    if restarted:
        now.recovering_until = read.at + NODE_EXPIRY_MS
    elif last.recovering_until and read.at < last.recovering_until:
        now.recovering_until = last.recovering_until

    if last.rm_id == UNPOLLED:
        pass  # There is no earlier figure to sample.
    elif before.state in FINAL_STATES:
        if (now.memory.total, now.vcores.total, now.containers) == (
            last.memory.total,
            last.vcores.total,
            last.containers,
        ):
            return
    elif before.live:
        after = ledger.history(before.entity)
        left = after.fields.get("queue") != before.fields.get("queue")
        retried = before.state == "RUNNING" and after.state == "ACCEPTED" and not restarted
        if restarted:
            _sample(ledger, before, last)
        if live and (left or retried or now.at // HOUR_MS != last.at // HOUR_MS):
            _sample(ledger, before, now)
        elif left:
            _sample(ledger, before, last)
    ledger.readings[app.id] = now
    ledger.changes.readings.add(app.id)


def report(ledger: Ledger, app_id: str, at: int, figures: Fields) -> None:
    """Every app has a reading. A report of its ending brings the RM's last counters."""
    before = ledger.readings.get(app_id)
    reading = ledger.readings[app_id] = replace(before) if before else AppReading(at=at, rm_id=UNPOLLED)
    if reading.rm_id == UNPOLLED:
        reading.at = max(reading.at, at)
    if figures:
        recovering_for = 0 if reading.recovering_until else None
        reading.memory = _meter(reading.memory, figures.get("memory_mb_seconds"), 0, False, recovering_for)
        reading.vcores = _meter(reading.vcores, figures.get("vcore_seconds"), 0, False, recovering_for)
        # A restarted RM gives an ended app's whole usage as preempted.
        if figures.get("preempted_mb_seconds") != figures.get("memory_mb_seconds"):
            for name in FIGURES[2:]:
                setattr(reading, name, _highest(getattr(reading, name), figures.get(name)))
    if reading != before:
        ledger.changes.readings.add(app_id)


def ended(ledger: Ledger, app_id: str) -> None:
    reading = ledger.readings[app_id]
    reading.allocated_mb = reading.allocated_vcores = reading.containers = reading.diagnostics = None


def moves(ledger: Ledger, app: History) -> None:
    """A report tells when an app left a queue, but not what it had used by then. A poll just before does."""
    last = ledger.readings[app.entity.id]
    for before, move in pairwise(event for event in app.events if "queue" in event.fields):
        if move.source in REPORTERS and not move.state and not same_queue(before.fields["queue"], move.fields["queue"]):
            fresh = app.live and last.rm_id != UNPOLLED and 0 <= move.at - last.at <= _FRESH_MS
            totals = (last.memory.total, last.vcores.total) if fresh else (None, None)
            ledger.changes.usage_samples.append(UsageSample(app.entity, move.at, before.fields["queue"], *totals))


def _meter(last: Meter, counter: int | None, held: int, restarted: bool, recovering_for: int | None) -> Meter:
    if counter is None:
        return replace(last, counter=0, held=0) if restarted else last
    if restarted or last.total is None:
        return Meter(max(last.total or 0, counter), counter, held)
    growth, allowance = max(counter - last.counter, 0), 0
    if recovering_for is not None:
        allowance = last.allowance + min(last.held, held) * recovering_for
        allowance = min(allowance, max(last.held, held) * (recovering_for + _COUNTER_CACHE_MS))
        growth = min(growth, allowance // 1000)
        allowance -= growth * 1000
    return Meter(max(last.total + growth, counter), max(counter, last.counter), held, allowance)


def _highest(one: int | None, other: int | None) -> int | None:
    return other if one is None else max(one, other or 0)


def _sample(ledger: Ledger, app: History, reading: AppReading) -> None:
    sample = UsageSample(app.entity, reading.at, app.fields.get("queue"), reading.memory.total, reading.vcores.total)
    ledger.changes.usage_samples.append(sample)
