"""Run the rules over the stored history. Nothing is stored or sent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from store.reading import lookups, past
from store.reading.reader import Reader
from yarnline.alerts.alerter import compare
from yarnline.alerts.past import Past, PastView
from yarnline.alerts.rule import ConditionRule, EventRule, Rule
from yarnmodel.alerts import ONE_OFF_LASTS_MS, Alert, Finding
from yarnmodel.ids import Kind
from yarnmodel.text import plural
from yarnmodel.times import duration, rfc3339


def backtest(
    reader: Reader, rules: Sequence[Rule], tried: Sequence[Rule], since: int, until: int
) -> tuple[list[Alert], list[str]]:
    """The alerts that the `tried` rules would have had in one cluster, oldest first; and where that is blind."""
    first = min(filter(None, [lookups.first_app(reader), lookups.first_run(reader)]), default=until)
    conditions = [rule for rule in rules if isinstance(rule, ConditionRule) and rule.enabled]
    history, alerts = Past(reader, min(max(since, first), until), until, conditions), list[Alert]()
    for rule in tried:
        if isinstance(rule, EventRule):
            alerts += _one_offs(history, rule)
        elif isinstance(rule, ConditionRule) and not rule.not_kept:
            for part in _parts(history, rule):
                alerts += _conditions(history, rule, part)
    alerts.sort(key=lambda alert: (alert.started_at, alert.finding.rule, alert.finding.subject))
    return alerts, list(_blind_spots(history, tried, since))


def chosen_rules(rules: Sequence[Rule], names: Iterable[str]) -> list[Rule]:
    """A rule that is off is tried if it is asked for. Raises ValueError if there is none, or it lacks an option."""
    known, wanted = {rule.title.lower(): rule for rule in rules}, dict.fromkeys(map(str.lower, names))
    for name in wanted.keys() - known.keys():
        raise ValueError(f"there is no rule {name!r}. Give --config, or choose from: {', '.join(known)}")
    try:
        return [replace(known[name], enabled=True) for name in wanted]
    except ValueError as error:
        raise ValueError(f"in the settings, {error}") from error


def notices(alerts: Iterable[Alert], group_wait: int) -> int:
    """How many notices these would take. The first of a kind goes at once, and followers are gathered."""
    times = defaultdict(list)
    for alert in alerts:
        times[alert.finding.kind, False].append(alert.started_at)
        if alert.resolved_at and not alert.finding.one_off:
            times[alert.finding.kind, True].append(alert.resolved_at)
    count = 0
    for own in times.values():
        sent_at = -group_wait
        for at in sorted(own):
            if at > sent_at:
                sent_at, count = max(at, sent_at + group_wait), count + 1
    return count


def _parts(history: Past, rule: ConditionRule) -> list[str | None]:
    if rule.per is None:
        return [None]
    view = PastView(history, history.since, rule.per)
    list(rule.evaluate(view))
    return [part for part in view.parts if part]


def _conditions(history: Past, rule: ConditionRule, part: str | None) -> Iterator[Alert]:
    firing, at = dict[str, Alert](), history.since
    while at < history.until:
        view = PastView(history, at, rule.per, part)
        starting, resolving = compare(rule.admitted(view, rule.evaluate(view)), firing.values(), at)
        for alert in resolving:
            alert.resolved_at = at
            yield firing.pop(alert.finding.subject)
        firing |= {finding.subject: Alert(0, finding, at, None) for finding in starting}
        at = view.next_change
    yield from firing.values()


def _one_offs(history: Past, rule: EventRule) -> Iterator[Alert]:
    """An app is judged with all that came to be known of it, since the live rule waits for its logs."""
    found: list[tuple[int, Finding]] = []
    for whole in past.histories(history.reader, rule.kind, history.since, history.until, rule.outcomes):
        for event in whole.events if "pruned" not in whole.fields else ():
            if history.since <= event.at < history.until and rule.is_triggered_by(event):
                at = gap[1] if (gap := history.unread_at(event.at)) and gap[1] < history.until else event.at
                view, known = PastView(history, at), whole if rule.kind is Kind.APP else whole.until(event.at)
                findings = rule.admitted(view, rule.evaluate(view, known, event.seq))
                found += ((at, each) for each in findings if isinstance(each, Finding))
    firing_until: dict[str, int] = {}
    for at, finding in sorted(found, key=lambda each: each[0]):
        if at >= firing_until.get(finding.subject, 0):
            end = firing_until[finding.subject] = at + ONE_OFF_LASTS_MS
            yield Alert(0, finding, at, end if end < history.until else None)


def _blind_spots(history: Past, tried: Sequence[Rule], since: int) -> Iterator[str]:
    if since and since < history.since:
        yield f"The history begins at {rfc3339(history.since)}."
    if (first_run := lookups.first_run(history.reader)) is None or history.since < first_run - 60_000:
        before = f"Before {rfc3339(first_run)}" if first_run else "Here"
        yield f"{before} only apps and containers are known, so rules about nodes, queues and leaks find nothing."
    if unread := [(max(start, history.since), min(end, history.until)) for start, end in history.unread]:
        total, (start, end) = sum(end - start for start, end in unread), max(unread, key=lambda gap: gap[1] - gap[0])
        yield (
            f"The cluster was not recorded for {duration(total)}, in {plural(len(unread), 'gap')}, in which "
            f"nothing starts or resolves. The longest is from {rfc3339(start)} to {rfc3339(end)}."
        )
    for kind, horizon in lookups.horizons(history.reader).items():
        if horizon > history.since:
            yield f"The {kind} that ended before {rfc3339(horizon)} have been pruned, so no rule sees them."
    for rule in tried:
        if isinstance(rule, ConditionRule) and rule.not_kept:
            yield f"{rule.title} was not tried: the store does not keep {rule.not_kept}."
