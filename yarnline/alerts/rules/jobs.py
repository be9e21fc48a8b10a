"""Alert when a job is late, slow, missing or runs twice."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from statistics import median_low
from typing import Annotated, Final
from urllib.parse import urlencode

from cronsim import CronSim, CronSimError
from msgspec import Meta

from store.queries.jobs import period_of
from store.reading import jobs, lookups
from yarnline.alerts.rule import APP_KEYS, ConditionRule, Duration, Unsure, about_app, app_title
from yarnline.alerts.view import ClusterView
from yarnmodel.alerts import Finding
from yarnmodel.events import Fields
from yarnmodel.times import duration, local, parse_zone
from yarnmodel.units import DAY_MS

_RUNS: Final = 31
_FEWEST_RUNS: Final = 5
_TIME: Final = "%Y-%m-%d %H:%M %Z"


class JobDeadline(ConditionRule):
    """No run of `job` succeeded between the last two times of the cron line `by`, in the zone `tz`."""

    name = "job_deadline"
    usually_on = False
    usual_severity = "critical"
    match_keys = ("job", "user")
    by: str | None = None
    tz: str = "UTC"

    def __post_init__(self) -> None:
        if self.enabled and not (self.by and self.match.job):
            raise ValueError('say which job and by when, like job = "daily_revenue" and by = "0 6 * * *"')
        try:
            if self.by and not self._deadlines(0, 1, reverse=False):
                raise ValueError(f"by = {self.by!r} never comes. Check its day and month")
        except CronSimError as error:
            raise ValueError(f'by is no cron line ({error}). Write it like "0 6 * * *", for 06:00 each day') from error

    def evaluate(self, cluster: ClusterView) -> Iterator[Finding]:
        """The alert lasts until a run succeeds or the next deadline comes."""
        # Where the clocks go back, only a search forward from an earlier deadline finds each once.
        earlier = min(self._deadlines(cluster.read_at, 4, reverse=True), default=0)
        around = self._deadlines(earlier - 1000, 8, reverse=False)
        last_two = [at for at in around if cluster.passed(at)][::-1][:2]
        if len(last_two) < 2 or last_two[0] < (cluster.first_run or cluster.now):
            return
        (deadline, before), given = last_two, self.match.given()
        for job in given["job"]:
            users = given.get("user", [])
            succeeded_at = jobs.first_success(cluster.reader, job, users, before)
            if succeeded_at and (succeeded_at <= deadline or cluster.passed(succeeded_at)):
                continue
            by, since = (local(at, _TIME, parse_zone(self.tz)) for at in (deadline, before))
            whole = (lookups.first_app(cluster.reader) or deadline) <= before
            lines = (f"No run has succeeded since {since}.", None if whole else "The record begins later than that.")
            about = _about_job(job, users[0] if users else None)
            yield self.finding(cluster, f"{job} by {by}", f"{job} missed its deadline of {by}", *lines, **about)

    def _deadlines(self, at: int, count: int, reverse: bool) -> list[int]:
        start = datetime.fromtimestamp(at / 1000, UTC).astimezone(parse_zone(self.tz))
        return [round(each.timestamp() * 1000) for each in islice(CronSim(self.by or "", start, reverse), count)]


class JobSlow(ConditionRule):
    """A run has taken `after`, and `times` as long as is usual for its job. That takes five earlier successes."""

    name = "job_slow"
    usually_on = False
    match_keys = APP_KEYS
    per = "app"
    after: Duration = Duration("30m")
    times: Annotated[float, Meta(ge=1, le=1000)] = 3

    def evaluate(self, cluster: ClusterView) -> Iterator[Finding | Unsure]:
        for app in (app for app in cluster.live("apps", self.after) if app["job"] and app["user"]):
            app_id, began = app["id"], app["launched_at"] or app["started_at"]
            if app["state"] != "RUNNING" or not began:
                yield Unsure(self.name, app_id)
                continue
            earlier = jobs.durations(cluster.reader, app["job"], app["user"], began, _RUNS)
            if len(earlier) >= _FEWEST_RUNS and cluster.passed(began + round(self.times * median_low(earlier))):
                took, usual = duration(cluster.read_at - began), duration(median_low(earlier))
                summary = f"{app_title(app_id, app)} has run for {took}; it usually takes {usual}"
                yield self.finding(cluster, app_id, summary, f"yarnline runs --app {app_id}", **about_app(app_id, app))


class JobMissing(ConditionRule):
    """A job that starts regularly is late by `after`, and by a tenth of its period."""

    name = "job_missing"
    usually_on = False
    match_keys = ("job", "user")
    per = "job"
    after: Duration = Duration("15m")

    def evaluate(self, cluster: ClusterView) -> Iterator[Finding]:
        """A job that stays away for a week is taken to be retired."""
        for (job, user), starts in cluster.starts(tuple(self.match.given().get("job", ()))).items():
            due_at, period = _next_start(tuple(starts[-_RUNS:]))
            if period and cluster.passed(due_at + max(self.after, period // 10)):
                summary = f"{job} ({user}) did not start at about {local(due_at, _TIME)}"
                usual = f"It starts every {duration(period)}, and last did at {local(starts[-1], _TIME)}."
                if not cluster.passed(due_at + 7 * DAY_MS):
                    yield self.finding(cluster, f"{user}/{job}", summary, usual, **_about_job(job, user))


class JobOverlap(ConditionRule):
    """Two runs of one job have both been live for `after`."""

    name = "job_overlap"
    usually_on = False
    match_keys = APP_KEYS
    per = "job"
    after: Duration = Duration("5m")

    def evaluate(self, cluster: ClusterView) -> Iterator[Finding]:
        runs = defaultdict(list)
        for app in cluster.live("apps", self.after):
            runs[app["job"], app["user"]].append(app)
        for (job, user), apps in runs.items():
            if job and apps[1:]:
                ids = sorted(app["id"] for app in apps)
                about = about_app(ids[-1], max(apps, key=lambda app: app["id"])) | {"entities": ids[-10:]}
                summary = f"{len(ids)} runs of {job} ({user}) are live at once"
                yield self.finding(cluster, f"{user}/{job}", summary, *ids[-10:], **about)


@lru_cache(maxsize=2**14)
def _next_start(starts: tuple[int, ...]) -> tuple[int, int | None]:
    """When the next run is due, and the period. A time that had no run a day ago, or a week ago, has none again."""
    if (period := period_of(list(starts))) is None:
        return 0, None
    cycle = DAY_MS if period < DAY_MS else 7 * DAY_MS

    def had_none(at: int) -> bool:
        following = starts[bisect_left(starts, at - period // 2) :]
        return starts[0] <= at <= starts[-1] and following[0] > at + period // 2

    due_at = starts[-1] + period
    while cycle % period == 0 and had_none(due_at - cycle):
        due_at += period
    return due_at, period


def _about_job(job: str, user: str | None) -> Fields:
    labels = {"job_name": job} | ({"user": user} if user else {})
    return {"entities": [job], "labels": labels, "page": f"/apps?{urlencode({'job': job})}"}
