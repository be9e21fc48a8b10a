"""Kill leaked apps, where the settings allow it. Leaked means unowned, not useless, so every doubt says no."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Final, NamedTuple

from collectors.clock import CLOCK
from collectors.http import SourceError
from collectors.rm.kill import KillOutcome, look_up
from store import audit, clusters, kill_holds
from store.audit import Action
from store.database import Database
from store.queries.leaks import list_leaks
from store.reading import lookups
from store.reading.columns import Record
from store.reading.filters import Filters
from store.reading.reader import Reader
from yarnline.alerts.rule import about_app
from yarnline.config.settings import Settings
from yarnline.operations.actions import kill_app, note
from yarnline.sources import connect
from yarnmodel import livy
from yarnmodel.alerts import Finding, Match
from yarnmodel.ids import Entity, Kind
from yarnmodel.leaks import OWNERLESS
from yarnmodel.observations import LIVY, LivyRead
from yarnmodel.states import FINAL_STATES, same_queue
from yarnmodel.units import HOUR_MS

log = logging.getLogger(__name__)

ACTOR: Final = "yarnline"
_BREAKER: Final = 10
_TRIPPED: Final = f"over {_BREAKER} apps are leaked at once"
_RETRY_MS: Final = 60_000
_RECHECK_MS: Final = 5_000
_DRY_RUN: Final = "dry_run"
_SETTLED: Final = (KillOutcome.KILLED, KillOutcome.ENDED, KillOutcome.REFUSED)


class _Case(NamedTuple):
    leak: Record
    tag: str
    queue: str
    where: Settings
    held_by: str | None
    """What keeps it from being killed just now: the breaker or the cap."""


class Reaper:
    def __init__(self, database: Database, cluster: str, settings: Settings, may_act: Callable[[], bool]) -> None:
        self._database, self._settings, self._may_act = database, settings, may_act
        self._cluster, self._warned = cluster, False
        queues = [queue if queue.partition(".")[0] == "root" else f"root.{queue}" for queue in settings.kill_queues]
        self._allowed = Match(queue=queues or None, user=list(settings.kill_users) or None)
        self._checked_at: dict[str, int] = {}

    def reap(self, now: int) -> None:
        """At most one app a call, so that the cap and the breaker are counted afresh for each."""
        self._checked_at = {name: at for name, at in self._checked_at.items() if abs(now - at) < _RECHECK_MS}
        self._trip_breaker(now)
        case = self._next_case(now)
        if case is None or not self._may_act():
            return
        app_id, why = case.leak["entity"], f"Leaked. {case.leak['evidence']}"
        if case.held_by:
            capped = f"the cap of {self._settings.kill_per_hour} kills an hour is reached"
            reason = _TRIPPED if case.held_by == "breaker" else capped
            log.warning("Not killing %s: %s.", app_id, reason)
            note(self._database, Action(CLOCK.now(), self._cluster, ACTOR, "hold", app_id, reason, why, case.held_by))
            return
        self._checked_at[app_id] = now
        if result := asyncio.run(self._kill(case, app_id, why)):
            log.warning("Kill of the leaked app %s: %s.", app_id, result)

    async def _kill(self, case: _Case, app_id: str, why: str) -> str | None:
        async with connect(case.where) as collectors:
            try:
                app = await look_up(collectors.http, collectors.rm, app_id)
            except SourceError:
                return None
            read = (await collectors.livy.once())[-1]
            unowned = (
                isinstance(read, LivyRead)
                and read.complete
                and livy.claim(app_id, case.tag, read.rows).verdict in ("ended", "absent")
            )
            # The app may have been moved. Before Hadoop 3.4 the RM names only the last part of its queue.
            still_allowed = same_queue(app.queue or "", case.queue)
            if not (unowned and still_allowed and app.state not in FINAL_STATES and self._may_act()):
                return None
            if self._settings.kill_dry_run:
                note(
                    self._database, Action(CLOCK.now(), self._cluster, ACTOR, "kill", app_id, "dry run", why, _DRY_RUN)
                )
                return "dry run"
            return (await kill_app(self._database, collectors, ACTOR, app_id, why))[1]

    def _trip_breaker(self, now: int) -> None:
        """Many leaks at once mean that Livy has crashed. Whoever released the last hold has seen those from before."""
        with self._database.reading() as connection:
            if (hold := kill_holds.last(connection, self._cluster)) and hold.released_at is None:
                return
            reader, released_at = Reader(connection, self._cluster), (hold and hold.released_at) or 0
            leaks, suspects = (
                [leak for leak in _ownerless(reader, now, suspected) if leak["since"] > released_at]
                for suspected in (False, True)
            )
        # Apps that lost their owner at the same time may be a poll away from their own verdict.
        last = max((leak["declared_at"] for leak in leaks), default=0)
        if len(leaks) + sum(suspect["since"] <= last for suspect in suspects) > _BREAKER:
            with self._database.writing() as connection:
                kill_holds.hold(connection, self._cluster, now)
            log.warning("Automatic kills are held: %s. When you have looked, run: yarnline release-kills", _TRIPPED)

    def _next_case(self, now: int) -> _Case | None:
        with self._database.reading() as connection:
            known = {cluster.name: cluster for cluster in clusters.every(connection)}
            if self._settings.cluster or len(known) == 1:
                return next(self._in(Reader(connection, self._cluster), known[self._cluster].rms, now), None)
        if not self._warned:
            log.warning(
                "Killing nothing in %r: the store has several clusters, so [kill] needs --cluster.", self._cluster
            )
        self._warned = True
        return None

    def _in(self, reader: Reader, rms: list[str], now: int) -> Iterator[_Case]:
        leaks = _ownerless(reader, now)
        if not leaks:
            return
        sources, settings = lookups.source_states(reader), self._settings
        servers = [
            name.removeprefix(f"{LIVY}:")
            for name, each in sources.items()
            if name.startswith(f"{LIVY}:") and each.covered_until
        ]
        where = replace(settings, cluster=reader.names[0], rm=tuple(rms), livy=tuple(servers))
        tripped = kill_holds.in_force(reader.connection, self._cluster)
        apps = lookups.histories(reader, [Entity(Kind.APP, leak["entity"]) for leak in leaks])
        since = min(now - HOUR_MS, *(leak["declared_at"] for leak in leaks))
        actions = audit.done_by(reader.connection, self._cluster, ACTOR, since)
        kills = sum(each.action == "kill" and each.outcome != _DRY_RUN and each.at > now - HOUR_MS for each in actions)
        for leak in leaks[::-1]:
            app_id, app = leak["entity"], apps[Entity(Kind.APP, leak["entity"])]
            (tag,) = livy.tags_of(app.fields["tags"])
            fresh = servers and now - leak["last_seen_at"] <= sources[LIVY].patience
            wanted = self._allows(leak["cluster"], app_id, app.fields) and tag.split("-")[1] in settings.kill_kinds
            if leak["reason"] == "never_claimed" or not fresh or not wanted or app_id in self._checked_at:
                continue
            held_by = "breaker" if tripped else "cap" if kills >= settings.kill_per_hour else None
            done = [each for each in actions if each.entity == app_id and each.at >= leak["declared_at"]]
            if not any(self._settles(each, held_by, now) for each in done):
                yield _Case(leak, tag, app.fields.get("queue", ""), where, held_by)

    def _allows(self, cluster: str, app_id: str, app: Record) -> bool:
        finding = Finding(
            **about_app(app_id, app), cluster=cluster, subject=app_id, rule="", severity="warning", summary=""
        )
        return self._allowed.covers(finding, queues=())

    def _settles(self, action: Action, held_by: str | None, now: int) -> bool:
        """Whether this earlier action leaves nothing to do about its app."""
        if action.action == "hold":
            return action.outcome == held_by
        if action.outcome == _DRY_RUN:
            return self._settings.kill_dry_run
        return action.outcome in _SETTLED or now - action.at < _RETRY_MS


def _ownerless(reader: Reader, now: int, suspected: bool = False) -> list[Record]:
    return [leak for leak in list_leaks(reader, Filters(now=now), suspected).rows(None) if leak["reason"] in OWNERLESS]
