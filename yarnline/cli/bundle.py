"""`yarnline bundle`: one incident, as a small store."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Final

from collectors.clock import CLOCK
from migrations import open_store
from store.reading.filters import read_filters
from store.reading.reader import Reader
from yarnline.config.settings import Settings
from yarnline.operations import bundling
from yarnmodel.errors import Problem
from yarnmodel.text import plural

_NOT_RECOGNISED: Final = (
    "Service accounts like hive and spark keep their names. "
    "It cannot recognise other things in diagnostics and logs: tables, paths, classes, data, and users or hosts that "
    "appear nowhere else in a form that it knows. Read them before you share the file, with: yarnline app ID --db FILE"
)


def bundle(arguments: Namespace, settings: Settings) -> None:
    file = Path(arguments.output).expanduser().absolute()
    if file.exists():
        raise Problem(f"{file} exists, and was left as it is. Name a new file.")
    with closing(open_store(settings.store, create=False)) as database, database.reading() as connection:
        asked = read_filters(["app", "since", "until"], vars(arguments), CLOCK.now())
        chosen, names = bundling.write(Reader(connection, settings.cluster), asked, file, arguments.anonymise)
    held = f"{plural(len(chosen.apps), 'app')} and {plural(len(chosen.containers), 'container')}"
    print(f"Wrote {held} to {arguments.output}. Open it with --db, as in: yarnline serve --db {arguments.output}")
    if arguments.anonymise:
        print(f"Replaced the names of {', '.join(plural(count, kind) for kind, count in names.counts.items())}.")
        print(_NOT_RECOGNISED)
