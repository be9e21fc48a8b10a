"""Alert when an app fails."""

import re
from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from store.queries.failures import trend_of
from yarnline.alerts.rule import APP_KEYS, Duration, EventRule, about_app, app_title
from yarnline.alerts.view import ClusterView
from yarnmodel.alerts import Finding
from yarnmodel.causes import advice_for, is_failure
from yarnmodel.diagnosis.verdict import TOLD_BY_WORKERS
from yarnmodel.events import Event, Fields, History
from yarnmodel.ids import Kind, find_id, host_of
from yarnmodel.observations import LOGS, PUSH, RM
from yarnmodel.text import plural
from yarnmodel.times import duration

_BY_POLICY: Final = frozenset({"preemption", "opportunistic_eviction", "queue_stopped", "no_resources"})
"""Here the platform did as it was set to do."""
_LOGS_MAY_CHANGE: Final = TOLD_BY_WORKERS | {
    *("user_code", "service_unreachable", "shuffle", "heartbeat_timeout", "master_exit"),
    *("spark_context", "spark_early_exit", "spark_am_fault"),
}
_CRASHED: Final = re.compile(r"(?:AM Container for|Error launching|ApplicationMaster for attempt) (\S+)")
_IN_A_SUMMARY: Final = 200
_LOGS_WAIT_MS: Final = 6_000
_LONGEST_WAIT_MS: Final = 30_000


class AppFailed(EventRule):
    """An app failed, or was killed though nobody asked for that. It is critical if the platform is at fault."""

    name = "app_failed"
    kind = Kind.APP
    outcomes = ("failed", "killed")
    match_keys = (*APP_KEYS, "cause", "blame", "signature")

    @staticmethod
    def is_triggered_by(event: Event) -> bool:
        return event.fields.get("outcome") in AppFailed.outcomes

    def must_wait(self, cluster: ClusterView, history: History, recorded_at: int) -> bool:
        """The ApplicationMaster's logs may yet give the cause. In a storm they are waited for while others come."""
        rm, logs, fields = cluster.source(RM), cluster.source(LOGS), history.fields
        if rm is None or rm.error or fields.get("cause") not in _LOGS_MAY_CHANGE or "stderr" in fields:
            return False
        not_polled_yet = history.events[-1].source == PUSH and rm.began <= recorded_at
        still_coming = cluster.now - max(recorded_at, logs.at if logs else 0) < _LOGS_WAIT_MS
        return abs(cluster.now - recorded_at) < _LONGEST_WAIT_MS and (not_polled_yet or still_coming)

    def evaluate(self, cluster: ClusterView, history: History, seq: int) -> Iterator[Finding]:
        app_id, fields = history.entity.id, history.fields
        if not is_failure(fields) or _ended_before_recording(history, cluster.first_run):
            return
        cause, line = fields.get("cause", "unknown"), fields.get("cause_line", "")
        about = about_app(
            app_id, fields, cause=cause, **{key: fields[key] for key in ("blame", "signature") if fields.get(key)}
        )
        if host := _crashed_on(cluster, fields):  # A lost node's failures share its notice, which goes by `host`.
            about["labels"]["host" if cause == "node_lost" else "master_host"] = host
        end = history.ending
        took = f" after {duration(end.at - fields['started_at'])}" if end and "started_at" in fields else ""
        lines = (line, advice_for(app_id, fields), f"yarnline app {app_id}", fields.get("log_url"))
        summary = f"{app_title(app_id, fields)} failed{took}: {cause}{f': {line[:_IN_A_SUMMARY]}' if line else ''}"
        critical = fields.get("blame") == "platform" and cause not in _BY_POLICY
        yield self.finding(cluster, app_id, summary, *lines, **about, severity="critical" if critical else "warning")


class FailureTrend(AppFailed):
    """A failure's signature was never seen until `after` ago, or has since come far more often than usual."""

    name = "failure_trend"
    usually_on = False
    after: Duration = Duration("1h")

    def evaluate(self, cluster: ClusterView, history: History, seq: int) -> Iterator[Finding]:
        for failure in super().evaluate(cluster, history, seq):
            if (signature := failure.labels.get("signature")) and history.ending:
                trend, lately, usual = trend_of(cluster.reader, signature, history.ending.at, self.after)
                if trend in ("new", "surging"):
                    counts = f"{plural(lately, 'app')} in {duration(self.after)}; usually {usual:.2g} a day."
                    yield replace(
                        failure,
                        subject=signature,
                        summary=f"A {trend} failure: {signature[:_IN_A_SUMMARY]}",
                        description=f"{counts} The latest: {failure.summary}\nyarnline failures --by signature",
                    )


def _crashed_on(cluster: ClusterView, app: Fields) -> str | None:
    """The host on which the app's last master crashed, or could not be launched."""
    if not (crashed := _CRASHED.search(app.get("diagnostics", ""))):
        return None
    named, logged = find_id(crashed[1]), find_id(app.get("log_url", ""))
    attempts = cluster.histories(Kind.ATTEMPT, [named.id] if named and named.kind is Kind.ATTEMPT else []).values()
    masters = [*(each.fields.get("am_container") for each in attempts), logged and logged.id]
    containers = cluster.histories(Kind.CONTAINER, [name for name in masters if name and name.startswith("container")])
    return next(
        (host_of(each.fields["node"]) for each in (*containers.values(), *attempts) if each.fields.get("node")), None
    )


def _ended_before_recording(app: History, first_run: int | None) -> bool:
    first = app.events[0]
    recording_since = min(first_run or first.recorded_at, first.recorded_at)
    return (app.ending or first).at < recording_since and (first is app.ending or first.reported)
