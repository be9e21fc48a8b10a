"""The tables. Each is the events, a view (a fold of the events), or a record that `rebuild` leaves alone.

Times are epoch milliseconds. A column made by `word` holds the id of a row of `words`.
"""

from typing import Any, Final

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TextClause,
    UniqueConstraint,
    text,
)

from yarnmodel.ids import Kind
from yarnmodel.observations import Gauge

REVISION: Final = "0011"
"""The migration that these tables stand at. It is here so that a query need not import Alembic."""

KIND_CODES: Final = {
    Kind.CONTAINER: 0,
    Kind.APP: 1,
    Kind.ATTEMPT: 2,
    Kind.QUEUE: 3,
    Kind.NODE: 4,
    Kind.CLUSTER: 5,
    Kind.LEAK: 6,
    Kind.SERVICE: 7,
}
KINDS: Final = {code: kind for kind, code in KIND_CODES.items()}

# SQLite uses a partial index only for a query that repeats its condition word for word.
NOT_OF_CONTAINERS: Final = "kind > 0"
NOT_OF_APPS: Final = "kind > 2"
UNCLEAN_END: Final = "live_until IS NOT NULL AND coalesce(rm_exit_code, nm_exit_code, 1) NOT IN (0, -105, -107)"
EXIT_CODE: Final = "coalesce(rm_exit_code, nm_exit_code)"
ODD_EXIT: Final = f"{EXIT_CODE} NOT IN (0, -105, -107)"
FAILED_EXIT: Final = f"{EXIT_CODE} > 0"

metadata: Final = MetaData()
Id: Final = BigInteger().with_variant(Integer(), "sqlite")  # SQLite numbers only an INTEGER key by itself.


def word(name: str, nullable: bool = True) -> Column[int]:
    return Column(name, Integer, nullable=nullable, info={"word": True})


def _key(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, primary_key=True, autoincrement=False) for name in names]


