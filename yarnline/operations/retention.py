"""Prune by age: when asked, or regularly if the settings say so."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Final

from store import clusters, pruning
from store.archive import ArchiveError, catalog, need_libraries
from store.database import Database
from yarnline.config.settings import Settings
from yarnmodel.errors import NotFound
from yarnmodel.text import plural

log = logging.getLogger(__name__)

_PAUSE_S: Final = 0.3
GRACE_MS: Final = 86_400_000
"""How long a retired file of the archive stays, for the queries and backups that began before."""


def seconds_between_runs(*ages: int | None) -> float:
    """An hour, or less where an age is under a day."""
    return min(max(min(age for age in ages if age is not None) / 24_000, 5), 3600)


def chosen_clusters(database: Database, settings: Settings) -> list[clusters.Cluster]:
    with database.reading() as connection:
        chosen = [cluster for cluster in clusters.every(connection) if settings.cluster in (None, cluster.name)]
    if settings.cluster and not chosen:
        raise NotFound(f"The store has no cluster {settings.cluster!r}.")
    return chosen


def prune(
    database: Database, settings: Settings, now: int, dry_run: bool = False, grace: int = 0
) -> Iterator[tuple[int, int]]:
    """Yields the containers and apps removed so far. The archive's files are deleted once the `grace` is over."""
    chosen = chosen_clusters(database, settings)
    before = [0 if age is None else now - age for age in (settings.keep_containers, settings.keep_apps)]
    containers = apps = 0
    refusal = None
    try:
        sweep = _sweeper(database)
    except ArchiveError as error:  # The database is pruned all the same.
        sweep, refusal = None, error
    for cluster in chosen:
        arguments = (database, cluster, before[0], before[1])
        batches = [pruning.count(*arguments)] if dry_run else pruning.prune(*arguments, now, files=bool(sweep))
        for more_containers, more_apps in batches:
            containers, apps = containers + more_containers, apps + more_apps
            yield containers, apps
    if refusal:
        raise refusal
    if sweep and not dry_run:
        sweep(database, now, now + 1 - grace)


def _sweeper(database: Database) -> Callable[[Database, int, int], None] | None:
    """What deletes the files of the store's archive, if it has one. Raises ArchiveError if they are not its own."""
    with database.reading() as connection:
        if not catalog.location(connection):
            return None
    need_libraries()
    from store.archive import care, ownership

    ownership.check(database, None)
    return care.sweep


def prune_in_background(database: Database, settings: Settings, stopping: threading.Event, now: int) -> None:
    done = None
    with suppress(NotFound):  # Nothing has been recorded yet.
        for so_far in prune(database, settings, now, grace=GRACE_MS):
            done = so_far
            if stopping.wait(_PAUSE_S):  # The pause lets the recorder commit.
                break
    if done and any(done):
        log.info("Pruned %s and %s.", plural(done[0], "container"), plural(done[1], "app"))
