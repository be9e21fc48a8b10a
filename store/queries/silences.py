"""List silences."""

from typing import Final

from store import alerts
from store.reading.answers import Answer, listed
from store.reading.columns import OBJECT, TEXT, TIME, Cell, row_of
from store.reading.filters import Filters
from store.reading.query import query
from store.reading.reader import Reader
from yarnmodel.text import pairs

COLUMNS: Final = (
    TEXT("id"),
    TIME("since"),
    TIME("until"),
    TEXT("actor", "Who asked for it"),
    TEXT("reason"),
    OBJECT("match", "Which alerts it covers"),
)


@query(
    "silences",
    "list the silences that are in force or to come, newest first",
    filters=("all", "at"),
    columns=COLUMNS,
    table=(
        Cell("ID", "id"),
        Cell("FROM", "since", 1),
        Cell("UNTIL", "until"),
        Cell("BY", "actor", 1, elastic=True),
        Cell("MATCH", lambda row: pairs(row["match"]) or "every alert", elastic=True),
        Cell("REASON", "reason", 2, elastic=True),
    ),
    of_cluster=False,
)
def list_silences(reader: Reader, filters: Filters) -> Answer:
    instant = filters.now if filters.at is None else filters.at
    records = (
        row_of(COLUMNS, (str(each.id), each.since, each.until, each.actor, each.reason, each.match.given()))
        for each in alerts.silences_until(reader.connection, 0 if filters.all else instant)
        if filters.at is None or each.since <= instant
    )
    return listed(records, key=lambda silence: [-int(silence["id"])])
