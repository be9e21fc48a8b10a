"""Run the store's own statements in DuckDB, on a table in memory."""

import re
from collections import namedtuple
from collections.abc import Collection
from functools import cache
from typing import Any, ClassVar, Final

import duckdb
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import RESERVED_WORDS, IdentifierPreparer

from store.database import AnySelect

_SETTINGS: Final[dict[str, Any]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,  # Each table is small, and threads would cost more than they save.
}


class _Quoting(IdentifierPreparer):
    reserved_words: ClassVar[set[str]] = {*RESERVED_WORDS, "at"}  # type: ignore[misc]


class _Dialect(DefaultDialect):
    preparer = _Quoting
    supports_native_boolean = True


class Statement:
    def __init__(self, statement: AnySelect, table: str, columns: Collection[str]) -> None:
        self._table = table
        self._sql = str(statement.compile(dialect=_Dialect(), compile_kwargs={"literal_binds": True}))
        used = set(re.findall(r"\w+", self._sql))
        self.columns = [name for name in columns if name in used]
        """Those that it names."""

    def arrow(self, table: Any) -> Any:
        with _database().cursor() as cursor:
            return cursor.register(self._table, table).sql(self._sql).to_arrow_table()

    def rows(self, table: Any) -> list[Any]:
        with _database().cursor() as cursor:
            found = cursor.register(self._table, table).execute(self._sql)
            return list(map(_row_type(tuple(column[0] for column in found.description))._make, found.fetchall()))


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=_SETTINGS)


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return namedtuple("_row_type", names, rename=True)
