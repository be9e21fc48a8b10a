"""The commands that care for the store."""

import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Final

from collectors.clock import CLOCK
from collectors.scrub import redact
from migrations import open_store
from store import audit, records, scrubbing, upkeep
from store.archive import catalog
from store.audit import Action
from yarnline.config.settings import Settings, login_name
from yarnline.operations import archiving, retention
from yarnmodel.errors import Problem, UsageError
from yarnmodel.text import one_line, plural

_MOST_SHOWN: Final = 20


def verify(arguments: Namespace, settings: Settings) -> None:
    with closing(open_store(settings.store, create=False)) as database:
        report = upkeep.verify(database)
    faults = report.damage + report.archive + report.stale
    for fault in faults[:_MOST_SHOWN]:
        print(one_line(fault))
    if report.damage:
        raise Problem(f"{plural(len(faults), 'fault')}. The record itself is damaged: restore a backup of the store.")
    if report.archive:
        raise Problem(f"{plural(len(faults), 'fault')}. The archive is not whole: restore its files from a backup.")
    if report.stale:
        raise Problem(f"{plural(len(faults), 'fault')}, all in the views. Mend them with: yarnline rebuild")
    print(f"OK: {plural(report.events, 'event')} and the {plural(report.entities, 'row')} made from them agree.")
    if report.files:
        print(f"The archive is whole: {plural(report.files, 'file')}.")


def rebuild(arguments: Namespace, settings: Settings) -> None:
    with closing(open_store(settings.store, create=False)) as database:
        print(f"Made {plural(upkeep.rebuild(database), 'row')} again from the events.")


def backup(arguments: Namespace, settings: Settings) -> None:
    with closing(open_store(settings.store, create=False)) as database:
        upkeep.backup(database, Path(arguments.file).expanduser().absolute())
        with database.reading() as connection:
            location = catalog.location(connection)
    print(f"Copied {database.name} to {arguments.file}. It is a store like any other: use it with --db.")
    if location:
        print(f"Its archive was not copied. Copy {location} now, after the store.")


def prune(arguments: Namespace, settings: Settings) -> None:
    if settings.keep_containers is None and settings.keep_apps is None:
        raise UsageError(
            "Nothing is removed by default. Say what to keep, like --keep-containers 30d --keep-apps 400d."
        )
    containers = apps = 0
    with closing(open_store(settings.store, create=False)) as database:
        for containers, apps in retention.prune(database, settings, CLOCK.now(), arguments.dry_run):
            if sys.stderr.isatty():
                print(f"{containers:,} containers, {apps:,} apps", end="\r", file=sys.stderr)
        done = f"{plural(containers, 'container')} and {plural(apps, 'app')}"
        if not arguments.dry_run:
            with database.writing() as connection:
                audit.note(
                    connection, Action(CLOCK.now(), settings.cluster or "", login_name(), "prune", "store", done)
                )
    print(f"{'Would remove' if arguments.dry_run else 'Removed'} {done}. Usage is kept.")


def archive(arguments: Namespace, settings: Settings) -> None:
    moved = Counter[str]()
    with closing(open_store(settings.store, create=False)) as database:
        if arguments.moved:
            place, strays = archiving.note_move(database, settings)
            print(f"The archive of {database.name} is {place}.")
            if strays:
                print(f"Moved {plural(strays, 'file')} that the store does not list to its folder _unlisted.")
            return
        for moved in archiving.archive(database, settings, CLOCK.now()):
            if sys.stderr.isatty():
                print(f"{moved.total():,} rows", end="\r", file=sys.stderr)
    done = f"{plural(moved[catalog.CONTAINERS], 'container')} and {plural(moved[catalog.SAMPLES], 'node sample')}"
    print(f"Archived {done}." if moved.total() else archiving.NOTHING)


def scrub(arguments: Namespace, settings: Settings) -> None:
    read = changed = 0
    with closing(open_store(settings.store, create=False)) as database:
        for rows, with_secrets in scrubbing.scrub(database, redact, arguments.dry_run, CLOCK.now()):
            read, changed = read + rows, changed + with_secrets
            if sys.stderr.isatty():
                print(f"{read:,} rows", end="\r", file=sys.stderr)
        done = f"{changed:,} of {plural(read, 'row')}"
        if arguments.dry_run:
            print(f"Would remove secrets from {done}.")
            return
        with database.writing() as connection:
            audit.note(connection, Action(CLOCK.now(), "", login_name(), "scrub", "store", done))
        database.erase_old_rows()
    left = "Backups, Kafka and receivers keep their copies" + (
        "" if database.path else "; run VACUUM FULL in PostgreSQL"
    )
    print(f"Removed secrets from {done}. {left}. Change the secrets themselves too." if changed else "Found no secret.")
    if changed:
        print("If a recorder started before this pattern or release was in use, restart it and scrub once more.")


def clear_dead_letters(arguments: Namespace, settings: Settings) -> None:
    with closing(open_store(settings.store, create=False)) as database, database.writing() as connection:
        done = plural(records.clear_dead_letters(connection, settings.cluster), "dead letter")
        audit.note(connection, Action(CLOCK.now(), settings.cluster or "", login_name(), "clear", "dead-letters", done))
    print(f"Removed {done}. A row that still cannot be read will come back.")
