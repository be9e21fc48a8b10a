"""Tell SQLite's planner the proportions of a large cluster's store.

Without statistics it takes every table to be of one size, and scans millions of samples to join them to a few queues.
Fixed ones give a test's store the same plans as a year's, and never go stale. PostgreSQL gathers its own.
"""

from typing import Final

from store.database import Connection
from store.schema import metadata

# For each table or index: its rows, and how many share a value of its first column, of its first two, and so on.
_ROWS: Final = {
    "aggregates": "1000000",
    "apps": "1000000",
    "apps_by_failure": "60000 1",
    "apps_by_job": "600000 300 200 1",
    "apps_by_signature": "80000 100 1",
    "apps_by_span": "1000000 100000 1",
    "apps_by_start": "1000000 1",
    "apps_by_user": "1000000 2000 1",
    "apps_short_of_memory": "10000 3000",
    "apps_with_deeds": "30000 1 1",
    "archived_apps": "1000000 1 1",
    "archived_apps_by_file": "1000000 3000",
    "attempts": "1000000 1 1",
    "attempts_live": "500 1",
    "containers": "300000000 300 300 1",
    "containers_by_exit": "15000000 500000 1",
    "containers_by_node": "300000000 100000 1 1",
    "containers_by_span": "300000000 30000000 1",
    "containers_by_start": "300000000 1",
    "containers_failed": "6000000 1",
    "containers_unclean": "15000000 2000000 1",
    "events": "600000000 600 200 200 2 1 1",
    "events_by_time": "600000000 1",
    "events_replacing": "1000000 2 1",
    "events_without_apps": "50000 1",
    "events_without_containers": "8000000 1",
    "gauge_samples": "300000000 100000 1 1",
    "leaks": "1000 1 1 1",
    "readings": "1000000",
    "topology": "5000",
    "topology_by_state": "5000 500",
    "usage_samples": "200000 2 1",
}


def fix_statistics(connection: Connection) -> None:
    if connection.dialect.name != "sqlite":
        return
    rows = [
        (table.name, index, _ROWS[index or table.name])
        for table in metadata.tables.values()
        if table.name in _ROWS
        for index in (
            None if table.dialect_kwargs.get("sqlite_with_rowid", True) else table.name,
            *(each.name for each in table.indexes if each.name in _ROWS),
        )
    ]
    connection.exec_driver_sql("ANALYZE sqlite_schema")  # This makes the table of statistics, and later loads it.
    connection.exec_driver_sql("DELETE FROM sqlite_stat1")
    connection.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", rows)
    connection.exec_driver_sql("ANALYZE sqlite_schema")
