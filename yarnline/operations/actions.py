"""What yarnline does when asked to. Each action is audited before it is taken."""

import asyncio
from datetime import tzinfo

from collectors.clock import CLOCK
from collectors.rm.kill import KillOutcome, kill
from store import alerts, audit, clusters, kill_holds
from store.audit import Action
from store.database import Database
from yarnline.sources import Collectors
from yarnmodel.alerts import Match
from yarnmodel.times import duration, parse_time, rfc3339


def note(database: Database, action: Action) -> int:
    with database.writing() as connection:
        return audit.note(connection, action)


async def kill_app(
    database: Database, collectors: Collectors, actor: str, app_id: str, why: str
) -> tuple[KillOutcome, str]:
    def conclude(number: int, outcome: KillOutcome, result: str) -> None:
        with database.writing() as connection:
            audit.conclude(connection, number, outcome, result)

    requested = Action(CLOCK.now(), collectors.cluster, actor, "kill", app_id, "requested", why)
    number = await asyncio.to_thread(note, database, requested)
    ending = await kill(collectors.http, collectors.rm, app_id, f"Killed through yarnline by {actor}. {why}".strip())
    await asyncio.to_thread(conclude, number, *ending)
    return ending


def start_of_silence(text: str | None, zone: tzinfo | None = None) -> int:
    """A time with no date is the next such time. Raises ValueError."""
    now = CLOCK.now()
    if (since := parse_time(text, now, zone, after=now) if text and text.strip() else now) < now - 60_000:
        raise ValueError(f"{text!r} is in the past. Give a later time, or none for a silence that starts now")
    return max(since, now)


def silence(database: Database, actor: str, match: Match, lasting: int, reason: str, since: int) -> int:
    what = " ".join(f"{name}={','.join(values)}" for name, values in match.given().items()) or "every alert"
    with database.writing() as connection:
        number = alerts.add_silence(connection, since, since + lasting, actor, reason, match)
        result = f"{what}, for {duration(lasting)}" + f" from {rfc3339(since)}" * (since > CLOCK.now())
        audit.note(connection, Action(CLOCK.now(), "", actor, "silence", f"silence {number}", result, reason))
    return number


def release_kills(database: Database, actor: str, cluster: str | None, reason: str) -> list[str]:
    """Returns the clusters in which kills were held. If there are several, and none was named, none is released."""
    with database.writing() as connection:
        names = (each.name for each in clusters.every(connection) if cluster in (None, each.name))
        held = [name for name in names if kill_holds.in_force(connection, name)]
        if len(held) == 1:
            kill_holds.release(connection, held[0], CLOCK.now())
            audit.note(connection, Action(CLOCK.now(), held[0], actor, "release", "kills", "released", reason))
    return held


def end_silence(database: Database, actor: str, number: int) -> bool:
    with database.writing() as connection:
        if ended := alerts.end_silence(connection, number, CLOCK.now()):
            audit.note(connection, Action(CLOCK.now(), "", actor, "unsilence", f"silence {number}", "ended"))
    return ended
