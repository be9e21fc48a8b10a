"""Alerts, what has yet to be delivered, silences, and the lease of the one process that alerts."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, and_, case, delete, exists, func, insert, select, update

from store.bulk import upsert
from store.database import literal_rows
from store.schema import alerts, deliveries, lease, silences
from yarnmodel.alerts import Alert, Finding, Match, Silence
from yarnmodel.units import DAY_MS


class Delivery(NamedTuple):
    alert: Alert
    resolved: bool
    error: str | None = None
    """Why the last try failed."""


class Failing(NamedTuple):
    """The deliveries to one receiver that have failed."""

    cluster: str
    receiver: str
    refused: bool
    """Whether it has refused them for good, so that they are no longer tried."""
    alerts: int
    error: str


class Lease(NamedTuple):
    holder: str | None
    beat: int


def find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Alert]:
    rows = connection.execute(select(alerts).where(*conditions).order_by(alerts.c.id))
    return [
        Alert(row.id, msgspec.json.decode(row.finding, type=Finding), row.started_at, row.resolved_at) for row in rows
    ]


def firing(connection: Connection, cluster: str) -> list[Alert]:
    return find(connection, alerts.c.resolved_at.is_(None), alerts.c.cluster == cluster)


def firing_subjects(connection: Connection, cluster: str, rules: Collection[str]) -> set[str]:
    query = select(alerts.c.subject).where(alerts.c.resolved_at.is_(None), alerts.c.cluster == cluster)
    return set(connection.scalars(query.where(alerts.c.rule.in_(rules))))


def rule_names(connection: Connection) -> list[str]:
    """Those of the rules that have ever fired."""
    return list(connection.scalars(select(alerts.c.rule).distinct()))


def start(connection: Connection, finding: Finding, at: int) -> Alert:
    row: dict[str, object] = {
        "cluster": finding.cluster,
        "rule": finding.rule,
        "subject": finding.subject,
        "started_at": at,
    }
    row["leaking"] = finding.entities[0] if finding.leak else None
    added = insert(alerts).values(**row, finding=msgspec.json.encode(finding)).returning(alerts.c.id)
    return Alert(connection.execute(added).scalar_one(), finding, at, None)


def resolve(connection: Connection, alert: Alert, at: int) -> None:
    connection.execute(update(alerts).where(alerts.c.id == alert.id).values(resolved_at=at))


def owe(connection: Connection, receivers: Iterable[str], alert: Alert, resolved: bool, at: int) -> None:
    row = {"alert": alert.id, "resolved": resolved, "due_at": at, "error": None, "refused": None}
    upsert(connection, deliveries, [row | {"receiver": receiver} for receiver in receivers])


def owed(connection: Connection, cluster: str, receiver: str) -> list[Delivery]:
    mine = select(deliveries).where(deliveries.c.receiver == receiver, deliveries.c.refused.is_(None), _of(cluster))
    rows = connection.execute(mine.order_by(deliveries.c.alert, deliveries.c.resolved)).all()
    named = find(connection, alerts.c.id.in_(mine.with_only_columns(deliveries.c.alert))) if rows else []
    by_id = {alert.id: alert for alert in named}
    return [Delivery(by_id[row.alert], row.resolved, row.error) for row in rows]


def settle(connection: Connection, receiver: str, done: Sequence[Delivery]) -> None:
    connection.execute(delete(deliveries).where(_these(connection, receiver, done)))


def fail(connection: Connection, receiver: str, failed: Sequence[Delivery], error: str, refused: bool) -> None:
    """Deliveries that are `refused` are no longer owed, and stay only to be shown."""
    marking = update(deliveries).where(_these(connection, receiver, failed))
    connection.execute(marking.values(error=error, refused=refused or None))


def errors(connection: Connection) -> dict[int, list[str]]:
    """By alert, why it has not reached its receivers."""
    found = defaultdict(list)
    query = select(deliveries.c.alert, deliveries.c.error).where(deliveries.c.error.is_not(None)).distinct()
    for alert, error in connection.execute(query.order_by(deliveries.c.error)):
        found[alert].append(error)
    return found


def failing(connection: Connection, now: int) -> list[Failing]:
    """A refusal counts for a day. Nothing can mend it, so it must not be a warning for ever."""
    key = (alerts.c.cluster, deliveries.c.receiver, deliveries.c.refused)
    query = select(*key, func.count(), func.max(deliveries.c.error)).join(alerts, alerts.c.id == deliveries.c.alert)
    current = deliveries.c.refused.is_(None) | (deliveries.c.due_at > now - DAY_MS)
    rows = connection.execute(query.where(deliveries.c.error.is_not(None), current).group_by(*key).order_by(*key[:2]))
    return [Failing(cluster, name, bool(refused), count, error or "") for cluster, name, refused, count, error in rows]


def abandon(connection: Connection, cluster: str, now: int, receivers: Collection[str]) -> None:
    """Drop what has been owed for a day to receivers that are no longer configured. Until then they may return."""
    gone = (_of(cluster), deliveries.c.receiver.not_in(receivers), deliveries.c.refused.is_(None))
    connection.execute(delete(deliveries).where(*gone, deliveries.c.due_at < now - DAY_MS))
    connection.execute(update(deliveries).where(*gone, deliveries.c.error.is_not(None)).values(error=None))


def silences_until(connection: Connection, after: int) -> list[Silence]:
    rows = connection.execute(select(silences).where(silences.c.until > after).order_by(silences.c.id))
    return [
        Silence(row.id, row.since, row.until, row.actor, row.reason, msgspec.json.decode(row.match, type=Match))
        for row in rows
    ]


def silences_at(connection: Connection, at: int) -> list[Silence]:
    return [each for each in silences_until(connection, at) if each.since <= at]


def add_silence(connection: Connection, since: int, until: int, actor: str, reason: str, match: Match) -> int:
    row = {"since": since, "until": until, "actor": actor, "reason": reason, "match": msgspec.json.encode(match)}
    return int(connection.execute(insert(silences).values(row).returning(silences.c.id)).scalar_one())


def end_silence(connection: Connection, number: int, at: int) -> bool:
    began = case((silences.c.since > at, at), else_=silences.c.since)
    ending = update(silences).where(silences.c.id == number, silences.c.until > at).values(since=began, until=at)
    return bool(connection.execute(ending).rowcount)


def read_lease(connection: Connection, cluster: str) -> Lease:
    row = connection.execute(select(lease.c.holder, lease.c.beat).where(lease.c.cluster == cluster)).first()
    return Lease(*row) if row else Lease(None, 0)


def pass_lease(connection: Connection, cluster: str, seen: Lease, holder: str | None) -> bool:
    """Renew, take or give up the lease, unless it has changed since it was `seen`."""
    upsert(connection, lease, [] if seen.beat else [{"cluster": cluster, "holder": None, "beat": 0}], "NOTHING")
    passing = update(lease).where(lease.c.cluster == cluster, lease.c.beat == seen.beat)
    return bool(connection.execute(passing.values(holder=holder, beat=seen.beat + 1)).rowcount)


def _of(cluster: str) -> ColumnElement[bool]:
    return exists().where(alerts.c.id == deliveries.c.alert, alerts.c.cluster == cluster).correlate(deliveries)


def _these(connection: Connection, receiver: str, chosen: Sequence[Delivery]) -> ColumnElement[bool]:
    def among(resolved: bool) -> ColumnElement[bool]:
        ids = literal_rows(connection, ["id"], [[each.alert.id] for each in chosen if each.resolved == resolved])
        return and_(deliveries.c.resolved == resolved, deliveries.c.alert.in_(select(ids)))

    return and_(deliveries.c.receiver == receiver, among(False) | among(True))
