"""The commands that act."""

import asyncio
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace

from collectors.clock import CLOCK
from collectors.http import SourceError
from collectors.rm.kill import KillOutcome, look_up
from collectors.scrub import prose
from migrations import open_store
from store import alerts, clusters
from store.database import Database
from yarnline.alerts.channels import channels
from yarnline.answers.objects import app_id_in
from yarnline.config.settings import DEFAULT_CLUSTER, Settings, login_name
from yarnline.operations import actions
from yarnline.sources import connect
from yarnmodel.alerts import Alert, Finding, Match
from yarnmodel.errors import Problem, Undelivered, UsageError
from yarnmodel.states import FINAL_STATES
from yarnmodel.text import memory, one_line
from yarnmodel.times import duration, local, parse_duration


def kill(arguments: Namespace, settings: Settings) -> None:
    wanted = app_id_in(arguments.id)
    with closing(open_store(settings.store, create=bool(settings.rm))) as database:
        with database.reading() as connection:
            known = [cluster for cluster in clusters.every(connection) if settings.cluster in (None, cluster.name)]
        if not settings.rm and len(known) != 1:
            raise UsageError("Which cluster is it in? Say with --cluster, or with --rm.")
        if not settings.rm:
            if not known[0].rms:
                raise UsageError("This cluster has never been polled, so its ResourceManager is not known. Give --rm.")
            settings = replace(settings, cluster=known[0].name, rm=tuple(known[0].rms))
        asyncio.run(_kill(database, settings, wanted, arguments))


async def _kill(database: Database, settings: Settings, wanted: str, arguments: Namespace) -> None:
    async with connect(settings) as collectors:
        try:
            app = await look_up(collectors.http, collectors.rm, wanted)
        except SourceError as error:
            raise Problem(f"Cannot look up the app. {error}.") from error
        held = f", holding {memory(app.allocated_mb)}" if app.allocated_mb else ""
        age = f", submitted {duration(CLOCK.now() - app.started_at)} ago" if app.started_at else ""
        print(one_line(f"{app.id}  {app.name}\n{app.state}, by {app.user} in {app.queue}{age}{held}"), file=sys.stderr)
        if app.state in FINAL_STATES:
            print(f"{app.id} has already ended.")
            return
        if not arguments.yes:
            print("Kill it? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Problem("Not killed. To kill without being asked, add --yes.")
        outcome, result = await actions.kill_app(
            database, collectors, login_name(), wanted, prose(arguments.reason, 1000)
        )
    if outcome not in (KillOutcome.KILLED, KillOutcome.ENDED):
        raise Problem(f"The kill of {wanted} was {result}")
    print(f"{wanted}: {result}")


def silence(arguments: Namespace, settings: Settings) -> None:
    with closing(open_store(settings.store, create=False)) as database:
        if arguments.end:
            if not actions.end_silence(database, login_name(), arguments.end):
                raise Problem(f"No silence {arguments.end} is in force. See: yarnline silences")
            print(f"Silence {arguments.end} has ended.")
            return
        match = Match(**{name: getattr(arguments, name) for name in Match.__struct_fields__})
        try:
            with database.reading() as connection:  # A site's own rule can be named without its settings.
                settings.check(match, alerts.rule_names(connection) if match.rule else ())
            lasting, since = parse_duration(arguments.lasting), actions.start_of_silence(arguments.start)
        except ValueError as error:
            raise UsageError(f"{error}.") from error
        if not match.given().keys() - {"cluster"} and not arguments.everything:
            raise UsageError("Say what to silence, like --rule node_lost or --queue etl, or add --everything.")
        number = actions.silence(database, login_name(), match, lasting, prose(arguments.reason, 1000), since)
    start, until = (local(at, "%Y-%m-%d %H:%M %Z") for at in (since, since + lasting))
    when = f"from {start} until {until}" if arguments.start else f"until {until}"
    print(f"Silence {number} lasts {when}. End it with: yarnline silence --end {number}")


def test_alert(arguments: Namespace, settings: Settings) -> None:
    if not settings.receivers:
        raise UsageError("There are no receivers. Add [[receivers]] to the file given with --config.")
    targets = channels(settings.receivers, settings.url or "")
    summary = f"A test of yarnline's alerts, from {login_name()}"
    finding = Finding(
        cluster=settings.cluster or DEFAULT_CLUSTER,
        rule="test",
        subject="test",
        severity="warning",
        summary=summary,
        one_off=True,
    )
    failed = 0
    for number, channel in enumerate(targets, 1):
        try:
            channel.send([Alert(0, finding, CLOCK.now(), None)], False, CLOCK.now())
            print(f"Receiver {number}: {channel.name} took it.")
        except Undelivered as error:
            print(f"Receiver {number}: {error}.")
            failed += 1
    if failed:
        raise Problem(f"{failed} of {len(targets)} receivers did not take it. Check their addresses.")


def release_kills(arguments: Namespace, settings: Settings) -> None:
    with closing(open_store(settings.store, create=False)) as database:
        held = actions.release_kills(database, login_name(), settings.cluster, prose(arguments.reason, 1000))
    if len(held) > 1:
        raise UsageError(f"Kills are held in several clusters ({', '.join(held)}). Choose one with --cluster.")
    print(
        f"Automatic kills go on in {held[0]!r}, of the apps that are leaked now too." if held else "No kills are held."
    )
