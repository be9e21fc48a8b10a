"""Write one incident as a small store."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import Final

from migrations import open_store
from store import upkeep
from store.bundles import Bundle, Incident
from store.queries.apps import find_app
from store.reading.filters import Filters
from store.reading.reader import Reader
from yarnline.alerts.rule import rule_types
from yarnmodel.anonymity import Anonymiser
from yarnmodel.errors import FilterError, NotFound, UsageError

_MARGIN_MS: Final = 60_000


def write(reader: Reader, asked: Filters, file: Path, anonymise: bool) -> tuple[Bundle, Anonymiser]:
    chosen, names = Bundle(*_incident(reader, asked)), Anonymiser(rule_types())
    if anonymise:
        chosen.show(names.learn)
    with tempfile.TemporaryDirectory() as folder, closing(open_store(f"{folder}/bundle.db", create=True)) as made:
        with made.writing() as writing:
            chosen.write(writing, names.replace if anonymise else lambda _, value: value)
        upkeep.rebuild(made)
        upkeep.backup(made, file)
    return chosen, names


def _incident(reader: Reader, asked: Filters) -> tuple[Reader, Incident]:
    now = asked.now
    if asked.app:
        app = find_app(reader, asked.app)
        reader, life = reader.of(reader.clusters[app.cluster].name), (app.live_from, app.live_until or app.at)
        since, until = min(asked.since or now, life[0] - _MARGIN_MS), max(asked.until or 0, life[1] + _MARGIN_MS)
        return reader, Incident(since, min(until, max(now, life[1]) + 1), app.aggregate)
    if asked.since is None:
        raise UsageError("Say what to bundle: --app ID, or a window like --since '2h ago' --until '1h ago'.")
    if asked.since > now:
        raise FilterError("since", "it is in the future. Give an earlier time")
    if not reader.names:
        raise NotFound("Nothing has been recorded yet.")
    if reader.names[1:]:
        raise FilterError("cluster", f"the store has several clusters ({', '.join(reader.names)}). Choose one")
    return reader, Incident(asked.since, max(min(asked.until or now + 1, now + 1), asked.since + 1))
