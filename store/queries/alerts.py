"""List alerts."""

from typing import Final

from msgspec.structs import asdict
from sqlalchemy import ColumnElement

from store import alerts, schema
from store.reading.answers import Answer, listed
from store.reading.columns import (
    CLUSTER,
    OBJECT,
    TEXT,
    TEXTS,
    TIME,
    Cell,
    Record,
    pick,
)
from store.reading.filters import WHEN, Filters
from store.reading.query import query
from store.reading.reader import Reader
from yarnmodel.alerts import Alert, Match

COLUMNS: Final = (
    CLUSTER,
    TEXT("id"),
    TEXT("rule"),
    TEXT("severity", "critical or warning"),
    TEXTS("entities", "The ids of what it is about"),
    TEXT("state", "firing, silenced or resolved"),
    TIME("started_at"),
    TIME("resolved_at"),
    TEXT("summary"),
    TEXT("description"),
    OBJECT("labels", "What matches go by"),
    TEXT("page", "Where to look, in yarnline's pages"),
    TEXTS("undelivered", "Why it has not reached a receiver"),
)


@query(
    "alerts",
    "list alerts, newest first",
    filters=("all", *WHEN),
    columns=COLUMNS,
    table=(
        Cell("RULE", "rule"),
        Cell("SEVERITY", "severity", 1, status=True),
        Cell("STATE", "state", 2),
        Cell("STARTED", "started_at", 3),
        Cell("SUMMARY", "summary", elastic=True),
        Cell("UNDELIVERED", "undelivered", 2, elastic=True),
    ),
)
def list_alerts(reader: Reader, filters: Filters) -> Answer:
    """List the alerts that are firing, newest first. A window or `all` adds the resolved."""
    table, (since, until) = schema.alerts, filters.window
    wanted: ColumnElement[bool] = table.c.resolved_at.is_(None)
    if filters.all or since is not None or until is not None:
        wanted |= table.c.resolved_at > (since or 0)
    instant = filters.now if filters.at is None else filters.at
    silences = alerts.silences_at(reader.connection, instant)
    records, errors = [], alerts.errors(reader.connection)
    own_cluster = {name: reader.of(name) for name in reader.names}
    for alert in alerts.find(reader.connection, wanted, table.c.cluster.in_(reader.names)):
        finding = alert.finding
        silenced = any(silence.match.covers(finding, own_cluster[finding.cluster].queues) for silence in silences)
        resolved_at = alert.resolved_at if filters.at is None else None
        state = "resolved" if resolved_at else "silenced" if silenced else "firing"
        own: Record = {"id": str(alert.id), "state": state, "started_at": alert.started_at, "resolved_at": resolved_at}
        own["undelivered"] = errors.get(alert.id, [])
        if until is None or alert.started_at < until:
            records.append(pick(COLUMNS, asdict(finding) | own))
    return listed(records, key=lambda alert: [-int(alert["id"])])


def covered_by(reader: Reader, match: Match, since: int) -> list[Alert]:
    """Of the alerts of the reader's one cluster that have been firing since then, those that fit."""
    table = schema.alerts.c
    found = alerts.find(
        reader.connection, table.resolved_at.is_(None) | (table.resolved_at > since), table.cluster.in_(reader.names)
    )
    return [alert for alert in reversed(found) if match.covers(alert.finding, reader.queues)]
