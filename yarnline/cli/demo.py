"""`yarnline demo`."""

import asyncio
import shlex
import tempfile
from argparse import Namespace
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace

from migrations import open_store
from store.database import Database
from store.queries.apps import list_apps
from store.reading.filters import Filters
from store.reading.query import queries
from store.reading.reader import Reader
from yarnline.alerts.alerter import Alerter
from yarnline.cli.screen import console
from yarnline.cli.tables import print_table
from yarnline.config.settings import Settings
from yarnline.config.settings import load as load_settings
from yarnline.demo import Recording, load, replay
from yarnline.roles.headlines import headlines
from yarnline.roles.serve import serve
from yarnline.roles.writing import writer_for
from yarnmodel.errors import UsageError
from yarnmodel.times import local


def demo(arguments: Namespace, settings: Settings) -> None:
    """Only --db itself chooses the store. One named in the settings holds real history."""
    with ExitStack() as stack:
        folder = None if arguments.db else stack.enter_context(_scratch(keep=arguments.once))
        database = stack.enter_context(closing(open_store(arguments.db or f"{folder}/demo.db", create=True)))
        recording = load()
        with tempfile.NamedTemporaryFile("w") as file:
            print(recording.settings, file=file, flush=True)
            site = load_settings({"config": file.name}, {})
        asyncio.run(_show(database, recording, site))
        if not arguments.once:
            asyncio.run(
                serve(
                    replace(settings, cluster=None, teams=site.teams, prices=site.prices, own_rules=site.own_rules),
                    database,
                    is_demo=True,
                )
            )


def _scratch(keep: bool) -> AbstractContextManager[str]:
    return (
        nullcontext(tempfile.mkdtemp(prefix="yarnline-")) if keep else tempfile.TemporaryDirectory(prefix="yarnline-")
    )


async def _show(database: Database, recording: Recording, settings: Settings) -> None:
    with database.reading() as connection:
        if Reader(connection, None).clusters:
            raise UsageError(f"{database.name} already holds a history. Leave out --db, or name a new file.")
    writer = writer_for(database, settings)
    alerter, lines = Alerter(database, "demo", settings.rules, []), []
    async for observation in replay(recording):
        at = observation.reads[-1].at
        lines += sorted(line for changes in writer.apply([observation]) for line in headlines(changes))
        lines += [
            (at, f"  {'Resolved' if over else 'Alert'}: {alert.finding.rule} ({alert.finding.severity})")
            for alert, over in alerter.step(at)
        ]
    alerter.resign()
    screen = console()
    screen.print(f"A recording of real Hadoop and Spark, made on {local(lines[0][0], '%Y-%m-%d')}\n", style="bold")
    for at, line in lines:
        screen.print(f"{local(at, '%H:%M:%S')}  {line}")
    screen.print()
    with database.reading() as connection:
        apps = list(list_apps(Reader(connection, None), Filters(now=lines[-1][0])).rows(None))
    print_table(queries()["apps"].table, queries()["apps"].columns, apps, lines[-1][0])
    failed = next(app for app in apps if app["cause"] == "physical_memory")
    screen.print(
        f"\nAsk it yourself:\n  export YARNLINE_DB={shlex.quote(database.name)}\n  yarnline app {failed['id']}\n"
        f"  yarnline failures --by signature\n  yarnline jobs\n  yarnline sizing\n  yarnline leaks\n"
        f"  yarnline apps --at '{local(lines[len(lines) // 2][0])}'"
    )
