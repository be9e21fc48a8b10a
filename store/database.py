"""Open a store, and the little SQL that differs between SQLite and PostgreSQL."""

import json
import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Final

import sqlalchemy
from sqlalchemy import (
    URL,
    BigInteger,
    ColumnElement,
    Dialect,
    FromClause,
    Row,
    Select,
    bindparam,
    create_engine,
    event,
    func,
    literal,
    make_url,
    select,
)
from sqlalchemy.dialects import registry
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, PendingRollbackError

from yarnmodel.errors import Problem, UsageError

Connection = sqlalchemy.Connection
AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]

registry.register("sqlite.apsw", "store.sqlite", "Dialect")

_POSTGRES_LIMITS: Final = {"connect_timeout": 10, "keepalives_idle": 10, "tcp_user_timeout": 30_000}
_LOCK_KEY: Final = 0x7961726E  # Any number that no other user of the database takes.


class StoreError(Problem):
    """The database refused or failed. Nothing of the transaction was kept."""


class TooSlow(StoreError):
    """A query ran past its time limit."""


class Database:
    def __init__(self, location: str) -> None:
        url, self._location = _url(location), location
        self._twins: list[Database] = []
        self.path = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.path) if self.path else url.set(drivername="postgresql", query={}).render_as_string()
        if self.path:
            self._engine = create_engine(url, hide_parameters=True, pool_use_lifo=True, max_overflow=-1)
            return
        try:
            self._engine = create_engine(url, connect_args=_POSTGRES_LIMITS, hide_parameters=True, pool_pre_ping=True)
        except ImportError as error:
            raise UsageError("PostgreSQL needs its driver. Install yarnline with the extra [postgres].") from error

    def create_file(self) -> None:
        """Make the SQLite file, if it is missing, such that only its owner can read it."""
        if self.path and not self.path.exists():
            try:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            except OSError as error:
                raise StoreError(f"Cannot create {self.name}: {error.strerror}. Choose a place with --db.") from error

    def allow_readers(self) -> None:
        """Let queries run beside the recorder. This changes the file, so it waits until the store is known as ours."""
        if self.path:
            with self._connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")

    def twin(self) -> "Database":
        """The same store, with connections of its own."""
        self._twins.append(Database(self._location))
        return self._twins[-1]

    def copy_into(self, file: Path) -> None:
        with self._connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(file),))

    def erase_old_rows(self) -> None:
        """Write a SQLite file afresh, so that none of its pages keeps what was replaced. Recorders wait meanwhile."""
        if self.path:
            with self._connect() as connection:
                connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise StoreError(f"A long query keeps old pages of {self.name} in use. Try again when it ends.")

    @contextmanager
    def reading(self, limit_s: float | None = None) -> Iterator[Connection]:
        """One snapshot, which holds up no writer."""
        with self._connect() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
                # Compiling a query takes longer than its first page. And at its default price for a random read,
                # that of a spinning disk, PostgreSQL scans all containers to find those of one large app.
                connection.exec_driver_sql("SET LOCAL jit = off; SET LOCAL random_page_cost = 1.1")
            with _limited(connection, limit_s) if limit_s else nullcontext():
                yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which is durable when the block has ended without an error."""
        with self._connect() as connection:
            if self.path:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:  # Without a limit, a frozen writer would keep its locks from its successor.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '9s'")
            yield connection
            connection.commit()

    def close(self) -> None:
        """Close its twins too. Only the last connection to close folds SQLite's write-ahead log into the file."""
        for twin in self._twins:
            twin.close()
        self._engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DataError as error:
            raise ValueError(f"the database cannot hold a value: {error.orig}") from error
        except (DBAPIError, PendingRollbackError) as error:
            cause = " ".join(str(getattr(error, "orig", "the connection was lost")).split()).rstrip(".")
            advice = "Free some space on its disk" if "disk" in cause and "malformed" not in cause else "Check --db"
            raise StoreError(f"The store {self.name} failed: {cause}. {advice}.") from error


def literal_rows(connection: Connection, names: Sequence[str], rows: Sequence[Sequence[int]]) -> FromClause:
    """Rows of integers as something to join to. They travel as one parameter, so there can be any number."""
    return json_rows(connection.dialect, names, literal(json.dumps(rows)))


def json_rows(dialect: Dialect, names: Sequence[str], listed: ColumnElement[str]) -> FromClause:
    if dialect.name == "sqlite":
        item = func.json_each(listed).table_valued("value")
        figures = [func.json_extract(item.c.value, f"$[{index}]") for index in range(len(names))]
    else:
        item = func.json_array_elements(func.json(listed)).table_valued("value")
        figures = [func.json_array_element_text(item.c.value, index) for index in range(len(names))]
    return select(
        *(figure.cast(BigInteger).label(name) for figure, name in zip(figures, names, strict=True))
    ).subquery()


def among_numbers(column: ColumnElement[int], numbers: Iterable[int]) -> ColumnElement[bool]:
    """They are written into the statement, so there can be any number, and the archive can run it too."""
    return column.in_(bindparam(None, sorted(numbers), BigInteger, expanding=True, literal_execute=True))


def in_byte_order(connection: Connection, text: ColumnElement[str]) -> ColumnElement[str]:
    """Text that sorts as it does in Python and DuckDB, whatever the database's locale."""
    return text if connection.dialect.name == "sqlite" else text.collate("C")


def take_turns(connection: Connection) -> None:
    """Wait for any other transaction that has called this. On SQLite every writer has waited already."""
    if connection.dialect.name != "sqlite":
        connection.execute(select(func.pg_advisory_xact_lock(_LOCK_KEY)))


@contextmanager
def _limited(connection: Connection, limit_s: float) -> Iterator[None]:
    driver: Any = connection.connection.driver_connection
    deadline = time.monotonic() + limit_s
    too_slow = TooSlow(f"The query ran for over {limit_s:g} s. Narrow it, or use the command line, which has no limit.")

    @event.listens_for(connection, "before_cursor_execute")
    def check(*_: object) -> None:
        if time.monotonic() > deadline:
            raise too_slow

    stop = threading.Timer(limit_s, driver.cancel)
    stop.start()
    try:
        yield
    except DBAPIError:
        check()
        raise
    finally:
        stop.cancel()
        stop.join()


def _url(location: str) -> URL:
    if "://" not in location:
        return URL.create("sqlite+apsw", database=str(Path(location).expanduser().absolute()))
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() == "sqlite" and url.database:
        return _url(url.database)
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    raise UsageError("--db takes the path of a SQLite file, or a URL like postgresql://user@host/database.")
