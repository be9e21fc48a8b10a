"""Alert when something that Livy accepted never reaches YARN."""

from collections.abc import Iterator

from yarnline.alerts.rule import ConditionRule, Duration
from yarnline.alerts.view import ClusterView
from yarnmodel.alerts import Finding
from yarnmodel.observations import LIVY
from yarnmodel.units import HOUR_MS


class LivySubmissionLost(ConditionRule):
    """A Livy batch or session has died without an app, or has been starting without one for `after`."""

    name = "livy_submission_lost"
    match_keys = ("user",)
    not_kept = "Livy's entries that had no app"
    after: Duration = Duration("10m")

    def evaluate(self, cluster: ClusterView) -> Iterator[Finding]:
        if (livy := cluster.source(LIVY)) is None:
            return
        for entry, since in ((each.entry, each.since) for each in livy.unlaunched):
            stuck = entry.state in ("starting", "not_started") and livy.at - since >= self.after
            died = entry.state in ("dead", "error") and since - (cluster.first_run or 0) > livy.interval
            tag = entry.timed_out_tag or f"livy-{entry.id}-"
            if (stuck or died) and not cluster.rows("apps", since=since - HOUR_MS, search=tag):
                user = entry.proxy_user or entry.owner
                yield self.finding(
                    cluster,
                    f"{entry.server}/{entry.id}",
                    f"Livy's {entry.id} is {entry.state}, and never reached YARN",
                    f"Read its log on {entry.server}/ui",
                    labels={"user": user} if user else {},
                )
