"""Alerts, silences and rules."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Final

from msgspec.structs import asdict

from store import alerts as stored
from store.queries import apps as app_query
from store.queries.alerts import covered_by
from store.reading.columns import Record
from yarnline.alerts.backtest import backtest, chosen_rules
from yarnline.alerts.rule import Duration, Rule
from yarnline.web import wording
from yarnline.web.pages.request import PageRequest
from yarnmodel.alerts import Match
from yarnmodel.errors import NotFound, UsageError
from yarnmodel.units import DAY_MS

_WEEK_MS: Final = 7 * DAY_MS


def with_apps(request: PageRequest, rows: list[Record], most: int | None = None) -> list[Record]:
    """Give the first alerts, leaks or containers their `app`, so that a page can lead with its name."""

    def app_of(row: Record) -> str:
        return row.get("app_id") or row.get("labels", {}).get("app_id") or ""

    apps = app_query.by_id(request.reader, map(app_of, rows[:most]))
    return [row | {"app": apps.get(app_of(row))} for row in rows]


def alerts(request: PageRequest) -> Record:
    window = request.window(_WEEK_MS, from_first_run=False)
    past = request.rows("alerts", since=window["since"], until=request.times().until)
    found = {
        "alerts": request.listing("alerts", "alerts", 100),
        "resolved": request.part_of([alert for alert in past if alert["resolved_at"]], "resolved"),
    }
    named = {name: replace(part, rows=with_apps(request, part.rows)) for name, part in found.items()}
    return named | {"silences": request.rows("silences"), "window": window}


def preview(request: PageRequest) -> Record:
    """What a silence would cover."""
    given = {name: request.given.get(name, "") for name in Match.__struct_fields__ if name != "cluster"}
    match = Match(**{name: value for name, value in given.items() if value})
    try:
        request.settings.check(match, stored.rule_names(request.reader.connection))
    except ValueError as error:
        raise UsageError(f"{str(error)[:1].upper()}{str(error)[1:]}.") from error
    covered = covered_by(request.reader, match, request.end - _WEEK_MS) if match.given() else []
    firing = [asdict(each.finding) for each in covered if each.resolved_at is None]
    unknown = match.host and not request.rows("nodes", 1, node=match.host)
    return {
        "empty": not match.given(),
        "firing": with_apps(request, firing, 5),
        "week": len(covered),
        "unknown_host": unknown,
    }


def rules(request: PageRequest) -> Record:
    of_rule, faults = (
        defaultdict(list),
        {row["entity"]: row for row in request.rows("dead-letters") if row["source"] == "alerts"},
    )
    for alert in request.rows("alerts", since=max(request.end - _WEEK_MS, 0)):
        of_rule[alert["rule"]].append(alert)
    rows: list[Record] = [
        _about(rule) | {"alerts": of_rule[rule.title], "fault": faults.pop(rule.title, None)}
        for rule in request.settings.rules
    ]
    rows.sort(key=lambda row: (not row["fault"], not row["enabled"], -len(row["alerts"]), row["name"]))
    checked = bool(request.cluster and stored.read_lease(request.reader.connection, request.cluster).holder)
    return {"rules": rows, "other_faults": list(faults.values()), "checked": checked}


def rule(request: PageRequest, name: str) -> Record:
    """It is tried on the past, even if it is off."""
    if not (known := [each for each in request.settings.rules if each.title == name]):
        raise NotFound(f"There is no rule {name!r}. See them all under Rules.")
    window, found = request.window(DAY_MS, from_first_run=False), {"rule": _about(known[0])}
    try:
        tried = chosen_rules(request.settings.rules, [name])
    except ValueError as error:
        raise UsageError(f"This rule cannot be tried as it is set: {error}.") from error
    fired, blind = backtest(
        request.reader, request.settings.rules, tried, window["since"], min(window["until"], request.now) + 1
    )
    request.notes += blind
    part = request.part_of(
        [asdict(each.finding) | asdict(each) | {"state": "firing"} for each in reversed(fired)], "alerts"
    )
    return found | {"window": window, "alerts": replace(part, rows=with_apps(request, part.rows))}


def _about(rule: Rule) -> Record:
    def option(found: re.Match[str]) -> str:
        """A docstring names an option in backticks. A delay of nothing is not worth saying."""
        value = getattr(rule, found[2], found[2])
        if value is None:
            return f"{found[1] or ''}{'a while' if found[2] == 'after' else f'the chosen {found[2]}'}"
        return (
            ""
            if found[1] and value == 0
            else f"{found[1] or ''}{value.text if isinstance(value, Duration) else wording.value(value)}"
        )

    unless = {f"unless {name}": values for name, values in (rule.unless.given() if rule.unless else {}).items()}
    return {
        "name": rule.title,
        "use": rule.name,
        "enabled": rule.enabled,
        "meaning": re.sub(r"( for )?`(\w+)`", option, type(rule).__doc__ or ""),
        "options": rule.match.given() | unless,
    }
