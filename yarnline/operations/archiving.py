"""Archive by age: when asked, or regularly if the settings say so."""

import logging
import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from store.archive import ArchiveError, Overtaken, need_libraries
from store.database import Database
from yarnline.config.settings import Settings
from yarnline.operations.retention import GRACE_MS, chosen_clusters

log = logging.getLogger(__name__)
NOTHING: Final = "Nothing is old enough to archive."


def location(settings: Settings) -> str | None:
    to = settings.archive_to
    return to if to is None or "://" in to else str(Path(to).expanduser().resolve())


def archive(database: Database, settings: Settings, now: int) -> Iterator[Counter[str]]:
    """Yields how many rows of each dataset have been moved so far."""
    need_libraries()
    from store.archive import care, ownership
    from store.archive.archiver import Archiver

    place, moved = ownership.own(database, location(settings)), Counter[str]()
    for cluster in chosen_clusters(database, settings):
        for dataset, rows in Archiver(database, place, cluster, now).archive(now - settings.archive_after):
            moved[dataset] += rows
            yield moved
    care.sweep(database, now, now - GRACE_MS)


def check(database: Database, settings: Settings) -> str:
    """The archive's place, if this store could archive there. Nothing is written."""
    need_libraries()
    from store.archive import ownership

    return ownership.check(database, location(settings))[0].location


def note_move(database: Database, settings: Settings) -> tuple[str, int]:
    need_libraries()
    from store.archive import ownership

    return ownership.adopt(database, location(settings))


def archive_in_background(settings: Settings, stopping: threading.Event) -> None:
    """It runs as a process of its own, which shares neither the recorder's interpreter nor its memory."""
    options = ["--to", location(settings) or "", "--older-than", f"{settings.archive_after}ms"]
    command = [sys.executable, "-P", "-m", "yarnline", "archive", *options, f"--cluster={settings.cluster}"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("YARNLINE_")}
    environment["YARNLINE_DB"] = settings.store
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        while True:
            try:
                said = process.communicate(timeout=0.2)[0].strip().removeprefix("yarnline: ")
                break
            except subprocess.TimeoutExpired:
                if stopping.is_set():
                    process.kill()  # The next archiver goes on from any point.
                    return
    if process.returncode and said != str(Overtaken()):
        raise ArchiveError(said or f"The archiver ended with {process.returncode}.")
    if said != NOTHING:
        log.info("%s", said)
