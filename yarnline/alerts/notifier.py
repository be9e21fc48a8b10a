"""Deliver what is owed to one receiver. Send first and settle second: a crash can repeat a notice, but not lose one."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Final, NamedTuple

from msgspec.structs import replace

from store import alerts
from store.alerts import Delivery
from store.database import Database
from store.reading.reader import Reader
from yarnline.alerts.alerter import Alerter
from yarnline.alerts.channels import Channel
from yarnmodel.alerts import Alert
from yarnmodel.errors import TIMED_OUT, Undelivered

log = logging.getLogger(__name__)

_LONGEST_RETRY_MS: Final = 8_000
_REMIND_MS: Final = 60_000
_BAD_CONTENT: Final = (400, 413, 422)  # Many services answer 400 to a notice that is too large.
_BUSY: Final = (408, 429)
_STRAINED: Final = (500, TIMED_OUT)  # These can mean that the receiver is down, or that the notice is too much for it.


class _Group(NamedTuple):
    """Deliveries that can share a notice. New ones never join those that have failed, which could hold them back."""

    failed: bool
    kind: str
    resolved: bool


class Notifier:
    def __init__(self, database: Database, alerter: Alerter, channel: Channel, group_wait: int) -> None:
        self._database, self._alerter, self._channel, self._group_wait = database, alerter, channel, group_wait
        self._tried_at: dict[_Group, int] = {}
        self._failures = self._failed_at = self._reminded_at = self._taken = 0
        self._taken_before_failure: dict[int, int] = {}
        """For each alert that is failing, how many notices the receiver had taken when it last failed."""

    def deliver(self, now: int) -> None:
        """The first alert of a kind goes at once. Those that follow are gathered for `group_wait`."""

        def lately(at: int, within: int) -> bool:
            return 0 <= now - at < within  # The clock may have been set back.

        due = self._due(now)
        self._tried_at = {key: at for key, at in self._tried_at.items() if key in due or lately(at, self._group_wait)}
        for group in sorted(due, key=lambda group: (group.failed, self._tried_at.get(group, 0))):
            if group.failed and lately(self._failed_at, min(500 << min(self._failures, 10), _LONGEST_RETRY_MS)):
                break
            if group.failed or not lately(self._tried_at.get(group, 0), self._group_wait):
                self._tried_at[group] = now
                self._send_all(due[group], now)
        if self._channel.forgets and not lately(self._reminded_at, _REMIND_MS):
            self._reminded_at = now
            with self._database.reading() as connection:
                holding = self._conditions(reader := Reader(connection, self._alerter.cluster))
                silenced = _silenced(reader, holding, now)
            self._send_all([Delivery(alert, resolved=False) for alert in holding if alert.id not in silenced], now)

    def _send_all(self, deliveries: list[Delivery], now: int) -> None:
        by_id, error = {each.alert.id: each for each in deliveries}, None
        for notice in self._channel.notices([each.alert for each in deliveries]) if deliveries else ():
            chosen = [by_id[alert.id] for alert in notice]
            if error and error.status in (None, TIMED_OUT):  # The receiver would make each notice wait as long.
                self._fail(chosen, error, now)
            else:
                error = self._send(chosen, now)

    def _send(self, notice: Sequence[Delivery], now: int) -> Undelivered | None:
        """A notice that is itself at fault is halved until what the receiver objects to stands alone."""
        if not self._alerter.leading():
            return None
        try:
            self._channel.send([each.alert for each in notice], notice[0].resolved, now)
        except Undelivered as error:
            status, first = error.status or 0, notice[0]
            others_pass = self._taken > self._taken_before_failure.get(first.alert.id, self._taken)
            objects = status in _BAD_CONTENT or (others_pass and 400 <= status < 500 and status not in _BUSY)
            for_some_targets = error.partly and 400 <= status < 500 and status not in _BUSY
            if notice[1:] and (objects or status in _STRAINED) and not error.partly:
                half = len(notice) // 2
                if (failure := self._send(notice[:half], now)) and not (objects or others_pass):
                    self._fail(notice[half:], failure, now)  # Not even one alert passes, so size is not the trouble.
                    return failure
                return self._send(notice[half:], now) or failure
            if objects and first.alert.finding.description and not error.partly:
                brief = replace(first.alert, finding=replace(first.alert.finding, description=""))
                return self._send([first._replace(alert=brief)], now)
            if not (objects or for_some_targets):
                self._fail(notice, error, now)
                return error
            log.error("Gave up a notice of %s: %s.", first.alert.finding.rule, error)
            self._finish(notice, error)
            return None
        if self._failures:
            log.info("Delivering to %s again.", self._channel.name)
        self._failures, self._taken = 0, self._taken + 1
        self._finish(notice)
        return None

    def _fail(self, notice: Sequence[Delivery], error: Undelivered, now: int) -> None:
        if not self._failures:
            log.error("Cannot deliver alerts: %s. Trying again.", error)
        self._failures, self._failed_at = self._failures + 1, now
        self._taken_before_failure |= {each.alert.id: self._taken for each in notice}
        if any(each.error != str(error) for each in notice):
            with self._database.writing() as connection:
                alerts.fail(connection, self._channel.name, notice, str(error), refused=False)

    def _finish(self, done: Sequence[Delivery], refusal: Undelivered | None = None) -> None:
        with self._database.writing() as connection:
            if refusal:
                alerts.fail(connection, self._channel.name, done, str(refusal), refused=True)
            else:
                alerts.settle(connection, self._channel.name, done)
        for delivery in done:
            self._taken_before_failure.pop(delivery.alert.id, None)

    def _due(self, now: int) -> dict[_Group, list[Delivery]]:
        with self._database.reading() as connection:
            if not (owed := alerts.owed(connection, self._alerter.cluster, self._channel.name)):
                return {}
            reader = Reader(connection, self._alerter.cluster)
            unsent = {each.alert.id for each in owed if not each.resolved}
            silenced = _silenced(reader, [each.alert for each in owed], now)
            closing = any(each.resolved and self._channel.incident_of(each.alert) for each in owed)
            holding = self._conditions(reader) if closing else []
        incident_of = self._channel.incident_of
        still_open = {incident_of(alert) for alert in holding if alert.id not in unsent} - {None}
        opening = {incident_of(alert) for alert in holding if alert.id in unsent - silenced} - {None}
        latest = {(each.alert.finding.rule, each.alert.finding.subject): each.alert.id for each in owed}
        due: dict[_Group, list[Delivery]] = defaultdict(list)
        needless, under_way = [], set()
        for delivery in owed:
            alert, finding = delivery.alert, delivery.alert.finding
            subject = (finding.rule, finding.subject)
            if alert.id in unsent and alert.id != latest[subject]:
                needless.append(delivery)  # The condition came and went unannounced, and is back.
            elif alert.id in unsent and alert.id in silenced:
                if finding.one_off or alert.resolved_at:  # A condition that outlasts its silence is sent then.
                    needless.append(delivery)
            elif delivery.resolved and incident_of(alert) in still_open:
                needless.append(delivery)
            elif delivery.resolved and incident_of(alert) in opening:
                continue  # If it arrived after the other alert's notice, it would close that alert's incident.
            elif subject not in under_way:
                due[_Group(bool(delivery.error), finding.kind, delivery.resolved)].append(delivery)
                under_way.add(subject)  # A subject gets one notice at a time, so that the last to arrive is true.
        if needless:
            self._finish(needless)
        return due

    def _conditions(self, reader: Reader) -> list[Alert]:
        """The conditions that are firing and that this receiver's match covers."""
        firing = (
            alert for alert in alerts.firing(reader.connection, self._alerter.cluster) if not alert.finding.one_off
        )
        return [alert for alert in firing if self._channel.match.covers(alert.finding, reader.queues)]


def _silenced(reader: Reader, these: Sequence[Alert], now: int) -> set[int]:
    matches = [silence.match for silence in alerts.silences_at(reader.connection, now)]
    return {alert.id for alert in these if any(match.covers(alert.finding, reader.queues) for match in matches)}
