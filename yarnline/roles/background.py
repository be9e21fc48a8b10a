"""Run what falls to the holder of a cluster's lease: alerts, kills, pruning, archiving and summaries."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Final

from collectors.clock import CLOCK
from store import app_summaries, clusters, level_summaries
from store.archive import need_libraries
from store.database import Database, StoreError
from yarnline.alerts.alerter import Alerter
from yarnline.alerts.channels import channels
from yarnline.alerts.notifier import Notifier
from yarnline.alerts.webhooks import post
from yarnline.config.settings import Settings
from yarnline.operations.archiving import archive_in_background
from yarnline.operations.reaper import Reaper
from yarnline.operations.retention import prune_in_background, seconds_between_runs
from yarnline.roles.threads import Threads
from yarnmodel.alerts import Alert
from yarnmodel.errors import Undelivered

log = logging.getLogger(__name__)

_TICK_S: Final = 0.2
_SUMMARIES_S: Final = 20
_MOST_LOGGED: Final = 10


class Background:
    """For the cluster that the settings name, or else for each in the store.

    It has threads and connections of its own, and the recording needs nothing of it.
    """

    def __init__(self, database: Database, settings: Settings) -> None:
        channels(settings.receivers, "")  # A wrong address stops the start.
        if settings.archive_to:
            need_libraries()
        self._database, self._settings = database.twin(), settings
        self._threads = Threads()
        self._alerters: dict[str, Alerter] = {}

    def once(self) -> None:
        """What is not delivered now stays owed."""
        for cluster in self._clusters():
            alerter, notifiers = self._alerter(cluster, "")
            try:
                _log(alerter.step(CLOCK.now()))
                with ThreadPoolExecutor(len(notifiers) or 1) as pool:
                    list(pool.map(lambda notifier: notifier.deliver(CLOCK.now()), notifiers))
            finally:
                alerter.resign()

    async def for_ever(self, site: str) -> None:
        self._threads.repeat("Looking for clusters to alert on", partial(self._find_clusters, site))
        if self._settings.heartbeat:
            self._threads.repeat("The heartbeat", partial(self._beat, self._settings.heartbeat))
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.to_thread(self._stop)

    def _stop(self) -> None:
        self._threads.stop()
        for alerter in self._alerters.values():
            with suppress(StoreError):
                alerter.resign()

    def _clusters(self) -> list[str]:
        with self._database.reading() as connection:
            return [each.name for each in clusters.every(connection) if self._settings.cluster in (None, each.name)]

    def _find_clusters(self, site: str) -> float:
        for cluster in set(self._clusters()) - self._alerters.keys():
            self._watch(cluster, site)
        return 2 if self._alerters else _TICK_S

    def _alerter(self, cluster: str, site: str) -> tuple[Alerter, list[Notifier]]:
        settings = self._settings
        own = channels(settings.receivers, settings.url or site)
        alerter = Alerter(self._database, cluster, settings.rules, own)
        return alerter, [Notifier(self._database, alerter, channel, settings.group_wait) for channel in own]

    def _watch(self, cluster: str, site: str) -> None:
        settings, database, threads = self._settings, self._database, self._threads
        alerter, notifiers = self._alerter(cluster, site)
        self._alerters[cluster] = alerter

        def check() -> float:
            _log(alerter.step(CLOCK.now(), len(CLOCK.jumps)))
            return _TICK_S

        def while_leading(work: Callable[[int], None], pause_s: float) -> float:
            if not alerter.leading():
                return _TICK_S
            work(CLOCK.now())
            return pause_s

        def summarise() -> float:
            """While it catches up with a long history, it takes a twentieth of the time."""
            began = time.monotonic()
            busy = alerter.leading() and (
                level_summaries.extend(database, cluster) | app_summaries.extend(database, cluster, CLOCK.now())
            )
            return 19 * (time.monotonic() - began) if busy else _SUMMARIES_S

        threads.repeat("Summarising", summarise)
        threads.repeat("Alerting", check, quiet_about_store=False)
        for notifier in notifiers:
            threads.repeat("Delivery", partial(while_leading, notifier.deliver, _TICK_S))
        if settings.kill_leaked_apps:
            reaper = Reaper(database, cluster, settings, alerter.leading)
            threads.repeat("Killing leaked apps", partial(while_leading, reaper.reap, 2 * _TICK_S))
        if settings.keep_containers is not None or settings.keep_apps is not None:
            prune = partial(prune_in_background, database, replace(settings, cluster=cluster), threads.stopping)
            threads.repeat(
                "Pruning",
                partial(while_leading, prune, seconds_between_runs(settings.keep_containers, settings.keep_apps)),
            )
        if settings.archive_to:
            own = replace(settings, cluster=cluster)
            pause_s = seconds_between_runs(settings.archive_after)
            threads.repeat(
                "Archiving", partial(while_leading, lambda _: archive_in_background(own, threads.stopping), pause_s)
            )

    def _beat(self, url: str) -> float:
        self._clusters()  # With no store there are no alerts, so there must be no beat.
        try:
            post("the heartbeat's receiver", url, {"status": "ok"})
        except Undelivered as error:
            log.warning("%s.", error)
        return self._settings.heartbeat_every / 1000


def _log(changed: list[tuple[Alert, bool]]) -> None:
    for alert, resolved in changed[:_MOST_LOGGED]:
        log.warning("%s %s: %s", "Resolved" if resolved else "Alert", alert.finding.rule, alert.finding.summary)
    if len(changed) > _MOST_LOGGED:
        log.warning("... and %d more. See: yarnline alerts", len(changed) - _MOST_LOGGED)
