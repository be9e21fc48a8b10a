"""Write many rows at once. SQLAlchemy's own handling of each row would cost more than the database's."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from typing import Any, Final

from sqlalchemy import Connection, Dialect, Table, delete, select, tuple_

from store.database import literal_rows

_ROWS_AT_ONCE: Final = 100


def insert(connection: Connection, table: Table, rows: Sequence[dict[str, Any]], on_conflict: str = "") -> None:
    insert_values(connection, table, list(map(_getters(table)[0], rows)), on_conflict)


def insert_values(connection: Connection, table: Table, rows: Sequence[Sequence[Any]], on_conflict: str = "") -> None:
    """Each row has a value for each of the table's columns, in their order."""
    if rows and connection.dialect.name != "sqlite":
        columns = tuple(map(list, zip(*rows, strict=True)))
        connection.exec_driver_sql(_insert(connection.dialect, table) + on_conflict, columns)
        return
    # Python gives up its lock for each statement, and can wait milliseconds to get it back. So rows share statements.
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = rows[start : start + _ROWS_AT_ONCE]
        places = ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
        connection.exec_driver_sql(f"{_insert(connection.dialect, table)}{places}{on_conflict}", tuple(chain(*chunk)))


def upsert(connection: Connection, table: Table, rows: Sequence[dict[str, Any]], action: str | None = None) -> None:
    """Of rows with one key the last counts. It overwrites the stored row, unless `action` says what to do."""
    if rows:
        key = _getters(table)[1]
        insert(connection, table, list({key(row): row for row in rows}.values()), _on_conflict(table, action))


@cache
def _getters(table: Table) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """They give a row's values, and its key."""
    return itemgetter(*table.c.keys()), itemgetter(*table.primary_key.columns.keys())


@cache
def _insert(dialect: Dialect, table: Table) -> str:
    names = ", ".join(f'"{column.name}"' for column in table.c)
    if dialect.name == "sqlite":
        return f"INSERT INTO {table.name} ({names}) VALUES "
    arrays = ", ".join(f"%b::{column.type.compile(dialect)}[]" for column in table.c)
    return f"INSERT INTO {table.name} ({names}) SELECT * FROM unnest({arrays})"


@cache
def _on_conflict(table: Table, action: str | None) -> str:
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    overwrite = ", ".join(f'"{column.name}" = excluded."{column.name}"' for column in table.c if not column.primary_key)
    return f" ON CONFLICT ({key}) DO {action or f'UPDATE SET {overwrite}'}"


def delete_rows(connection: Connection, table: Table, names: Sequence[str], keys: Sequence[Sequence[int]]) -> list[Any]:
    """Delete the rows that have one of these values in the named columns. Returns their primary keys."""
    chosen = tuple_(*(table.c[name] for name in names)).in_(select(literal_rows(connection, names, keys)))
    return list(connection.execute(delete(table).where(chosen).returning(*table.primary_key)).all())
