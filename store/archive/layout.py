"""Version 1 of the archive's layout. It is an interface, which docs/archive.md describes: columns can only be added."""

import hashlib
import secrets
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Final
from urllib.parse import quote

import msgspec
import pyarrow as arrow
from pyarrow import compute, parquet

from store import journal, views
from store.archive.catalog import CONTAINERS, SAMPLES, RowGroup
from store.schema import GAUGE_FIGURES
from yarnmodel.events import Event, History

ROW_GROUP: Final = 65_536
TIME: Final = arrow.timestamp("ms", "UTC")
_TEXT, _NUMBER = arrow.string(), arrow.int64()
EVENT: Final = arrow.struct(
    {
        "seq": _NUMBER,
        "at": TIME,
        "reported": arrow.bool_(),
        "source": _TEXT,
        "recorded_after_ms": _NUMBER,
        "state": _TEXT,
        "state_before": _TEXT,
        "fields": _TEXT,
        "replaces": _NUMBER,
        "replaced": arrow.bool_(),
    }
)
_AS_IN_THE_VIEW: Final = {
    **dict.fromkeys(("attempt", "number"), _NUMBER),
    **dict.fromkeys(("node", "address", "state", "ending"), _TEXT),
    **dict.fromkeys(("nm_exit_code", "rm_exit_code", "memory_mb", "vcores"), _NUMBER),
    **dict.fromkeys(("peak_mb", "mean_mb", "localization_ms"), _NUMBER),
    "cpu_seconds": arrow.float64(),
}
SCHEMAS: Final = {
    CONTAINERS: arrow.schema(
        {
            **dict.fromkeys(("id", "app_id"), _TEXT),
            "app_key": _NUMBER,
            **_AS_IN_THE_VIEW,
            "exit_code": _NUMBER,
            **dict.fromkeys(("started_at", "first_seen_at", "finished_at"), TIME),
            "diagnostics": _TEXT,
            "events": arrow.list_(EVENT),
        }
    ),
    SAMPLES: arrow.schema(
        {
            "node": _TEXT,
            "node_key": _NUMBER,
            "label": _TEXT,
            **dict.fromkeys(("period_end", "at", "until"), TIME),
            **dict.fromkeys(GAUGE_FIGURES, _NUMBER),
            **dict.fromkeys(("resources", "limited_users"), _TEXT),
        }
    ),
}
ORDERS: Final = {CONTAINERS: ("app_key", "attempt", "number"), SAMPLES: ("node_key", "period_end", "at")}
IN_EVENTS: Final = "events.list.element."
_GROWING: Final = {
    CONTAINERS: ("number", "started_at", "finished_at", f"{IN_EVENTS}seq", f"{IN_EVENTS}at"),
    SAMPLES: ("period_end", "at", "until"),
}


def new_path(dataset: str, cluster: str, at: int) -> str:
    day = datetime.fromtimestamp(at // 1000, UTC).date()
    return beside(f"v1/{dataset}/cluster={quote(cluster, safe='')}/day={day}/")


def beside(path: str) -> str:
    """A new name in the same folder. No name is ever used twice."""
    return f"{folder_of(path)}/{secrets.token_hex(12)}.parquet"


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def day_of(folder: str) -> int:
    return round(datetime.fromisoformat(folder.rpartition("=")[2]).replace(tzinfo=UTC).timestamp() * 1000)


def container(key: journal.Key, app_id: str, events: list[Event]) -> tuple[Any, ...] | None:
    """A container's row, if it has ended. It is folded from all its events, and not copied from the view."""
    if not (history := History(events[0].entity, events)).ending:
        return None
    view, standing, listed = views.row_of(key, history)[1], {event.seq for event in history.events}, []
    state: str | None = None
    for event in events:
        told = (event.seq, event.at, event.reported, event.source, event.recorded_at - event.at, event.state, state)
        listed.append((*told, msgspec.json.encode(event.fields), event.replaces, event.seq not in standing))
        state = (event.seq in standing and event.state) or state
    return (
        *(history.entity.id, app_id, key[0], *map(view.get, _AS_IN_THE_VIEW)),
        view["nm_exit_code"] if view["rm_exit_code"] is None else view["rm_exit_code"],
        *((view["live_from"], None) if view["seen_start"] else (None, view["live_from"])),
        *(view["live_until"], history.fields.get("diagnostics"), listed),
    )


def table_of(dataset: str, rows: Sequence[tuple[Any, ...]]) -> Any:
    return arrow.Table.from_struct_array(arrow.array(rows, arrow.struct(SCHEMAS[dataset])))


class Draft:
    """A file that is being made, in memory. Its rows must come in the dataset's order."""

    def __init__(self, dataset: str) -> None:
        self._dataset, self._out = dataset, arrow.BufferOutputStream()
        self._waiting, self._groups = SCHEMAS[dataset].empty_table(), list[RowGroup]()
        encodings = dict.fromkeys(_GROWING[dataset], "DELTA_BINARY_PACKED")
        if dataset == CONTAINERS:
            encodings |= {"id": "DELTA_BYTE_ARRAY", "diagnostics": "PLAIN"}
        leaves = [*SCHEMAS[dataset].names, *(IN_EVENTS + field.name for field in EVENT)]
        self._writer = parquet.ParquetWriter(
            self._out,
            SCHEMAS[dataset],
            compression="zstd",
            compression_level=6,
            use_dictionary=[name for name in leaves if name not in encodings],
            column_encoding=encodings,
            dictionary_pagesize_limit=16 * 2**20,
            write_page_checksum=True,
            store_schema=False,
        )

    def add(self, table: Any) -> None:
        self._waiting = arrow.concat_tables([self._waiting, table])
        while len(self._waiting) >= ROW_GROUP:
            self._write()

    def finish(self) -> tuple[bytes, dict[str, Any]]:
        """Its content, and what the catalog says of it."""
        if len(self._waiting):
            self._write()
        self._writer.close()
        content, groups = self._out.getvalue().to_pybytes(), self._groups
        return content, {
            "since": min((group.since for group in groups), default=0),
            "until": max((group.until for group in groups), default=0),
            "rows": sum(group.rows for group in groups),
            "bytes": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
            "footer_crc": zlib.crc32(content[-footer_length(content) :]),
            "row_groups": msgspec.msgpack.encode(groups),
        }

    def _write(self) -> None:
        table, self._waiting = self._waiting.slice(0, ROW_GROUP), self._waiting.slice(ROW_GROUP)
        self._writer.write_table(table, ROW_GROUP)
        times = [column for column in table.columns if column.type == TIME]
        if self._dataset == CONTAINERS:
            times.append(compute.struct_field(compute.list_flatten(table["events"]), "at"))
        keys = table[ORDERS[self._dataset][0]]
        self._groups.append(RowGroup(len(table), keys[0].as_py(), keys[-1].as_py(), *_extremes(times)))


def footer_length(ending: bytes) -> int:
    """A Parquet file ends with its metadata, that metadata's length, and four letters."""
    return int.from_bytes(ending[-8:-4], "little") + 8


def _extremes(columns: Iterable[Any]) -> tuple[int, int]:
    found = [compute.min_max(column.cast(_NUMBER)).as_py() for column in columns if column.null_count < len(column)]
    return min(each["min"] for each in found), max(each["max"] for each in found)
