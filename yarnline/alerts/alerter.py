"""Start and resolve one cluster's alerts. Only the process that holds its lease does."""

import logging
import secrets
import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from collectors.scrub import prose
from store import alerts, outbox, records
from store.database import Connection, Database
from store.reading import lookups
from store.reading.reader import Reader
from yarnline.alerts import triggers
from yarnline.alerts.channels import Channel
from yarnline.alerts.rule import ConditionRule, EventRule, Rule, Unsure
from yarnline.alerts.triggers import Trigger
from yarnline.alerts.view import ClusterView
from yarnmodel.alerts import ONE_OFF_LASTS_MS, Alert, Finding
from yarnmodel.observations import RM
from yarnmodel.records import BUNDLE, SetAside

log = logging.getLogger(__name__)

_RENEW_S: Final = 1.0
_TRUST_S: Final = 4.0
_TAKE_OVER_S: Final = 8.0


class Alerter:
    def __init__(self, database: Database, cluster: str, rules: Sequence[Rule], channels: Sequence[Channel]) -> None:
        self._database, self._channels = database, channels
        self._rules = [rule for rule in rules if rule.enabled]
        self.cluster = cluster
        self._name = secrets.token_hex(8)
        self._lease = alerts.Lease(None, -1)
        self._lease_at = 0.0
        self._watching_since: int | None = None
        self._conditions = [rule for rule in self._rules if isinstance(rule, ConditionRule)]
        self._checked: dict[str, tuple[int, float]] = {}
        """For each condition, when it was last evaluated, and how many seconds of CPU that took."""
        self._clock_jumps = 0
        self._faults: dict[str, str] = {}
        """For each rule that raised an exception when last asked, that exception."""
        self._tidied = False

    def leading(self) -> bool:
        """Whether it is safe to send: nobody else can take over for some seconds yet."""
        return self._lease.holder == self._name and time.monotonic() - self._lease_at < _TRUST_S

    def step(self, now: int, clock_jumps: int = 0) -> list[tuple[Alert, bool]]:
        """Returns each alert that started or resolved, and which. Nothing is done without the lease."""
        if clock_jumps != self._clock_jumps:  # What seems to have passed since the last step is no silence.
            self._clock_jumps, self._watching_since, self._checked = clock_jumps, None, {}
        with self._database.reading() as connection:
            if not self._may_lead(connection):
                self._watching_since = None
                return []
            self._watching_since = self._watching_since or now
            reader, destination = Reader(connection, self.cluster), triggers.destination(self.cluster)
            view, faults = ClusterView(reader, now, self._watching_since, self._conditions), dict(self._faults)
            if (rm := view.source(RM)) and rm.collector == BUNDLE:  # Serving a bundle must not change it.
                return []
            triggered = triggers.decode((waiting := outbox.oldest(connection, destination)).values())
            found, postponed = self._on_events(view, triggered)
            # A lost node must be found along with its failures, to share their notice.
            of_a_host = any(isinstance(each, Finding) and "host" in each.labels for each in found)
            due = [rule for rule in self._conditions if self._is_due(rule, now) or (of_a_host and rule.per == "host")]
            for rule in due:
                began = time.thread_time()
                found += self._guarded(view, rule, rule.title, partial(rule.evaluate, view))
                self._checked[rule.title] = now, time.thread_time() - began
            firing = alerts.firing(connection, self.cluster) if found or due or not self._conditions else []
            unchecked = {rule.title for rule in self._conditions} - {rule.title for rule in due} | self._faults.keys()
            starting, resolving = compare(found, firing, now, unchecked)
            queues = reader.queues if starting or resolving else set()
        new_faults = [
            SetAside("alerts", name, fault, now) for name, fault in self._faults.items() if faults.get(name) != fault
        ]
        sorted_out = len(waiting) > 1 or len(postponed) < len(triggered)
        if not (sorted_out or starting or resolving or new_faults or time.monotonic() - self._lease_at >= _RENEW_S):
            return []
        renewed_at = time.monotonic()
        with self._database.writing() as connection:
            if not alerts.pass_lease(connection, self.cluster, self._lease, self._name):
                return []
            if sorted_out:  # Triggers that must wait go to the back, so that they hold up no other.
                outbox.remove(connection, waiting)
                if postponed:
                    outbox.add(connection, destination, 0, triggers.encode(postponed))
            records.set_aside(connection, self.cluster, new_faults)
            changed = [(alerts.start(connection, finding, now), False) for finding in starting]
            for alert in resolving:
                alerts.resolve(connection, alert, now)
                changed += [] if alert.finding.one_off else [(alert, True)]
            for alert, resolved in changed:
                names = (channel.name for channel in self._channels if channel.match.covers(alert.finding, queues))
                alerts.owe(connection, names, alert, resolved, now)
            if changed or not self._tidied:
                alerts.abandon(connection, self.cluster, now, [channel.name for channel in self._channels])
        self._lease, self._lease_at = alerts.Lease(self._name, self._lease.beat + 1), renewed_at
        self._tidied = True
        return changed

    def _on_events(self, view: ClusterView, triggered: list[Trigger]) -> tuple[list[Finding | Unsure], list[Trigger]]:
        """Returns what the rules find, and the triggers that must wait."""
        histories = lookups.histories(view.reader, {trigger.entity for trigger in triggered})
        found, postponed = [], []
        for trigger in triggered:
            if (history := histories.get(trigger.entity)) is None or "pruned" in history.fields:
                continue
            rules = [rule for rule in self._rules if isinstance(rule, EventRule) and trigger.is_for(rule)]
            with suppress(Exception), view.reader.connection.begin_nested():  # A rule that raises here does not wait.
                if any(rule.must_wait(view, history, trigger.recorded_at) for rule in rules):
                    postponed.append(trigger)
                    continue
            for rule in rules:
                found += self._guarded(
                    view, rule, history.entity.id, partial(rule.evaluate, view, history, trigger.seq)
                )
        return found, postponed

    def _guarded(
        self, view: ClusterView, rule: Rule, name: str, evaluate: Callable[[], Iterable[Finding | Unsure]]
    ) -> list[Finding | Unsure]:
        """A rule that raises is set aside under `name` until it works again. Its alerts stay as they are."""
        try:
            with view.reader.connection.begin_nested():  # On PostgreSQL a failed statement would fail all that follow.
                found = list(rule.admitted(view, evaluate()))
        except Exception as error:
            if view.reader.connection.invalidated:  # The store has gone away, which is no fault of the rule's.
                raise
            if name not in self._faults:
                log.exception("Cannot check %s for alerts. See: yarnline dead-letters", name)
                self._faults[name] = prose(repr(error), 400)
            return []
        self._faults.pop(name, None)
        return found

    def resign(self) -> None:
        if self._lease.holder == self._name:
            with self._database.writing() as connection:
                alerts.pass_lease(connection, self.cluster, self._lease, None)

    def _may_lead(self, connection: Connection) -> bool:
        """A holder is timed by our own clock: it has gone when its beat stands still."""
        lease = alerts.read_lease(connection, self.cluster)
        if lease != self._lease:
            self._lease, self._lease_at = lease, 0.0 if lease.holder in (None, self._name) else time.monotonic()
        return lease.holder in (None, self._name) or time.monotonic() - self._lease_at > _TAKE_OVER_S

    def _is_due(self, rule: ConditionRule, now: int) -> bool:
        """Each is evaluated every second, or so seldom that it takes a hundredth of the time."""
        at, cost_s = self._checked.get(rule.title, (0, 0))
        return now >= at + max(1000, round(100_000 * cost_s))


def compare(
    found: Iterable[Finding | Unsure], firing: Iterable[Alert], now: int, unchecked: Container[str] = ()
) -> tuple[list[Finding], list[Alert]]:
    """Returns the alerts to start and those to resolve. Those of the `unchecked` rules stay as they are."""
    holding: dict[tuple[str, str], Finding | Unsure] = {}
    # A condition, such as a lost node, goes before the failures that it shares a notice with.
    for each in sorted(found, key=lambda each: 2 if isinstance(each, Unsure) else each.one_off):
        holding.setdefault((each.rule, each.subject), each)
    resolving = []
    for alert in firing:
        finding = alert.finding
        over = not holding.pop((finding.rule, finding.subject), None) and finding.rule not in unchecked
        if abs(now - alert.started_at) >= ONE_OFF_LASTS_MS if finding.one_off else over:
            resolving.append(alert)
    return [each for each in holding.values() if isinstance(each, Finding)], resolving