def _numbers(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger) for name in names]


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _partial(name: str, *columns: str | TextClause, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _span(table: str) -> list[Column[Any] | Index]:
    """When a row was live. store/spans.py explains the index."""
    return [
        _required("live_from", BigInteger),
        Column("live_until", BigInteger),
        _required("magnitude", SmallInteger),
        Index(f"{table}_by_span", "magnitude", "live_from"),
        Index(f"{table}_by_start", "live_from"),
    ]


# Names

words: Final = Table(
    "words", metadata, Column("id", Integer, primary_key=True), Column("text", Text, nullable=False, unique=True)
)

clusters: Final = Table(
    "clusters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    _required("rms", Text),
)

aggregates: Final = Table(
    "aggregates",
    metadata,
    Column("id", Id, primary_key=True),
    _required("cluster", Integer),
    _required("kind", SmallInteger),
    _required("name", Text),
    _required("slot", SmallInteger),
    _required("last_seq", BigInteger),
    Column("pruned_events", BigInteger, nullable=False, server_default="0"),
    Column("pruned_containers", LargeBinary),
    Column("archived_events", BigInteger, nullable=False, server_default="0"),
    UniqueConstraint("name", "kind", "cluster", name="owners_by_name"),
)

# The events, clustered so that each entity's history is one stretch in time order

events: Final = Table(
    "events",
    metadata,
    *_key("aggregate", "kind", "attempt", "number", "at", "seq"),
    _required("reported", Boolean),
    word("source", nullable=False),
    _required("recorded_after", BigInteger),
    word("state"),
    Column("fields", LargeBinary),
    Column("replaces", BigInteger),
    Index("events_by_time", "at"),
    _partial("events_without_containers", "at", where=NOT_OF_CONTAINERS),
    _partial("events_without_apps", "at", where=NOT_OF_APPS),
    _partial("events_replacing", "aggregate", "replaces", where="replaces IS NOT NULL"),
    sqlite_with_rowid=False,
)

# Views

apps: Final = Table(
    "apps",
    metadata,
    Column("aggregate", Id, primary_key=True, autoincrement=False),
    *map(word, ("user", "queue", "type", "state", "final_status", "outcome", "cause")),
    *_numbers("priority", "started_at", "launched_at"),
    Column("end_reported", Boolean),
    *_span("apps"),
    Column("name", Text),
    Column("tags", Text),
    Column("diagnostics", Text),
    *map(word, ("waiting_reason", "killed_by", "livy_owner")),
    Column("livy_id", Text),
    Column("pruned", Boolean),
    Column("retried_until", BigInteger),
    *(Column(name, Text) for name in ("deeds", "job", "signature", "cause_line")),
    *map(word, ("blame", "label", "short_of_memory")),
    Column("failed_at", BigInteger),
    Column("logs", Text),
    _partial("apps_by_failure", "failed_at", where="failed_at IS NOT NULL"),
    _partial("apps_by_signature", "signature", "failed_at", where="signature IS NOT NULL"),
    _partial("apps_short_of_memory", "short_of_memory", where="short_of_memory IS NOT NULL"),
    _partial("apps_by_job", "job", "user", "live_from", where="job IS NOT NULL"),
    Index("apps_by_user", "user", "live_from"),
    _partial("apps_with_deeds", "live_until", "deeds", where="deeds IS NOT NULL"),
)

attempts: Final = Table(
    "attempts",
    metadata,
    *_key("aggregate", "attempt"),
    word("state"),
    word("node"),
    _required("live", Boolean),
    Index("attempts_live", "aggregate", sqlite_where=text("live = 1"), postgresql_where=text("live")),
    sqlite_with_rowid=False,
)

containers: Final = Table(
    "containers",
    metadata,
    *_key("aggregate", "attempt", "number"),
    *map(word, ("node", "address", "state", "ending")),
    *_numbers("nm_exit_code", "rm_exit_code", "memory_mb", "vcores"),
    _required("seen_start", Boolean),
    *_span("containers"),
    *_numbers("peak_mb", "mean_mb", "localization_ms"),
    Column("cpu_seconds", Float),
    Index("containers_by_node", "node", "live_from", "ending"),
    _partial("containers_by_exit", text(EXIT_CODE), "live_from", where=ODD_EXIT),
    _partial("containers_unclean", "ending", "live_from", where=UNCLEAN_END),
    _partial("containers_failed", "live_until", where=FAILED_EXIT),
    sqlite_with_rowid=False,
)

topology: Final = Table(
    "topology",
    metadata,
    Column("aggregate", Id, primary_key=True, autoincrement=False),
    word("state"),
    _required("since", BigInteger),
    _required("live", Boolean),
    Column("fields", LargeBinary),
    Index("topology_by_state", "state"),
)

leaks: Final = Table(
    "leaks",
    metadata,
    *_key("aggregate", "attempt", "number"),
    Column("resolved_at", BigInteger, index=True),
    sqlite_with_rowid=False,
)

services: Final = Table(
    "services", metadata, Column("aggregate", Id, primary_key=True, autoincrement=False), _required("live", Boolean)
)

# Records

slots: Final = Table(
    "slots", metadata, *_key("cluster", "slot"), _required("version", BigInteger), sqlite_with_rowid=False
)

commits: Final = Table(
    "commits",
    metadata,
    Column("id", Id, primary_key=True),
    _required("cluster", Integer),
    *(_required(name, SmallInteger) for name in ("partition", "partitions")),
    *(_required(name, LargeBinary) for name in ("versions", "touched")),
)

readings: Final = Table(
    "readings",
    metadata,
    Column("aggregate", Id, primary_key=True, autoincrement=False),
    _required("at", BigInteger),
    Column("progress", Float),
    *_numbers("allocated_mb", "allocated_vcores", "containers", "memory_mb_seconds", "vcore_seconds"),
    *_numbers("preempted_mb_seconds", "preempted_vcore_seconds", "preempted_containers"),
    _required("carry", LargeBinary),
    Column("diagnostics", Text),
    Column("livy_state", Text),
    *_numbers("stopped_with", "stopped_at", "measured_mb_ms", "used_mb_ms", "cpu_ms"),
    Column("sizes", LargeBinary),
    Column("meters", LargeBinary),
    Column("resource_seconds", Text),
)

usage_samples: Final = Table(
    "usage_samples",
    metadata,
    *_key("aggregate", "at"),
    word("queue"),
    *_numbers("memory_mb_seconds", "vcore_seconds"),
    sqlite_with_rowid=False,
)

GAUGE_FIGURES: Final = tuple(
    name for name in Gauge.__struct_fields__ if name not in ("label", "resources", "limited_users")
)
gauge_samples: Final = Table(
    "gauge_samples",
    metadata,
    *_key("aggregate", "period_end"),
    Column("label", Integer, primary_key=True, autoincrement=False, info={"word": True}),
    _required("at", BigInteger),
    *_numbers(*GAUGE_FIGURES),
    Column("resources", Text),
    Column("limited_users", Text),
    sqlite_with_rowid=False,
)

level_summaries: Final = Table(
    "level_summaries", metadata, *_key("cluster", "span", "start"), _required("sums", LargeBinary)
)

APP_SUMMARY_SPANS: Final = tuple(hours * 3_600_000 for hours in (1, 24, 5 * 24, 30 * 24))

app_summaries: Final = Table(
    "app_summaries",
    metadata,
    *_key("cluster", "span", "start"),
    _required("claim", BigInteger),
    *(Column(name, LargeBinary) for name in ("used", "waits")),
)

sources: Final = Table(
    "sources",
    metadata,
    *_key("cluster", "partition"),
    Column("name", Text, primary_key=True),
    _required("standing", LargeBinary),
    sqlite_with_rowid=False,
)

gaps: Final = Table(
    "gaps",
    metadata,
    *_key("cluster", "since"),
    Column("source", Text, primary_key=True),
    _required("until", BigInteger),
    Column("reason", Text),
    Index("gaps_by_end", "until"),
    sqlite_with_rowid=False,
)

identity: Final = Table("identity", metadata, Column("name", Text, primary_key=True))

positions: Final = Table(
    "positions",
    metadata,
    Column("topic_id", Text, primary_key=True),
    *_key("partition"),
    _required("next_offset", BigInteger),
    Column("last_at", BigInteger),
    Column("loss", Text),
)

outbox: Final = Table(
    "outbox",
    metadata,
    Column("id", Id, primary_key=True),
    _required("destination", Text),
    _required("partition", SmallInteger),
    _required("payload", LargeBinary),
    sqlite_autoincrement=True,
)

dead_letters: Final = Table(
    "dead_letters",
    metadata,
    Column("cluster", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("entity", Text, primary_key=True),
    _required("reason", Text),
    _required("first_at", BigInteger),
    _required("last_at", BigInteger),
    _required("times", BigInteger),
)

suspicions: Final = Table(
    "suspicions",
    metadata,
    *_key("cluster"),
    Column("entity", Text, primary_key=True),
    _required("slot", SmallInteger),
    _required("suspicion", LargeBinary),
)

alerts: Final = Table(
    "alerts",
    metadata,
    Column("id", Id, primary_key=True),
    *(_required(name, Text) for name in ("cluster", "rule", "subject")),
    _required("started_at", BigInteger),
    Column("resolved_at", BigInteger, index=True),
    _required("finding", LargeBinary),
    Column("leaking", Text),
    _partial("alerts_of_leaks", "leaking", where="leaking IS NOT NULL"),
    sqlite_autoincrement=True,
)

deliveries: Final = Table(
    "deliveries",
    metadata,
    Column("receiver", Text, primary_key=True),
    *_key("alert"),
    Column("resolved", Boolean, primary_key=True),
    _required("due_at", BigInteger),
    Column("error", Text),
    Column("refused", Boolean),
)

silences: Final = Table(
    "silences",
    metadata,
    Column("id", Id, primary_key=True),
    *(_required(name, BigInteger) for name in ("since", "until")),
    *(_required(name, Text) for name in ("actor", "reason")),
    _required("match", LargeBinary),
    sqlite_autoincrement=True,
)

audit: Final = Table(
    "audit",
    metadata,
    Column("id", Id, primary_key=True),
    Column("at", BigInteger, nullable=False, index=True),
    *(_required(name, Text) for name in ("cluster", "actor", "action", "entity", "result", "detail")),
    Column("outcome", Text),
    sqlite_autoincrement=True,
)

lease: Final = Table(
    "lease", metadata, Column("cluster", Text, primary_key=True), Column("holder", Text), _required("beat", BigInteger)
)

kill_holds: Final = Table(
    "kill_holds",
    metadata,
    Column("cluster", Text, primary_key=True),
    _required("since", BigInteger),
    Column("released_at", BigInteger),
)

horizons: Final = Table(
    "horizons", metadata, *_key("cluster"), Column("kind", Text, primary_key=True), _required("until", BigInteger)
)

# The archive's catalog. store/archive/catalog.py explains it.

archive: Final = Table("archive", metadata, Column("location", Text, primary_key=True))

archive_files: Final = Table(
    "archive_files",
    metadata,
    Column("id", Id, primary_key=True),
    _required("cluster", Integer),
    *(_required(name, Text) for name in ("dataset", "path")),
    _required("long_lived", Boolean),
    *_numbers("since", "until", "rows", "bytes", "footer_crc", "moved", "held", "retired_at"),
    Column("sha256", Text),
    Column("row_groups", LargeBinary),
    Index("archive_files_by_end", "until"),
    sqlite_autoincrement=True,
)

archived_apps: Final = Table(
    "archived_apps",
    metadata,
    *_key("aggregate", "file"),
    *(_required(name, BigInteger) for name in ("events", "lowest", "highest")),
    _required("containers", LargeBinary),
    Index("archived_apps_by_file", "file"),
    sqlite_with_rowid=False,
)
