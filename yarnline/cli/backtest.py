"""`yarnline backtest`: what the rules in the settings would have done."""

import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from typing import Final

from msgspec.structs import asdict

from collectors.clock import CLOCK
from migrations import open_store
from store.queries import alerts as alert_query
from store.reading.columns import TEXTS, Cell, Record, pick
from store.reading.filters import read_filters
from store.reading.reader import Reader
from yarnline.alerts.backtest import backtest, chosen_rules, notices
from yarnline.alerts.channels import channels
from yarnline.alerts.rule import Rule
from yarnline.answers import export
from yarnline.cli.queries import TABLE_ROWS, left_out, say
from yarnline.cli.tables import print_table
from yarnline.config.settings import Settings
from yarnmodel.errors import UsageError
from yarnmodel.text import plural

_COLUMNS: Final = (
    *(column for column in alert_query.COLUMNS if column.name not in ("id", "state", "undelivered")),
    TEXTS("receivers", "Those that would have been told"),
)
_TABLE: Final = (
    Cell("RULE", "rule"),
    Cell("SEVERITY", "severity", 2, status=True),
    Cell("STARTED", "started_at"),
    Cell("LASTED", ("started_at", "resolved_at"), 1),
    Cell("SUMMARY", "summary", elastic=True),
)


def show(arguments: Namespace, settings: Settings) -> None:
    window = read_filters(["since", "until"], vars(arguments), now := CLOCK.now())
    since, until, tried = window.since or 0, min(window.until or now + 1, now + 1), _chosen(settings, arguments.rule)
    receivers, rows, remarks = channels(settings.receivers, ""), list[Record](), list[str]()
    sent, told = Counter[str](), Counter[str]()
    with closing(open_store(settings.store, create=False)) as database, database.reading() as connection:
        every = Reader(connection, settings.cluster)
        for reader in map(every.of, every.names):
            alerts, blind = backtest(reader, settings.rules, tried, since, until)
            remarks += (f"{reader.names[0]}: {line}" if every.names[1:] else line for line in blind)
            names = [[each.name for each in receivers if each.match.covers(a.finding, reader.queues)] for a in alerts]
            for alert, own in zip(alerts, names, strict=True):
                rows.append(pick(_COLUMNS, asdict(alert.finding) | asdict(alert) | {"receivers": own}))
            for receiver in receivers:
                owed = [alert for alert, own in zip(alerts, names, strict=True) if receiver.name in own]
                told[receiver.name] += len(owed)
                sent[receiver.name] += notices(owed, settings.group_wait)
    rows.sort(key=lambda row: row["started_at"])
    limit = arguments.limit or (len(rows) if arguments.format in ("json", "csv") else TABLE_ROWS)
    shown = rows[max(len(rows) - limit, 0) :]
    if arguments.format in ("json", "csv"):
        (export.write_json if arguments.format == "json" else export.write_csv)(shown, _COLUMNS, sys.stdout)
    elif rows:
        cells = [Cell("CLUSTER", "cluster")] * bool(every.names[1:]) + [*_TABLE]
        remarks += print_table(cells, _COLUMNS, shown, until)
    by_rule = ", ".join(f"{count:,} {rule}" for rule, count in Counter(row["rule"] for row in rows).most_common())
    totals = [f"{plural(len(rows), 'alert')} would have fired{by_rule and ': '}{by_rule}."]
    for each in receivers:
        totals.append(
            f"{each.name} would have had {plural(sent[each.name], 'notice')} of {plural(told[each.name], 'alert')}."
        )
    say([*left_out(len(rows) - limit), *totals, *remarks])


def _chosen(settings: Settings, names: list[str] | None) -> list[Rule]:
    if not names:
        return [rule for rule in settings.rules if rule.enabled]
    try:
        return chosen_rules(settings.rules, (name for each in names for name in each.replace(",", " ").split()))
    except ValueError as error:
        raise UsageError(f"--rule: {error}.") from error
