"""Fill a store with days of the workload. Two hours are recorded, and the first is copied in SQL to earlier ones."""

import time
from contextlib import closing

from sqlalchemy import case, delete, func, insert, literal, select

from benchmarks.workload import HOUR_MS, Workload
from migrations import open_store
from store import app_summaries, level_summaries, schema
from store.writer import Writer
from streams.derive import derive

TIMES = ("at", "live_from", "live_until", "started_at", "launched_at", "failed_at", "period_end")
OF_APPS = ("aggregates", "events", "attempts", "containers", "readings", "usage_samples", "apps")


def record(database, workload, to_the_end=True):
    writer = Writer(database, derive)
    return sum(len(changes.events) for each in workload.observations(to_the_end) for changes in writer.apply([each]))


def copy(database, start, last, hours, with_containers=True):
    """Repeat the hour from `start`, whose aggregates' ids go up to `last`, so many hours earlier.

    Only the times in columns move. Those inside events' fields stay, so `verify` would object to the copies.
    Apps that do not recur swap users, so that summaries have as many groups as they would with new apps.
    """
    other = schema.apps.alias().c
    anothers = select(other.user).where(other.aggregate == (schema.apps.c.aggregate + hours) % last).scalar_subquery()

    def moved(column, new_ids):
        if new_ids and column.name in ("id", "aggregate"):
            return column + hours * 1_000_000
        if column is schema.apps.c.user:
            return case((schema.apps.c.name.startswith("HIVE"), func.coalesce(anothers, column)), else_=column)
        if column is schema.aggregates.c.name:
            return func.replace(column, str(start), str(start - hours * HOUR_MS))
        return column - literal(hours * HOUR_MS, column.type) if column.name in TIMES else column

    with database.writing() as connection:
        apps, samples = select(schema.apps.c.aggregate).where(schema.apps.c.aggregate <= last), schema.gauge_samples
        for table in (schema.metadata.tables[name] for name in OF_APPS):
            key = table.c.id if table is schema.aggregates else table.c.aggregate
            rows = select(*(moved(column, True) for column in table.c)).where(key <= last, key.in_(apps))
            rows = rows.where(table.c.kind > 0) if table is schema.events and not with_containers else rows
            if with_containers or table is not schema.containers:
                connection.execute(insert(table).from_select(table.c.keys(), rows))
        connection.execute(delete(schema.app_summaries))
        if not with_containers:
            return
        rows = select(*(moved(column, False) for column in samples.c)).where(
            samples.c.aggregate.in_(select(schema.topology.c.aggregate)),
            samples.c.period_end.between(start + 1, start + HOUR_MS),
        )
        connection.execute(insert(samples).from_select(samples.c.keys(), rows))


def fill(db, end, hours, kept_hours=240):
    """Extend the store to this many hours before `end`. The last has an app of 200,000 containers, and live apps.

    Before `kept_hours` there are only apps.
    """
    start, began = end - 2 * HOUR_MS, time.monotonic()
    with closing(open_store(db, create=True)) as database:

        def highest(*conditions):
            with database.reading() as connection:
                return connection.scalar(select(func.max(schema.aggregates.c.id)).where(*conditions)) or 0

        if not highest():
            record(database, Workload(start=start))
            record(database, Workload(start=start + HOUR_MS, giant=200_000, seed=2), to_the_end=False)
        last = highest(schema.aggregates.c.name.startswith(f"application_{start}_"))
        for earlier in range(highest() // 1_000_000 + 1, hours - 1):
            copy(database, start, last, earlier, earlier + 2 <= kept_hours)
            print(f"\r{earlier + 2} of {hours} hours, after {time.monotonic() - began:.0f} s", end="", flush=True)
        # A recorder does this as it goes.
        while level_summaries.extend(database, "default") or app_summaries.extend(database, "default", end):
            pass
        if not database.path:  # Autovacuum would have done this by now.
            with database.writing() as connection:
                connection.exec_driver_sql("ANALYZE")
    print()
