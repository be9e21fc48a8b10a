"""Bring archived containers back into the database, for late evidence to correct, or because they leak."""

from collections import Counter
from collections.abc import Collection

from store import bulk, journal, schema, views
from store.archive import catalog
from store.archive.reading import Archive
from store.schema import events
from store.words import Words
from yarnmodel.ids import Kind


def thaw(words: Words, containers: Collection[catalog.Container]) -> None:
    """Those that are not archived are left as they are. The caller holds their slots."""
    connection = words.connection
    if not (rows := Archive(words).events_of(containers)):
        return
    counts, pairs = Counter((row.aggregate, row.attempt, row.number) for row in rows), []
    for before in catalog.holdings_of(connection, counts):
        leaving = {own for own in before.containers if (before.aggregate, *own) in counts}
        fewer = before.events - sum(counts[before.aggregate, *own] for own in leaving)
        pairs.append((before, before._replace(events=fewer, containers=before.containers - leaving)))
    catalog.replace_holdings(connection, pairs)
    bulk.insert_values(connection, events, [row[: len(events.c)] for row in rows])
    found = journal.histories(words, [journal.key_of(app, Kind.CONTAINER, *own) for app, *own in counts])
    view = schema.containers
    bulk.upsert(connection, view, words.encode(view, [views.row_of(*each)[1] for each in found.items()]))
